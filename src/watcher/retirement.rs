//! `nodes.retire`: cordon, wait for the protected pods, drain. All its state is on the Node.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::writer::Writer;
use super::{Watcher, protection};
use crate::cluster::api::{ApiError, Patch, Query};
use crate::cluster::resource::{NODES, PODS};
use crate::cluster::table::Sink;
use crate::model::node::Node;
use crate::model::pod::{Pod, PodObject};
use crate::model::{Str, names};
use crate::protect::retirement;
use crate::service::events::Notice;

/// The scheduler may still bind a pod that it had placed before it saw the cordon.
const BINDING: Duration = Duration::from_secs(5);

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "retirement", 20);
    let (mut cordoned_since, mut drained): (HashMap<Str, Instant>, HashSet<Str>) =
        Default::default();
    loop {
        watcher.rest(Duration::from_secs(1), Duration::ZERO).await;
        if !watcher.knows_policy() {
            continue;
        }
        let (rule, nodes, now) = (
            watcher.world.views.policy().nodes.retire.clone(),
            watcher.world.views.nodes.all(),
            Timestamp::now(),
        );
        let retiring: Vec<&Arc<Node>> = nodes
            .iter()
            .filter(|node| node.retiring_since().is_some())
            .collect();
        cordoned_since
            .retain(|uid, _| retiring.iter().any(|node| node.uid == uid && node.cordoned));
        drained.retain(|uid| cordoned_since.contains_key(uid));
        for node in retiring {
            if !retirement::is_due(node, &rule, now) || !retirement::has_successor(node, &nodes) {
                let why = if retirement::is_due(node, &rule, now) {
                    "no other node could take its pods"
                } else {
                    "it is no longer asked for"
                };
                change(
                    &writer,
                    node,
                    retirement::undo(node),
                    "RetirementCancelled",
                    &format!("No longer retiring: {why}"),
                )
                .await;
            } else if !node.cordoned {
                cordon(&writer, node).await;
            } else if cordoned_since
                .entry(node.uid.clone())
                .or_insert_with(Instant::now)
                .elapsed()
                >= BINDING
                && !drained.contains(&node.uid)
            {
                match drain(&writer, node).await {
                    Ok(true) => {
                        drained.insert(node.uid.clone());
                        announce(
                            &writer,
                            node,
                            "Retired",
                            "Drained; it can be removed",
                            node.annotations.text(names::RETIRING).unwrap_or_default(),
                        )
                        .await;
                    }
                    Ok(false) => {}
                    Err(error) => writer.failed(node.name(), &error),
                }
            }
        }
        if let Some(node) = retirement::next(
            &watcher.world.views.nodes.all(),
            |node| drained.contains(&node.uid),
            &rule,
            now,
        ) {
            cordon(&writer, node).await;
        }
    }
}

async fn cordon(writer: &Writer, node: &Node) {
    // Whose cordon it is gets decided on the very version that is patched.
    let path = NODES.object("", node.name());
    if writer.is_pausing(&path) {
        return;
    }
    let live: Value = match writer.watcher.api.get(&path).await {
        Ok(live) => live,
        Err(error) => return writer.failed(&path, &error),
    };
    let mut annotations = json!({names::RETIRING: format!("{:.0}", node.retiring_since().unwrap_or_else(Timestamp::now))});
    if live["spec"]["unschedulable"] != true {
        annotations[names::CORDONED] = "true".into();
    }
    let patch = json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "annotations": annotations}, "spec": {"unschedulable": true}});
    change(
        writer,
        node,
        patch,
        "Retiring",
        "Cordoned; it will be drained once no protected pod is left on it",
    )
    .await;
}

async fn change(writer: &Writer, node: &Node, patch: Value, reason: &str, message: &str) {
    if let Some(json) = writer
        .patch(&NODES.object("", node.name()), Patch::Merge, &patch)
        .await
    {
        // The next choice must count this node, however far behind the watch is.
        let _ = writer.watcher.world.views.nodes.put(
            (Str::default(), node.name().into()),
            &String::from_utf8_lossy(&json),
        );
        announce(writer, node, reason, message, &Timestamp::now().to_string()).await;
    }
}

async fn announce(writer: &Writer, node: &Node, reason: &str, message: &str, occasion: &str) {
    tracing::info!(node = node.name(), "{message}");
    writer
        .watcher
        .metrics
        .count_action(if reason == "Retiring" {
            "cordon"
        } else if reason == "Retired" {
            "drain"
        } else {
            "uncordon"
        });
    writer
        .announce(Notice {
            about: &node.reference(),
            namespace: "",
            is_warning: false,
            reason,
            message,
            occasion,
        })
        .await;
}

/// The pods that have to leave a node before it can go, read afresh.
pub async fn occupants(watcher: &Watcher, node: &Node) -> Result<Vec<PodObject>, ApiError> {
    let query = Query::all(PODS, "").fields(&format!(
        "spec.nodeName={},status.phase!=Succeeded,status.phase!=Failed",
        node.name()
    ));
    let mut pods: Vec<PodObject> = watcher.api.list(&query).await?;
    pods.retain(|pod| {
        let is_daemon = pod
            .metadata
            .owner()
            .is_some_and(|owner| owner.is("apps", "DaemonSet"));
        !is_daemon && !pod.metadata.annotations.has("kubernetes.io/config.mirror")
    });
    Ok(pods)
}

/// Tells whether the node is empty.
async fn drain(writer: &Writer, node: &Node) -> Result<bool, ApiError> {
    let watcher = &writer.watcher;
    let is_held = |pod: &Pod| {
        pod.is_protected()
            || (protection::is_wanted(watcher, pod) && !pod.annotations.has(names::RELEASED))
    };
    if writer.is_pausing(node.name())
        || !watcher
            .world
            .pods
            .filter(|pod| *pod.node == *node.name() && pod.is_active() && is_held(pod))
            .is_empty()
    {
        return Ok(false);
    }
    let pods = occupants(watcher, node).await?;
    let staying = || pods.iter().filter(|pod| !pod.metadata.is_deleting());
    let asks_to_stay = |pod: &PodObject| {
        let annotations = &pod.metadata.annotations;
        annotations.is_true("karpenter.sh/do-not-disrupt")
            || annotations.text("cluster-autoscaler.kubernetes.io/safe-to-evict") == Some("false")
    };
    if staying().any(|pod| asks_to_stay(pod) || is_held(&pod.clone().into())) {
        return Ok(false);
    }
    for PodObject { metadata, .. } in staying() {
        let path = PODS.object(&metadata.namespace, &metadata.name) + "/eviction";
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": metadata.name}, "deleteOptions": {"preconditions": {"uid": metadata.uid}}});
        if writer
            .send(&path, Method::POST, &path, &eviction)
            .await
            .is_ok()
        {
            watcher.metrics.count_action("evict");
        }
    }
    Ok(staying().next().is_none() && (pods.is_empty() || !node.ready))
}
