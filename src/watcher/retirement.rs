//! `nodes.retire`: cordon, wait for the protected pods, drain. All that must last is on the Node.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::Client;
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, Preconditions};
use serde_json::{Value, json};

use super::protection;
use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::nodes::Nodes;
use crate::cache::kinds::pods::Pods;
use crate::client::events::Notice;
use crate::client::{self, Object};
use crate::model::meta::Meta;
use crate::model::names;
use crate::model::node::Node;
use crate::model::pod::{Pod, PodObject};
use crate::model::workload::Kind;
use crate::policy::Policy;
use crate::protect::retirement::{self, Progress, Step};

pub fn node_object(client: &Client, name: &str) -> Object {
    Object::of::<v1::Node>(client, "", name)
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "retirement", 20);
    let (store, mut progress) = (watcher.cache.store::<Nodes>(), Progress::default());
    loop {
        watcher.rest(Duration::from_secs(1), Duration::ZERO).await;
        let Some(policy) = watcher
            .cluster()
            .fresh_policy()
            .filter(|_| store.health().is_current(Instant::now()))
        else {
            continue;
        };
        let nodes = store.all();
        for (node, step) in retirement::plan(
            &nodes,
            &policy.nodes.retire,
            &mut progress,
            Timestamp::now(),
        ) {
            let object = node_object(&watcher.client, node.name());
            match step {
                Step::Cordon => {
                    if cordon(&writer, &object, node).await {
                        progress.begun = Some(node.clone());
                        let message =
                            "Cordoned; it will be drained once no protected pod is left on it";
                        report(&writer, node, ("cordon", "Retiring"), message).await;
                    }
                }
                Step::Drain => {
                    if drain(&writer, node, &policy).await {
                        progress.drained.insert(node.uid.clone());
                        report(
                            &writer,
                            node,
                            ("drain", "Retired"),
                            "Drained; it can be removed",
                        )
                        .await;
                    }
                }
                Step::Cancel(why) => {
                    if writer
                        .patch(&object, Patch::Merge(retirement::undo(node)))
                        .await
                    {
                        report(
                            &writer,
                            node,
                            ("uncordon", "RetirementCancelled"),
                            &format!("No longer retiring: {why}"),
                        )
                        .await;
                    }
                }
            }
        }
    }
}

async fn cordon(writer: &Writer, object: &Object, node: &Node) -> bool {
    // Whose cordon it is gets decided on the very version that is patched.
    let Some(live) = writer.read(&object.path(), object.get::<Value>()).await else {
        return false;
    };
    let since = node.retiring_since().unwrap_or_else(Timestamp::now);
    let mut annotations = json!({names::RETIRING: format!("{since:.0}")});
    if live["spec"]["unschedulable"] != true {
        annotations[names::CORDONED] = "true".into();
    }
    let metadata =
        json!({"resourceVersion": live["metadata"]["resourceVersion"], "annotations": annotations});
    writer
        .patch(
            object,
            Patch::Merge(json!({"metadata": metadata, "spec": {"unschedulable": true}})),
        )
        .await
}

async fn report(writer: &Writer, node: &Node, (action, reason): (&str, &str), message: &str) {
    let occasion = &node
        .retiring_since()
        .unwrap_or_else(Timestamp::now)
        .to_string();
    let notice = Notice {
        about: &node.reference(),
        namespace: "",
        is_warning: false,
        reason,
        message,
        occasion,
    };
    writer.report(action, notice).await;
}

/// The pods that have to leave a node before it can go, read afresh.
pub async fn occupants(client: &Client, node: &str) -> kube::Result<Vec<PodObject>> {
    let there = ListParams::default().fields(&format!(
        "spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
    ));
    let mut pods = client::list(
        client::workloads(client, Kind::Pod, ""),
        there,
        |pod: PodObject| pod,
    )
    .await?;
    pods.retain(|PodObject { metadata, .. }| {
        let is_daemon = metadata
            .owner()
            .is_some_and(|owner| owner.is("apps", "DaemonSet"));
        !is_daemon && !metadata.annotations.has("kubernetes.io/config.mirror")
    });
    Ok(pods)
}

/// Tells whether the node is empty.
async fn drain(writer: &Writer, node: &Node, policy: &Policy) -> bool {
    let watcher = &writer.watcher;
    let is_held = |pod: &Pod| {
        let is_wanted = || protection::wanted(watcher.cluster(), policy, pod).is_some();
        pod.is_protected() || (is_wanted() && !pod.annotations.has(names::RELEASED))
    };
    let asks_to_stay = |Meta { annotations, .. }: &Meta| {
        annotations.is_true("karpenter.sh/do-not-disrupt")
            || annotations.text("cluster-autoscaler.kubernetes.io/safe-to-evict") == Some("false")
    };
    let held = watcher
        .cache
        .store::<Pods>()
        .filter(|pod| *pod.node == *node.name() && pod.is_active() && is_held(pod));
    if !held.is_empty() {
        return false;
    }
    let Some(pods) = writer
        .read(node.name(), occupants(&watcher.client, node.name()))
        .await
    else {
        return false;
    };
    let staying = || pods.iter().filter(|pod| !pod.metadata.is_deleting());
    if staying().any(|pod| asks_to_stay(&pod.metadata) || is_held(&pod.clone().into())) {
        return false;
    }
    for pod in staying() {
        evict(writer, &pod.metadata).await;
    }
    staying().next().is_none() && (pods.is_empty() || !node.ready)
}

async fn evict(writer: &Writer, pod: &Meta) {
    let api = kube::Api::<v1::Pod>::namespaced(writer.watcher.client.clone(), &pod.namespace);
    let this_one = Preconditions {
        uid: Some(pod.uid.to_string()),
        resource_version: None,
    };
    let params = EvictParams {
        delete_options: Some(DeleteParams::default().preconditions(this_one)),
        ..EvictParams::default()
    };
    let path = format!("{}/{}/eviction", api.resource_url(), pod.name);
    if writer
        .write(&path, api.evict(&pod.name, &params))
        .await
        .is_done()
    {
        writer.watcher.metrics.count_action("evict");
    }
}
