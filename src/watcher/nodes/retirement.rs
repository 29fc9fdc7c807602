//! Implements `nodes.retire`: cordons a node, waits for its protected pods to finish, and drains it. The state that
//! must survive a restart is kept in the Node's annotations.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::Client;
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, Preconditions};
use serde_json::{Value, json};

use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::workloads::pods::Pods;
use crate::client::events::NewEvent;
use crate::client::{self, Object};
use crate::model::k8s::node::Node;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::names;
use crate::model::workload::Kind;
use crate::policy::Policy;
use crate::protect::release::has_expired;
use crate::protect::retirement::{self, BINDING_DELAY, Drained, RetirementMemory, RetirementStep};
use crate::watcher::protection;
use crate::watcher::state::Watcher;
use crate::watcher::writer::Writer;

pub fn node_object(client: &Client, name: &str) -> Object {
    Object::of::<v1::Node>(client, "", name)
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "retirement", 20);
    let (store, mut memory) = (watcher.cache.store::<Nodes>(), RetirementMemory::default());
    loop {
        watcher.rest(Duration::from_secs(1)).await;
        let is_current = store.health().is_current(Instant::now());
        let Some(policy) = watcher.cluster().fresh_policy().filter(|_| is_current) else {
            continue;
        };
        let (nodes, now) = (store.all(), watcher.cache.now());
        for (node, step) in retirement::plan(&nodes, &policy.nodes.retire, &mut memory, now) {
            let object = node_object(&watcher.client, node.name());
            match step {
                RetirementStep::Cordon => {
                    if cordon(&writer, &object, node).await {
                        memory.last_cordoned = Some(node.clone());
                        let message =
                            "Cordoned; it will be drained once no protected pod is left on it";
                        report(&writer, node, ("cordon", "Retiring"), message).await;
                    }
                }
                RetirementStep::Drain => {
                    if let Some(drained) = drain(&writer, node, &policy, now).await {
                        memory.drained.insert(node.uid.clone(), drained);
                        let message = match drained {
                            Drained::Empty => "Drained; it can be removed",
                            Drained::Pinned => {
                                "Drained, except for pods that were placed on it despite the cordon"
                            }
                        };
                        report(&writer, node, ("drain", "Retired"), message).await;
                    }
                }
                RetirementStep::Cancel(why) => {
                    let undo = Patch::Merge(retirement::undo(node));
                    if writer.patch(&object, undo).await {
                        let message = &format!("No longer retiring: {why}");
                        report(&writer, node, ("uncordon", "RetirementCancelled"), message).await;
                    }
                }
            }
        }
    }
}

async fn cordon(writer: &Writer, object: &Object, node: &Node) -> bool {
    // `plimsoll.dev/cordoned` is set only if nobody else has cordoned the node, so patch the version that was read.
    let Some(live) = writer.read(&object.path(), object.get::<Value>()).await else {
        return false;
    };
    // The clock is read again, because drains earlier in this pass may have taken seconds.
    let since = node.retiring_since().unwrap_or(writer.watcher.cache.now());
    let mut annotations = json!({names::RETIRING: format!("{since:.0}")});
    if live["spec"]["unschedulable"] != true {
        annotations[names::CORDONED] = "true".into();
    }
    let metadata =
        json!({"resourceVersion": live["metadata"]["resourceVersion"], "annotations": annotations});
    let patch = json!({"metadata": metadata, "spec": {"unschedulable": true}});
    writer.patch(object, Patch::Merge(patch)).await
}

async fn report(writer: &Writer, node: &Node, (action, reason): (&str, &str), message: &str) {
    let since = node.retiring_since().unwrap_or(writer.watcher.cache.now());
    let notice = NewEvent {
        about: &node.reference(),
        namespace: "",
        is_warning: false,
        reason,
        message,
        occasion: &since.to_string(),
    };
    writer.report(action, notice).await;
}

/// A pod that must leave before its node can be removed, unlike a DaemonSet's pod or a static pod.
pub struct Occupant {
    pub pod: Pod,
    /// Its annotations tell autoscalers not to evict it.
    asks_to_stay: bool,
}

/// Lists a node's occupants from the API server.
pub async fn occupants(client: &Client, node: &str) -> kube::Result<Vec<Occupant>> {
    let there = ListParams::default().fields(&format!(
        "spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
    ));
    let occupant = |object: PodObject| {
        let (annotations, owner) = (&object.metadata.annotations, object.metadata.owner());
        let stays = owner.is_some_and(|owner| owner.is("apps", "DaemonSet"))
            || annotations.has("kubernetes.io/config.mirror");
        let asks_to_stay = annotations.is_true("karpenter.sh/do-not-disrupt")
            || annotations.text("cluster-autoscaler.kubernetes.io/safe-to-evict") == Some("false");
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

/// Evicts the node's pods, unless one of them must be waited for. Returns `None` until the node is drained.
async fn drain(writer: &Writer, node: &Node, policy: &Policy, now: Timestamp) -> Option<Drained> {
    let (watcher, retiring_since) = (&writer.watcher, node.retiring_since()?);
    let cluster = watcher.cluster();
    let holds = |pod: &Pod, asks_to_stay: bool| {
        let is_wanted = || protection::wanted(cluster, policy, pod).is_some();
        let labels = cluster.namespace_labels(&pod.namespace);
        let protection = policy.protection_in(&labels, cluster.is_gke_autopilot());
        (asks_to_stay
            || pod.is_protected()
            || (is_wanted() && !pod.annotations.has(names::RELEASED)))
            && !has_expired(pod, &protection, Some(retiring_since), now)
    };
    let pods = watcher.cache.store::<Pods>();
    let known = pods.filter(|pod| *pod.node == *node.name());
    if known.iter().any(|pod| pod.is_active() && holds(pod, false)) {
        return None;
    }
    let listing = occupants(&watcher.client, node.name());
    let all = writer.read(node.name(), listing).await?;
    let staying = || all.iter().filter(|each| !each.pod.deleting);
    if staying().any(|each| holds(&each.pod, each.asks_to_stay)) {
        return None;
    }
    for Occupant { pod, .. } in staying() {
        evict(writer, pod).await;
    }
    // On a node that is down, a terminating pod never goes away.
    let mut left = all
        .iter()
        .filter(|each| node.ready || !each.pod.deleting)
        .peekable();
    if left.peek().is_none() {
        return Some(Drained::Empty);
    }
    let came_late =
        |each: &Occupant| BINDING_DELAY.has_passed(retiring_since, each.pod.created.time());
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
    let eviction = api.evict(&pod.name, &params);
    if writer.write(&path, eviction).await.is_done() {
        writer.watcher.metrics.count_action("evict");
    }
}
