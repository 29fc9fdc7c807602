//! Cluster API's MachineDeployments, MachineSets and MachinePools.

use serde::Deserialize;

use super::Pool;
use crate::model::Str;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::selector::Taint;
use crate::model::map::{Labels, Resources};

/// A label on a machine group, and an annotation on the nodes that Cluster API made.
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

#[derive(Clone, Debug, PartialEq)]
pub struct MachineGroup {
    /// The cluster that gets its nodes. A management cluster holds the groups of other clusters too.
    pub cluster: Str,
    pub pool: Pool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GroupObject {
    pub metadata: Meta,
    spec: GroupSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GroupSpec {
    cluster_name: Option<Str>,
}

fn taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.rsplit_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Some(Taint {
        key: key.into(),
        value: value.into(),
        effect: effect.into(),
    })
}

impl GroupObject {
    /// Returns `None` unless annotations give the size of its nodes, or let cluster-autoscaler grow it.
    pub fn into_group(self, kind: &str) -> Option<MachineGroup> {
        let meta = &self.metadata;
        let hint = |name: &str| {
            meta.annotations
                .text(&format!("capacity.cluster-autoscaler.kubernetes.io/{name}"))
        };
        let hinted = [
            ("cpu", "cpu"),
            ("memory", "memory"),
            ("ephemeral-storage", "ephemeral-disk"),
            ("pods", "maxPods"),
            (hint("gpu-type").unwrap_or("nvidia.com/gpu"), "gpu-count"),
        ];
        let sizes: Resources = hinted
            .iter()
            .filter_map(|(resource, name)| Some((*resource, hint(name)?.parse().ok()?)))
            .collect();
        let most_nodes = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
        if sizes.is_empty() && !meta.annotations.has(most_nodes) {
            return None;
        }
        let list = |name: &str| hint(name).unwrap_or_default().split(',').map(str::trim);
        let labels: Labels = list("labels")
            .filter_map(|pair| pair.split_once('='))
            .map(|(key, value)| (key, value.into()))
            .collect();
        let taints = list("taints").filter_map(taint).collect();
        let pool = Pool {
            size_unknown: !sizes.has("cpu") || !sizes.has("memory"),
            // Devices may be stated only in the machine template.
            any_hardware: true,
            // The group's name is left out, because tenants of other namespaces read these messages.
            ..Pool::of_shape(format!("a {kind}"), sizes, &labels, taints)
        };
        let labelled = meta.labels.get(CLUSTER_NAME).cloned();
        Some(MachineGroup {
            cluster: self.spec.cluster_name.or(labelled).unwrap_or_default(),
            pool,
        })
    }
}
