//! `nodes.retire`: cordon, wait for the protected pods, drain. All that must last is on the Node.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::Client;
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, Preconditions};
use serde_json::{Value, json};

use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::workloads::pods::Pods;
use crate::client::events::Notice;
use crate::client::{self, Object};
use crate::model::k8s::meta::Meta;
use crate::model::k8s::node::Node;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::names;
use crate::model::workload::Kind;
use crate::policy::Policy;
use crate::protect::claims;
use crate::protect::retirement::{self, BINDING, Drained, RetirementMemory, RetirementStep};
use crate::watcher::protection;
use crate::watcher::state::Watcher;
use crate::watcher::writer::Writer;

pub fn node_object(client: &Client, name: &str) -> Object {
    Object::of::<v1::Node>(client, "", name)
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "retirement", 20);
    let (store, mut progress) = (watcher.cache.store::<Nodes>(), RetirementMemory::default());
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
                RetirementStep::Cordon => {
                    if cordon(&writer, &object, node).await {
                        progress.begun = Some(node.clone());
                        let message =
                            "Cordoned; it will be drained once no protected pod is left on it";
                        report(&writer, node, ("cordon", "Retiring"), message).await;
                    }
                }
                RetirementStep::Drain => {
                    if let Some(drained) = drain(&writer, node, &policy).await {
                        progress.drained.insert(node.uid.clone(), drained);
                        let message = match drained {
                            Drained::Empty => "Drained; it can be removed",
                            Drained::Pinned => {
                                "Drained, but for pods that were put on it in spite of its cordon"
                            }
                        };
                        report(&writer, node, ("drain", "Retired"), message).await;
                    }
                }
                RetirementStep::Cancel(why) => {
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

/// A pod that has to leave a node before it can go.
pub struct Occupant {
    pub pod: Pod,
    asks_to_stay: bool,
}

/// Read afresh.
pub async fn occupants(client: &Client, node: &str) -> kube::Result<Vec<Occupant>> {
    let there = ListParams::default().fields(&format!(
        "spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
    ));
    let occupant = |object: PodObject| {
        let Meta { annotations, .. } = &object.metadata;
        let is_daemon = object
            .metadata
            .owner()
            .is_some_and(|owner| owner.is("apps", "DaemonSet"));
        let stays = is_daemon || annotations.has("kubernetes.io/config.mirror");
        let asks_to_stay = claims::asks_to_stay(annotations);
        (!stays).then(|| Occupant {
            asks_to_stay,
            pod: Pod {
                detail: None,
                ..object.into()
            },
        })
    };
    let pods = client::list(client::workloads(client, Kind::Pod, ""), there, occupant).await?;
    Ok(pods.into_iter().flatten().collect())
}

/// `None` while it has yet to be drained.
async fn drain(writer: &Writer, node: &Node, policy: &Policy) -> Option<Drained> {
    let (watcher, asked) = (&writer.watcher, node.retiring_since()?);
    let cluster = watcher.cluster();
    let holds = |pod: &Pod, asks_to_stay: bool| {
        let is_wanted = || protection::wanted(cluster, policy, pod).is_some();
        let labels = cluster.namespace_labels(&pod.namespace);
        let terms = policy.protection_in(&labels, cluster.is_gke_autopilot());
        (asks_to_stay
            || pod.is_protected()
            || (is_wanted() && !pod.annotations.has(names::RELEASED)))
            && !claims::has_lapsed(pod, &terms, Some(asked), Timestamp::now())
    };
    let known = watcher
        .cache
        .store::<Pods>()
        .filter(|pod| *pod.node == *node.name());
    if known.iter().any(|pod| pod.is_active() && holds(pod, false)) {
        return None;
    }
    let all = writer
        .read(node.name(), occupants(&watcher.client, node.name()))
        .await?;
    let staying = || all.iter().filter(|each| !each.pod.deleting);
    if staying().any(|each| holds(&each.pod, each.asks_to_stay)) {
        return None;
    }
    for Occupant { pod, .. } in staying() {
        evict(writer, pod).await;
    }
    // On a node that is down, a pod that is terminating never ends.
    let mut left = all
        .iter()
        .filter(|each| node.ready || !each.pod.deleting)
        .peekable();
    if left.peek().is_none() {
        return Some(Drained::Empty);
    }
    let came_late = |each: &Occupant| BINDING.has_passed(asked, each.pod.created.time());
    (left.all(came_late) && staying().next().is_some()).then_some(Drained::Pinned)
}

async fn evict(writer: &Writer, pod: &Pod) {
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
