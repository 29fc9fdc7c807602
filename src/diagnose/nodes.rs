//! Nodes that have just joined, and nodes that were requested but never joined.

use std::sync::Arc;

use jiff::Timestamp;

use super::problem::Problem;
use crate::model::api::cause::{Cause, Impact};
use crate::model::duration::Duration;
use crate::model::k8s::meta::Reference;
use crate::model::k8s::node::{Node, NodeClaim};
use crate::model::text::one_line;

pub const FIX: &str = "read the machine's boot and kubelet logs; the usual causes are its credentials, its image and its route to the API server";

/// A node's network, drivers and devices are set up within this time of its joining.
pub const SETTING_UP: Duration = Duration::seconds(300);

#[derive(Default)]
pub struct NodeNews {
    pub absent: Vec<AbsentNode>,
    /// The nodes that joined within `SETTING_UP`.
    pub young: Vec<Arc<Node>>,
    /// The nodes that are cordoned, not ready or under pressure.
    pub ailing: Vec<Arc<Node>>,
    /// An autoscaler is adding a node, for any pod.
    pub is_scaling_up: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AbsentNode {
    pub reference: Reference,
    pub created: Timestamp,
    pub message: String,
}

impl AbsentNode {
    pub fn of_node(node: &Node, timeout: Duration, now: Timestamp) -> Option<Self> {
        (node.silent && timeout.has_passed(node.created, now)).then(|| Self {
            message: format!(
                "the kubelet of Node \"{}\" has not reported once in the {timeout} allowed",
                node.name()
            ),
            reference: node.reference(),
            created: node.created,
        })
    }

    pub fn of_claim(claim: &NodeClaim, timeout: Duration, now: Timestamp) -> Option<Self> {
        let (metadata, status) = (&claim.metadata, &claim.status);
        if status.conditions.if_true("Registered").is_some()
            || !timeout.has_passed(metadata.creation_timestamp, now)
        {
            return None;
        }
        let launch = status
            .conditions
            .get("Launched")
            .filter(|launch| launch.status != "True" && !launch.message.is_empty());
        let detail = launch
            .map(|launch| format!("; its launch failed: {}", one_line(&launch.message, 300)))
            .unwrap_or_default();
        Some(Self {
            reference: Reference::new(
                &claim.api_version,
                "NodeClaim",
                &metadata.name,
                &metadata.uid,
            ),
            created: metadata.creation_timestamp,
            message: format!(
                "NodeClaim \"{}\" has not registered a node in the {timeout} allowed{detail}",
                metadata.name
            ),
        })
    }

    pub fn problem(&self) -> Problem {
        Problem::new(
            Impact::Blocked,
            Cause::NodeNeverJoined,
            self.message.clone(),
            FIX.into(),
        )
    }
}
