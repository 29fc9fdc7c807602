//! `nodes.deleteNeverJoined`: removes the Node object of a machine that never came up.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::writer::Writer;
use super::{Watcher, retirement};
use crate::cluster::api::{ApiError, JSON};
use crate::cluster::resource::NODES;
use crate::cluster::table::Identity;
use crate::diagnose::nodes::AbsentNode;
use crate::model::node::Node;
use crate::service::events::Notice;

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "never-joined", 5);
    loop {
        watcher.rest(Duration::from_secs(2), Duration::ZERO).await;
        let rule = watcher.world.views.policy().nodes.clone();
        for node in watcher
            .world
            .views
            .nodes
            .filter(|node| rule.delete_never_joined && node.silent)
        {
            let path = NODES.object("", node.name());
            if let Some(absent) = AbsentNode::of_node(&node, rule.join_timeout, Timestamp::now())
                .filter(|_| !writer.is_pausing(&path))
                && let Err(error) = delete(&writer, &path, &absent).await
            {
                writer.failed(&path, &error);
            }
        }
    }
}

async fn delete(writer: &Writer, path: &str, absent: &AbsentNode) -> Result<(), ApiError> {
    let watcher = &writer.watcher;
    let json = String::from_utf8_lossy(&watcher.api.read(path, JSON).await?).into_owned();
    let (node, version): (Node, _) = (
        serde_json::from_str(&json)?,
        Identity::of(&json)?.resource_version,
    );
    let is_empty = retirement::occupants(watcher, &node)
        .await?
        .iter()
        .all(|pod| pod.metadata.is_deleting());
    // A kubelet that reports at the last moment changes the version, and so saves its node.
    if node.silent
        && is_empty
        && writer
            .delete(
                path,
                json!({"uid": absent.reference.uid, "resourceVersion": version}),
            )
            .await
    {
        let message = format!("Deleted: {}", absent.message);
        tracing::info!(node = node.name(), "{message}");
        watcher.metrics.count_action("delete-node");
        writer
            .announce(Notice {
                about: &absent.reference,
                namespace: "",
                is_warning: true,
                reason: "NodeDeleted",
                message: &message,
                occasion: "",
            })
            .await;
    }
    Ok(())
}
