//! `node-size`: the pod is larger than every node that it could be given.

use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::fit::inputs::trace::{TracedAmount, did_you_mean};
use crate::fit::nodes::candidates::{Candidates, Largest};
use crate::fit::nodes::capacity::GrowthBasis;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::Side;
use crate::model::text::count;
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "node-size",
    default: Action::Deny,
    needs: &[watched::<Nodes>()],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::DependsOnCluster, Trait::ComparesRequests],
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    for (resource, ceiling) in case.policy.capacity.ceiling.0.iter() {
        if case.pod.footprint.requests.of(resource) > *ceiling {
            found.push(over_ceiling(case, resource, *ceiling));
        }
    }
    let Some(nodes) = case.nodes else { return };
    for (resource, amount) in &nodes.demand {
        if !found.iter().any(|finding| finding.measure.has(resource)) {
            found.extend(outlandish(case, nodes, resource, *amount));
        }
    }
    let sized_pool_fits = nodes
        .pools
        .iter()
        .any(|p| p.selected && p.fits && !p.pool.size_unknown);
    if sized_pool_fits || !nodes.selected.is_disjoint(&nodes.fitting) {
        found.extend(
            (case.workload.kind == Kind::DaemonSet)
                .then(|| misses_some(case, nodes))
                .flatten(),
        );
        return;
    }

    let mut own = Vec::new();
    for (resource, amount) in &nodes.demand {
        let is_reported = found.iter().any(|finding| finding.measure.has(resource));
        if let Some(largest) = nodes
            .largest(resource)
            .filter(|largest| !is_reported && exceeds(resource, *amount, largest))
        {
            own.push(too_large(case, nodes, resource, &largest));
        }
    }
    if own.is_empty() && found.is_empty() {
        own.extend(no_one_node(case, nodes));
    }
    let unsized_pool = nodes
        .pools
        .iter()
        .find(|p| p.selected && p.fits)
        .map(|p| format!("{} gives no node sizes", p.pool.label));
    let doubt = unsized_pool.or(nodes.unknown_growth.map(|growth| growth.why.to_string()));
    found.extend(own.into_iter().map(|finding| match &doubt {
        Some(doubt) => Finding {
            message: format!("{}, but {doubt}", finding.message),
            fix: if finding.is_typo {
                finding.fix.clone()
            } else {
                "ask for less, or list larger nodes in capacity.nodeShapes".into()
            },
            needs_fixed_growth: finding.proved,
            ..finding.unproved()
        },
        None => finding,
    }));
}

fn exceeds(resource: &str, amount: Quantity, largest: &Largest) -> bool {
    amount.scheduler_units(resource) > largest.amount.scheduler_units(resource)
}

fn finding(
    case: &Case<'_>,
    resource: &str,
    most: Quantity,
    limit: &str,
    fix: impl FnOnce() -> String,
) -> Finding {
    let traced: TracedAmount = case.trace(Side::Requests, resource);
    let message = format!("{}; {limit}", case.request_sentence(resource, &traced));
    let meant = did_you_mean(resource, traced.amount, most);
    let uses_defaults = case.pod.defaulted && (traced.defaulted || traced.amount <= most);
    let finding = Finding {
        uses_defaults,
        is_typo: meant.is_some(),
        ..Finding::new(message, traced.at, meant.unwrap_or_else(fix))
    };
    finding.measuring(resource, case.pod.footprint.requests.of(resource))
}

/// A finding about a request above `most`. It names the largest node if no larger one can appear
/// and that node has less than `most`. Otherwise it uses the `limit` and `fix` that are given.
fn beyond(case: &Case<'_>, resource: &str, most: Quantity, limit: &str, fix: &str) -> Finding {
    let known = case.nodes.filter(|nodes| {
        nodes.unknown_growth.is_none() && nodes.pools.iter().all(|p| !p.pool.size_unknown)
    });
    let largest = known.and_then(|nodes| Some((nodes, nodes.largest(resource)?)));
    let finding = match largest.filter(|(_, largest)| largest.amount < most) {
        Some((nodes, largest)) => too_large(case, nodes, resource, &largest),
        None => finding(case, resource, most, limit, || fix.into()),
    };
    Finding {
        is_outlandish: true,
        ..finding
    }
}

fn over_ceiling(case: &Case<'_>, resource: &str, ceiling: Quantity) -> Finding {
    let limit = format!("the policy's capacity.ceiling is {ceiling}");
    let fix = format!("request at most {resource} {ceiling}");
    Finding {
        ceiling: true,
        ..beyond(case, resource, ceiling, &limit, &fix)
    }
}

