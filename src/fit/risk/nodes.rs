//! The nodes that a workload's next pod can count on, and the workloads that a change to nodes can affect.
//!
//! The checks give a new workload the benefit of the doubt: a node that left last week may come back, and a cloud may
//! add larger ones. A running workload gets that only if an autoscaler has shown itself. Otherwise a node pool could
//! be removed without anything being at risk.

use std::sync::Arc;

use crate::cache::Stores;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::fit::nodes::capacity::{Capacity, GrowthBasis, UnknownGrowth};
use crate::fit::nodes::constraints::{Constraints, NODE_NAME};
use crate::fit::nodes::growth;
use crate::fit::nodes::signs::RememberedSigns;
use crate::model::k8s::node::Shape;
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::k8s::selector::{HOSTNAME, Requirement};
use crate::model::workload::Workload;
use crate::policy::Growth;

/// Why nodes that Plimsoll knows nothing of may be added, if they may. Merely running in a cloud does not count.
pub fn unknown_growth(known: &Capacity, growth: Growth) -> Option<&UnknownGrowth> {
    let unknown = known.unknown_growth(growth);
    unknown.filter(|growth| growth.basis != GrowthBasis::Cloud)
}

/// The existing nodes and the pools, without the nodes for which `is_gone` is true. The shapes that `known` remembers
/// count too, if an autoscaler may bring them back.
pub fn dependable(
    stores: &Stores,
    known: &Capacity,
    signs: &RememberedSigns,
    is_gone: &dyn Fn(&Shape) -> bool,
) -> Capacity {
    let nodes = stores.get::<Nodes>().filter(|node| !is_gone(&node.shape));
    let may_return = unknown_growth(known, Growth::Auto).is_some();
    let departed = known.shapes.iter().skip(known.existing.count_ones(..));
    let remembered = departed.filter(|shape| may_return && !is_gone(shape));
    growth::capacity(stores, &nodes, remembered.cloned().collect(), signs).without_unknown_growth()
}

/// Whether `new` has every label and resource of `old`, and no further taint.
pub fn has_only_gained(old: &Shape, new: &Shape) -> bool {
    old.labels
        .iter()
        .all(|(key, value)| new.labels.get(key) == Some(value))
        && offers_no_less(old, new)
}

fn offers_no_less(old: &Shape, new: &Shape) -> bool {
    let mut amounts = old.allocatable.iter();
    amounts.all(|(resource, amount)| new.allocatable.of(resource) >= *amount)
        && new.taints.iter().all(|taint| old.taints.contains(taint))
}

/// Whether any pod that could run on `old` could run on `new`, unless it names the node.
fn stands_in_for(old: &Shape, new: &Shape) -> bool {
    old.labels.common == new.labels.common && offers_no_less(old, new)
}

/// What has happened to the nodes, as far as it can strand a workload.
#[derive(Default)]
pub struct NodeLosses {
    /// The earlier shapes of the nodes that have gone, or have lost a label or a resource, or have been tainted.
    pub shapes: Vec<Arc<Shape>>,
    /// A node has gained a label.
    pub has_new_labels: bool,
}

impl NodeLosses {
    pub fn is_empty(&self) -> bool {
        self.shapes.is_empty() && !self.has_new_labels
    }

    /// Keeps the workloads that may have lost a place to run. `remaining` are the nodes that there are now.
    pub fn keep_affected(&self, remaining: &[Arc<Shape>], workloads: &mut Vec<Arc<Workload>>) {
        let mut lost: Vec<&Shape> = Vec::new();
        for shape in &self.shapes {
            let mut others = lost
                .iter()
                .copied()
                .chain(remaining.iter().map(Arc::as_ref));
            if !others.any(|other| stands_in_for(shape, other)) {
                lost.retain(|smaller| !stands_in_for(smaller, shape));
                lost.push(shape);
            }
        }
        workloads.retain(|workload| {
            let constraints = Constraints::of_template(workload.pod());
            let selects = |shape: &&Shape| {
                constraints.are_met(|wanted| wanted.accepts(shape.labels.text(&wanted.key)))
            };
            let names_a_node =
                |wanted: &Requirement| [HOSTNAME, NODE_NAME].contains(&wanted.key.as_str());
            let is_particular = || {
                constraints.all().any(names_a_node)
                    || workload.claims.is_some()
                    || needs_particular_nodes(workload.pod())
            };
            lost.iter().any(selects)
                || (!self.shapes.is_empty() && is_particular())
                || (self.has_new_labels && constraints.all().any(|wanted| wanted.accepts(None)))
        });
    }
}

/// Whether a node of the same kind may not do, because the pod needs a volume, a device or a node to itself.
fn needs_particular_nodes(pod: &PodSpec) -> bool {
    pod.volumes
        .iter()
        .any(|volume| volume.persistent_volume_claim.is_some())
        || !pod.resource_claims.is_empty()
        || !pod.required_anti_affinity().is_empty()
        || pod.host_port().is_some()
}
