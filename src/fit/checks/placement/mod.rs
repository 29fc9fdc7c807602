//! `placement`: no node matches the pod, admits it, reaches its volumes, or offers a resource that it asks for.
//! `obstacles` covers the pod that has such nodes, and cannot use them at the moment.

mod obstacles;
pub mod topology;

use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::cluster::storage::{Claims, Volumes};
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::fit::nodes::candidates::Candidates;
use crate::fit::nodes::constraints::{Constraints, NODE_NAME};
use crate::model::k8s::selector::{Operator, Requirement};
use crate::model::resources::demand::Side;
use crate::model::text::{count, likely_meant};
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "placement",
    default: Action::Warn,
    needs: &[
        watched::<Nodes>(),
        watched::<Claims>(),
        watched::<Volumes>(),
    ],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::DependsOnCluster, Trait::HoldsWithoutPods],
};

/// How many names are searched for a suggestion.
const MOST_COMPARED: usize = 200;
/// Limits the work, since each resource is traced through all the containers.
const MOST_UNOFFERED: usize = 10;

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let Some(nodes) = case.nodes else { return };

    if nodes.capacity.shapes.is_empty() && nodes.pools.is_empty() {
        // If the pod requests anything, `node-size` reports this.
        let message = "the cluster has no nodes".into();
        found.extend(
            nodes
                .demand
                .is_empty()
                .then(|| Finding::new(message, case.set.spec_path.as_str(), "add a node")),
        );
    } else {
        found.extend(if nodes.matched {
            tainted(case, nodes)
                .or_else(|| topology::unknown_key(case, nodes))
                .or_else(|| topology::unreachable_volume(case, nodes))
        } else {
            Some(unmatched(case, nodes))
        });
        found.extend(
            nodes
                .unoffered
                .iter()
                .take(MOST_UNOFFERED)
                .map(|resource| unoffered(case, nodes, resource)),
        );
    }
    for finding in found.iter_mut() {
        finding.proved = nodes.unknown_growth.is_none();
    }
    if found.is_empty() {
        found.extend(obstacles::find(case, nodes));
    }
    found.extend(ruled_out_by_class(case, nodes));
}

/// A DaemonSet creates pods for nodes that its RuntimeClass rules out, and those pods stay pending.
fn ruled_out_by_class(case: &Case<'_>, nodes: &Candidates<'_>) -> Option<Finding> {
    let class = case
        .pod
        .defaults
        .runtime_class
        .as_ref()
        .filter(|_| case.workload.kind == Kind::DaemonSet && nodes.matched)?;
    let mut missed = nodes.admitting(
        nodes
            .capacity
            .selected(&Constraints::of_template(case.pod.spec)),
    );
    missed.difference_with(&nodes.selected);
    let message = format!(
        "RuntimeClass \"{}\" rules out {} that it makes pods for, such as {}",
        case.pod.spec.runtime_class_name,
        count(missed.count_ones(..), "node"),
        nodes.node_name(missed.minimum()?)
    );
    let labels: Vec<String> = class
        .scheduling
        .node_selector
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let fix = format!("select {} in the template too", labels.join(","));
    Some(
        Finding::new(message, case.path("nodeSelector"), fix)
            .about("runtime class")
            .unproved(),
    )
}

fn unmatched(case: &Case<'_>, nodes: &Candidates<'_>) -> Finding {
    let is_unmet = |wanted: &&Requirement| {
        nodes.capacity.meeting(wanted).is_clear()
            && !nodes.pools.iter().any(|p| p.pool.can_meet(wanted))
    };
    let by_selector = nodes
        .constraints
        .required
        .iter()
        .find(is_unmet)
        .map(|wanted| match wanted.key.as_str() {
            NODE_NAME => (wanted, "nodeName".into()),
            key if case.pod.spec.node_selector.has(key) => (wanted, format!("nodeSelector.{key}")),
            _ => (wanted, "runtimeClassName".into()),
        });
    let by_affinity = || {
        nodes
            .constraints
            .all()
            .find(is_unmet)
            .map(|wanted| (wanted, "affinity.nodeAffinity".into()))
    };
    let Some((wanted, field)) = by_selector.or_else(by_affinity) else {
        let all: Vec<String> = nodes
            .constraints
            .all()
            .map(Requirement::to_string)
            .collect();
        let field = if nodes.constraints.alternatives.is_some() {
            "affinity.nodeAffinity"
        } else {
            "nodeSelector"
        };
        let message = format!("no one node matches all of {}", all.join(", "));
        return Finding::new(
            message,
            case.path(field),
            "drop one of them, or label a node",
        );
    };
    let fix = nearest(wanted, nodes).unwrap_or_else(|| "correct it, or label a node".into());
    Finding::new(format!("no node matches {wanted}"), case.path(&field), fix)
        .about(wanted.key.clone())
}

/// Suggests a similar value, or else a similar label, that nodes or pools have.
fn nearest(wanted: &Requirement, nodes: &Candidates<'_>) -> Option<String> {
    let from_pools = || {
        nodes
            .pools
            .iter()
            .flat_map(|p| &p.pool.requirements)
            .filter(|own| own.operator == Operator::In)
    };
    let pool_values = from_pools()
        .filter(|own| own.key == wanted.key)
        .flat_map(|own| own.values.iter().map(|value| value.as_str()));
    let values = nodes
        .capacity
        .label_values(&wanted.key)
        .take(MOST_COMPARED)
        .chain(pool_values);
    let keys = nodes
        .capacity
        .label_keys()
        .take(MOST_COMPARED)
        .chain(from_pools().map(|own| own.key.as_str()));
    let value = wanted
        .values
        .first()
        .and_then(|value| likely_meant(value, values))
        .map(|value| format!("did you mean {}={value}?", wanted.key));
    value.or_else(|| {
        likely_meant(&wanted.key, keys).map(|key| format!("did you mean the label {key}?"))
    })
}

fn tainted(case: &Case<'_>, nodes: &Candidates<'_>) -> Option<Finding> {
    if !nodes.usable().is_clear() || nodes.usable_pools().next().is_some() {
        return None;
    }
    let mut suitable = nodes.selected.clone();
    suitable.intersect_with(&nodes.fitting);
    let on_nodes = nodes
        .capacity
        .taints
        .iter()
        .filter(|(_, tainted)| !tainted.is_disjoint(&suitable))
        .map(|(taint, _)| taint);
    let on_pools = nodes
        .pools
        .iter()
        .filter(|p| p.selected && p.fits)
        .flat_map(|p| &p.pool.taints);
    let taint = on_nodes
        .chain(on_pools)
        .find(|taint| !nodes.constraints.tolerates(taint))?;
    let message =
        format!("every node that suits it has a taint that it does not tolerate, such as {taint}");
    Some(
        Finding::new(
            message,
            case.path("tolerations"),
            format!("tolerate {}", taint.key),
        )
        .about("taints"),
    )
}

fn unoffered(case: &Case<'_>, nodes: &Candidates<'_>, resource: &str) -> Finding {
    let known = || nodes.capacity.allocatable.iter().map(|(name, _)| name);
    let (which, fix) = match likely_meant(resource, known()) {
        _ if known().any(|name| name == resource) => {
            ("node that it selects", "select nodes that have it".into())
        }
        Some(meant) => ("node", format!("did you mean {meant}?")),
        None => (
            "node",
            "add a node that has it, with its device plugin".into(),
        ),
    };
    let traced = case.trace(Side::Requests, resource);
    let message = format!(
        "{} requests {resource} {}, which no {which} offers",
        traced.who, traced.amount
    );
    Finding::new(message, traced.at, fix).about(resource)
}
