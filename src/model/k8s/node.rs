//! Nodes, and Karpenter's NodeClaims.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::meta::{ConditionedStatus, Conditions, Meta, Reference};
use super::pool::cluster_api::CLUSTER_NAME;
use super::selector::{HOSTNAME, Taint};
use crate::model::map::{Labels, Resources};
use crate::model::{Str, names};

/// The properties of a node that decide whether a pod could run on it if it were empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Shape {
    pub name: Str,
    pub allocatable: Resources,
    pub labels: NodeLabels,
    /// Temporary taints are left out.
    pub taints: Vec<Taint>,
}

/// A node's labels, with its hostname apart from the rest, which many nodes usually have in common.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "Labels", into = "Labels")]
pub struct NodeLabels {
    hostname: Option<Str>,
    pub common: Arc<Labels>,
}

impl From<Labels> for NodeLabels {
    fn from(mut labels: Labels) -> Self {
        let hostname = labels.get(HOSTNAME).cloned();
        labels.retain(|key, _| key != HOSTNAME);
        Self {
            hostname,
            common: Arc::new(labels.trimmed()),
        }
    }
}

impl From<NodeLabels> for Labels {
    fn from(labels: NodeLabels) -> Self {
        labels
            .iter()
            .map(|(key, value)| (key, value.clone()))
            .collect()
    }
}

impl NodeLabels {
    pub fn get(&self, key: &str) -> Option<&Str> {
        match key {
            HOSTNAME => self.hostname.as_ref(),
            _ => self.common.get(key),
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(Str::as_str)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Str)> {
        let hostname = self.hostname.iter().map(|value| (HOSTNAME, value));
        self.common.iter().chain(hostname)
    }
}

/// Who made a node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeOrigin {
    /// The scheme of its `providerID`, such as `aws`. Empty for a local cluster such as kind.
    pub cloud: Str,
    /// The Cluster API cluster that it belongs to, if any.
    pub cluster: Str,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "NodeObject")]
pub struct Node {
    pub shape: Arc<Shape>,
    pub origin: NodeOrigin,
    pub uid: Str,
    pub created: Timestamp,
    /// Only the `plimsoll.dev/` annotations.
    pub annotations: Labels,
    pub cordoned: bool,
    pub ready: bool,
    /// A temporary taint or a condition, such as DiskPressure, keeps pods off it.
    is_under_pressure: bool,
    /// No kubelet has ever reported for it.
    pub silent: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeObject {
    metadata: Meta,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(rename = "providerID")]
    provider_id: String,
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    capacity: Resources,
    allocatable: Resources,
    conditions: Conditions,
}

impl From<NodeObject> for Node {
    fn from(node: NodeObject) -> Self {
        let (mut meta, mut spec, status) = (node.metadata, node.spec, node.status);
        let mut allocatable = if status.allocatable.is_empty() {
            status.capacity
        } else {
            status.allocatable
        };
        allocatable.retain(|_, amount| amount.is_positive());
        let is_temporary =
            |taint: &Taint| !taint.is_lasting() && taint.effect != "PreferNoSchedule";
        let pressures = [
            "MemoryPressure",
            "DiskPressure",
            "PIDPressure",
            "NetworkUnavailable",
        ];
        let is_under_pressure = spec.taints.iter().any(is_temporary)
            || pressures
                .iter()
                .any(|name| status.conditions.if_true(name).is_some());
        spec.taints.retain(Taint::is_lasting);
        spec.taints.shrink_to_fit();
        let scheme = spec.provider_id.split(':').next().unwrap_or_default();
        let is_local = matches!(scheme, "kind" | "k3s" | "rke2" | "talos");
        let cluster = meta.annotations.text(CLUSTER_NAME).unwrap_or_default();
        let origin = NodeOrigin {
            cloud: if is_local { "" } else { scheme }.into(),
            cluster: cluster.into(),
        };
        meta.annotations
            .retain(|key, _| key.starts_with("plimsoll.dev/"));
        Self {
            origin,
            shape: Arc::new(Shape {
                name: meta.name,
                allocatable: allocatable.trimmed(),
                labels: meta.labels.into(),
                taints: spec.taints,
            }),
            uid: meta.uid,
            created: meta.creation_timestamp,
            annotations: meta.annotations.trimmed(),
            is_under_pressure,
            cordoned: spec.unschedulable,
            ready: status.conditions.if_true("Ready").is_some(),
            silent: status
                .conditions
                .get("Ready")
                .is_none_or(|ready| ready.reason == "NodeStatusNeverUpdated"),
        }
    }
}

impl Node {
    pub fn name(&self) -> &str {
        &self.shape.name
    }

    pub fn reference(&self) -> Reference {
        Reference::new("v1", "Node", self.name(), &self.uid)
    }

    /// Why it takes no pods at the moment, if that is so.
    pub fn unavailable_reason(&self) -> Option<&'static str> {
        let reasons = [
            (self.cordoned, "cordoned"),
            (!self.ready, "not ready"),
            (
                self.is_under_pressure,
                "under pressure or temporarily tainted",
            ),
        ];
        reasons
            .into_iter()
            .find_map(|(has, words)| has.then_some(words))
    }

    pub fn is_control_plane(&self) -> bool {
        let roles = ["control-plane", "controlplane", "master", "etcd"];
        roles.iter().any(|role| {
            self.shape
                .labels
                .has(&format!("node-role.kubernetes.io/{role}"))
        })
    }

    pub fn retiring_since(&self) -> Option<Timestamp> {
        self.annotations
            .text(names::RETIRING)
            .map(|since| since.parse().unwrap_or_default())
    }
}

/// A machine that Karpenter has asked for.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClaim {
    pub api_version: Str,
    pub metadata: Meta,
    pub status: ConditionedStatus,
}