/// A request above every ordinary machine, such as 500 cpus, unless a known node or pool comes near it.
fn outlandish(
    case: &Case<'_>,
    nodes: &Candidates<'_>,
    resource: &str,
    amount: Quantity,
) -> Option<Finding> {
    let ordinary = match resource {
        "cpu" => Quantity::whole(400),
        "memory" => Quantity::MEBIBYTE * (8 << 20),
        _ => return None,
    };
    let basis = nodes.unknown_growth.map(|growth| growth.basis);
    if amount <= ordinary || matches!(basis, Some(GrowthBasis::Elastic | GrowthBasis::Unread)) {
        return None;
    }
    let near = Quantity::from_milli(amount.milli() / 4 * 3);
    let by_size = nodes.capacity.allocatable.get(resource);
    let is_near = by_size
        .is_some_and(|by_size| !by_size.at_least(near.scheduler_units(resource)).is_clear())
        || nodes
            .pools
            .iter()
            .any(|p| p.pool.sizes.of(resource) >= near);
    let limit =
        format!("ordinary machines have at most {ordinary}, and no known node comes near it");
    let fix = "request less, or list such a machine in capacity.nodeShapes";
    (!is_near).then(|| beyond(case, resource, ordinary, &limit, fix))
}

fn too_large(
    case: &Case<'_>,
    nodes: &Candidates<'_>,
    resource: &str,
    largest: &Largest,
) -> Finding {
    let is_narrowed = !nodes.selected.is_full() || nodes.pools.iter().any(|pool| !pool.selected);
    let which = match (is_narrowed, largest.exists) {
        (true, _) => "node that it selects",
        (false, true) => "node",
        (false, false) => "possible node",
    };
    let limit = format!(
        "the largest {which}, {}, has {}",
        largest.name, largest.amount
    );
    finding(case, resource, largest.amount, &limit, || {
        let otherwise = elsewhere(nodes).unwrap_or_else(|| "add a larger node".into());
        format!(
            "request at most {resource} {} in all, or {otherwise}",
            largest.amount
        )
    })
}

/// Suggests a node or pool that the pod does not select, but would fit.
fn elsewhere(nodes: &Candidates<'_>) -> Option<String> {
    let Some(node) = nodes.fitting.minimum() else {
        return nodes
            .pools
            .iter()
            .find(|p| p.fits && !p.pool.size_unknown)
            .map(|p| format!("select {}, where it would fit", p.pool.label));
    };
    let labels = &nodes.capacity.shapes[node].labels;
    let differing = nodes
        .constraints
        .all()
        .filter(|wanted| !wanted.accepts(labels.text(&wanted.key)));
    let instead: Vec<String> = differing
        .filter_map(|wanted| Some(format!("{}={}", wanted.key, labels.get(&wanted.key)?)))
        .take(3)
        .collect();
    let name = nodes.node_name(node);
    Some(if instead.is_empty() {
        format!("select a node like {name}, where it would fit")
    } else {
        format!(
            "select {} (as on {name}), where it would fit",
            instead.join(",")
        )
    })
}

/// Each request fits some node but no node fits them all, or there is no node.
fn no_one_node(case: &Case<'_>, nodes: &Candidates<'_>) -> Option<Finding> {
    let (first, _) = nodes.demand.first()?;
    let asked: Vec<String> = nodes
        .demand
        .iter()
        .map(|(resource, amount)| format!("{resource} {amount}"))
        .collect();
    let has = |(resource, _): &(&str, Quantity)| {
        nodes
            .largest(resource)
            .map(|l| format!("the most {resource} is {} ({})", l.amount, l.name))
    };
    let best: Vec<String> = nodes.demand.iter().filter_map(has).collect();
    let is_empty = nodes.selected.is_clear()
        && nodes
            .pools
            .iter()
            .all(|p| !p.selected || p.pool.size_unknown);
    let limit = match asked.len() {
        _ if is_empty => "no known node has that".into(),
        2 => format!("no one node has both: {}", best.join(", ")),
        _ => format!("no one node has all of these: {}", best.join(", ")),
    };
    let fix = format!(
        "lower one of the requests, or {}",
        elsewhere(nodes).unwrap_or_else(|| "add a node that has them".into())
    );
    let message = format!("the pod requests {}; {limit}", asked.join(" and "));
    let finding = Finding::new(message, case.trace(Side::Requests, first).at, fix);
    let finding = Finding {
        proved: !is_empty,
        uses_defaults: case.pod.defaulted,
        ..finding
    };
    Some(
        nodes
            .demand
            .iter()
            .fold(finding, |finding, (resource, amount)| {
                finding.measuring(resource, *amount)
            }),
    )
}

fn misses_some(case: &Case<'_>, nodes: &Candidates<'_>) -> Option<Finding> {
    let mut missed = nodes.eligible();
    missed.difference_with(&nodes.fitting);
    let shape = &nodes.capacity.shapes[missed.minimum()?];
    let (resource, _) = nodes
        .demand
        .iter()
        .find(|(resource, amount)| *amount > shape.allocatable.of(resource))?;
    let has = shape.allocatable.of(resource);
    let limit = format!(
        "it misses {} of {}: {} has {has}",
        missed.count_ones(..),
        count(case.replicas, "node"),
        shape.name
    );
    Some(
        finding(case, resource, has, &limit, || {
            "request less, or keep it off those nodes with a node selector".into()
        })
        .unproved(),
    )
}
