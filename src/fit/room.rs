//! Where a pending pod could run, for diagnosing why it has not been scheduled.

use super::inputs::CheckInputs;
use super::nodes::candidates::Candidates;
use super::nodes::capacity::GrowthBasis;
use super::nodes::constraints::NODE_NAME;
use crate::model::Str;
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::k8s::selector::{Operator, Requirement};
use crate::model::map::Resources;
use crate::model::resources::demand::{Defaults, EffectivePod};
use crate::model::workload::Kind;
use crate::policy::Policy;

const ARCHITECTURE: &str = "kubernetes.io/arch";

#[derive(Default)]
pub struct PodRoom {
    pub requests: Resources,
    /// An existing node would take the pod if that node were empty.
    pub has_node: bool,
    /// The node pools whose nodes might take it, as named in messages.
    pub pools: Vec<String>,
    pub expects_growth: bool,
    /// Why nodes of unknown size may appear, if they may.
    pub unknown_growth: Option<GrowthBasis>,
    /// One of the `newcomers` that will suit the pod once it has finished starting.
    pub suitable_newcomer: Option<Str>,
    /// The CPU architecture, if all the nodes that the pod could get have the same one.
    pub only_architecture: Option<Str>,
}

/// `None` when nothing is known about nodes.
pub fn of(
    spec: &PodSpec,
    newcomers: &[&Str],
    inputs: &CheckInputs<'_>,
    policy: &Policy,
) -> Option<PodRoom> {
    let (capacity, defaults) = (inputs.capacity.as_deref()?, Defaults::default());
    let pod = EffectivePod::new(spec, &defaults);
    let nodes = Candidates::new(capacity, &pod, Kind::Pod, policy);
    let usable = if nodes.matched {
        nodes.usable()
    } else {
        capacity.none()
    };
    let having = |key: &str, value: &str| capacity.meeting(&Requirement::equals(key, value));
    // A device is offered only some time after its node has joined.
    let mut awaited = nodes.eligible();
    let basics = nodes
        .demand
        .iter()
        .filter(|(resource, _)| !resource.contains('/'));
    awaited.intersect_with(&capacity.having(&capacity.allocatable, basics.copied()));
    let suits = |name: &&&Str| !having(NODE_NAME, name).is_disjoint(&awaited);
    let is_only = |name: &&str| {
        let other = Requirement {
            operator: Operator::NotIn,
            ..Requirement::equals(ARCHITECTURE, name)
        };
        let is_pinned = nodes
            .constraints
            .required
            .contains(&Requirement::equals(ARCHITECTURE, name));
        let may_differ = nodes
            .unknown_growth
            .is_some_and(|growth| growth.basis != GrowthBasis::Cloud)
            || nodes.usable_pools().any(|pool| pool.can_meet(&other));
        usable.is_subset(&having(ARCHITECTURE, name)) && (is_pinned || !may_differ)
    };
    let pools = nodes.usable_pools().filter(|_| nodes.matched);
    Some(PodRoom {
        has_node: nodes.unoffered.is_empty() && !usable.is_disjoint(&capacity.existing),
        pools: pools.map(|pool| pool.label.clone()).collect(),
        expects_growth: nodes.expects_growth(),
        unknown_growth: nodes.unknown_growth.map(|growth| growth.basis),
        suitable_newcomer: newcomers.iter().find(suits).map(|name| Str::clone(name)),
        only_architecture: capacity
            .label_values(ARCHITECTURE)
            .find(is_only)
            .map(Str::from),
        requests: pod.footprint.requests.clone(),
    })
}
