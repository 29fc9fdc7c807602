//! Pools of nodes that could be added: Karpenter NodePools, Cluster API groups, and the policy's `nodeShapes`.

pub mod cluster_api;
pub mod karpenter;

use super::selector::{HOSTNAME, Operator, Requirement, Taint};
use crate::model::Str;
use crate::model::map::{Labels, Resources};
use crate::model::quantity::Quantity;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    /// For messages: `NodePool "spot"`.
    pub label: String,
    /// The stated resources of its largest node.
    pub sizes: Resources,
    /// The most that all its nodes together may have.
    pub limits: Resources,
    /// Whether its nodes may have devices and huge pages that `sizes` does not list.
    pub any_hardware: bool,
    /// Its nodes have a fixed size that cannot be read from the cluster.
    pub size_unknown: bool,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    /// The label keys, or domains of keys, that its provider sets without declaring them.
    pub provider_labels: Vec<Str>,
}

/// Whether the kubelet or a large cloud sets labels in this domain, so that a pool need not declare them.
fn is_well_known(domain: &str) -> bool {
    let providers = [
        "kubernetes.io",
        "k8s.io",
        "k8s.aws",
        "amazonaws.com",
        "aws.com",
        "azure.com",
        "google.com",
        "gke.io",
    ];
    !domain.starts_with("node-role.")
        && (domain.starts_with("karpenter.")
            || providers.iter().any(|provider| domain.ends_with(provider)))
}

impl Pool {
    pub fn of_shape(
        label: String,
        sizes: Resources,
        labels: &Labels,
        mut taints: Vec<Taint>,
    ) -> Self {
        taints.retain(Taint::is_lasting);
        let requirements = labels
            .iter()
            .map(|(key, value)| Requirement::equals(key, value))
            .collect();
        Self {
            label,
            sizes,
            requirements,
            taints,
            ..Self::default()
        }
    }

    /// The most of a resource that one node can have; `None` if nothing bounds it.
    pub fn most(&self, resource: &str) -> Option<Quantity> {
        let everywhere = matches!(resource, "cpu" | "memory" | "ephemeral-storage" | "pods");
        let bounds = [&self.sizes, &self.limits].map(|bounds| bounds.get(resource).copied());
        let lowest = bounds.into_iter().flatten().min();
        lowest.or((!self.any_hardware && !everywhere).then_some(Quantity::ZERO))
    }

    pub fn declares(&self, key: &str) -> bool {
        self.requirements.iter().any(|own| own.key == key)
    }

    /// Whether some node of the pool could meet a pod's requirement.
    pub fn can_meet(&self, wanted: &Requirement) -> bool {
        if !self.declares(&wanted.key) {
            let domain = wanted.key.split_once('/').map_or("", |(domain, _)| domain);
            let is_providers = |own: &Str| *own == wanted.key || *own == domain;
            let may_be_set = is_well_known(domain) || self.provider_labels.iter().any(is_providers);
            let names_a_node = wanted.key == HOSTNAME && wanted.operator == Operator::In;
            return wanted.accepts(None) || (may_be_set && !names_a_node);
        }
        let own = self.requirements.iter().filter(|own| own.key == wanted.key);
        let all = || own.clone().chain([wanted]);
        match all().find(|requirement| requirement.operator == Operator::In) {
            Some(listed) => listed
                .values
                .iter()
                .any(|value| all().all(|r| r.accepts(Some(value)))),
            None => {
                all().all(|r| r.accepts(None))
                    || all().all(|r| r.operator != Operator::DoesNotExist)
            }
        }
    }
}
