//! Implements `nodes.deleteNeverJoined`: deletes the Node of a machine that never came up.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::retirement::{node_object, occupants};
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::client::events::NewEvent;
use crate::diagnose::nodes::AbsentNode;
use crate::model::k8s::node::Node;
use crate::policy;
use crate::watcher::state::Watcher;
use crate::watcher::writer::Writer;

pub fn plan(nodes: &[Arc<Node>], rule: &policy::NodesPolicy, now: Timestamp) -> Vec<AbsentNode> {
    let candidates = nodes.iter().filter(|_| rule.delete_never_joined);
    candidates
        .filter_map(|node| AbsentNode::of_node(node, rule.join_timeout, now))
        .collect()
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "never-joined", 5);
    loop {
        watcher.rest(Duration::from_secs(2)).await;
        let Some(policy) = watcher.cluster().fresh_policy() else {
            continue;
        };
        let silent = watcher.cache.store::<Nodes>().filter(|node| node.silent);
        for absent in plan(&silent, &policy.nodes, watcher.cache.now()) {
            delete(&writer, &absent).await;
        }
    }
}

async fn delete(writer: &Writer, absent: &AbsentNode) -> Option<()> {
    let (client, about) = (&writer.watcher.client, &absent.reference);
    let object = node_object(client, &about.name);
    let path = object.path();
    let live: Value = writer.read(&path, object.get()).await?;
    let pods = writer.read(&path, occupants(client, &about.name)).await?;
    let is_still_silent = serde_json::from_value(live.clone()).is_ok_and(|node: Node| node.silent);
    // If the kubelet reports at the last moment, the resourceVersion changes and the deletion fails.
    let version = live["metadata"]["resourceVersion"].as_str();
    let deletion = object.delete(Some(&about.uid), version);
    if is_still_silent
        && pods.iter().all(|each| each.pod.deleting)
        && writer.write(&path, deletion).await.is_done()
    {
        let message = &format!("Deleted: {}", absent.message);
        let notice = NewEvent {
            about,
            namespace: "",
            is_warning: true,
            reason: "NodeDeleted",
            message,
            occasion: "",
        };
        writer.report("delete-node", notice).await;
    }
    Some(())
}
