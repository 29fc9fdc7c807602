//! For `placement`: topology keys that none of the pod's nodes has, and volumes that none can reach.

use crate::cache::kinds::cluster::storage::{Binding, Claims, Volumes};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::fit::nodes::candidates::Candidates;
use crate::fit::nodes::constraints::Constraints;
use crate::model::k8s::selector::Requirement;
use crate::model::text::likely_meant;

const MOST_KEYS: usize = 16;
const MOST_CLAIMS: usize = 16;

/// The scheduler rules out every node that lacks a required topology key.
pub fn unknown_key(case: &Case<'_>, nodes: &Candidates<'_>) -> Option<Finding> {
    let spec = Some(case.pod.spec).filter(|spec| spec.node_name.is_empty())?;
    let spreads = spec.topology_spread_constraints.iter().enumerate();
    let spreads = spreads.filter(|(_, spread)| spread.when_unsatisfiable == "DoNotSchedule");
    let spreads = spreads.map(|(index, spread)| (&spread.topology_key, index, true));
    let terms = spec
        .required_affinity()
        .iter()
        .enumerate()
        .map(|(index, term)| (&term.topology_key, index, false));
    let (key, index, is_spread) = spreads.chain(terms).take(MOST_KEYS).find(|(key, ..)| {
        let wanted = Requirement::exists(key);
        nodes.capacity.meeting(&wanted).is_disjoint(&nodes.selected)
            && !nodes
                .pools
                .iter()
                .any(|p| p.selected && p.pool.can_meet(&wanted))
    })?;
    let (what, list, looser) = if is_spread {
        (
            "it must spread over",
            "topologySpreadConstraints",
            "set whenUnsatisfiable: ScheduleAnyway",
        )
    } else {
        (
            "its pod affinity goes by",
            "affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            "make the affinity a preferred one",
        )
    };
    let fix = match likely_meant(key, nodes.capacity.label_keys().take(200)) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("label the nodes, or {looser}"),
    };
    let which = if nodes.capacity.has_label(key) {
        "node that it selects"
    } else {
        "node"
    };
    let message = format!("{what} {key}, and no {which} has that label");
    Some(
        Finding::new(
            message,
            case.path(&format!("{list}[{index}].topologyKey")),
            fix,
        )
        .about(key.clone()),
    )
}

pub fn unreachable_volume(case: &Case<'_>, nodes: &Candidates<'_>) -> Option<Finding> {
    let meta = &case.workload.meta;
    let named = case.named_claims().map(|(name, at)| (name.to_string(), at));
    let made = case
        .workload
        .claims
        .iter()
        .flat_map(|claims| claims.names(&meta.name, case.replicas));
    let made = made.map(|name| (name, case.set.spec_path.to_string()));
    named.chain(made).take(MOST_CLAIMS).find_map(|(name, at)| {
        let claim = case.store::<Claims>().get(&meta.namespace, &name)?;
        let Binding::Bound(volume) = &claim.binding else { return None };
        let reach = Constraints::of_volume(case.store::<Volumes>().get("", volume)?.affinity.as_ref()?);
        let has_node = !nodes.capacity.selected(&reach).is_disjoint(&nodes.selected);
        if has_node || (nodes.expects_growth() && !nodes.constraints.contradicts(&reach)) {
            return None;
        }
        let rules: Vec<String> = reach.all().take(3).map(Requirement::to_string).collect();
        let rules = rules.join(", ");
        let finding = Finding::new(
            format!("the volume of claim \"{name}\" is only on nodes with {rules}, and it selects no such node"),
            at,
            format!("let it run on a node with {rules}, or use a new claim"),
        );
        Some(finding.about(format!("claim {name}")))
    })
}
