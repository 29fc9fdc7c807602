//! `daemon-overhead`: the pod fits a bare node, but not beside the DaemonSets that run on it.

use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::workloads::daemon_sets::{DaemonTemplates, UnplacedDaemons};
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::fit::nodes::candidates::Candidates;
use crate::fit::nodes::daemons::Daemon;
use crate::model::k8s::pool::Pool;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::Side;
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "daemon-overhead",
    default: Action::Warn,
    needs: &[
        watched::<Nodes>(),
        watched::<DaemonTemplates>(),
        watched::<UnplacedDaemons>(),
    ],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[],
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let Some(nodes) = case
        .nodes
        .filter(|nodes| !nodes.capacity.daemons.is_empty() && nodes.has_a_place())
    else {
        return;
    };
    let is_daemon = case.workload.kind == Kind::DaemonSet;
    // A DaemonSet's current pods are already part of the overhead, and its new pods replace them.
    let own = nodes
        .capacity
        .daemons
        .iter()
        .find(|daemon| is_itself(case, daemon));
    let credit = |resource: &str| own.map_or(Quantity::ZERO, |daemon| daemon.requests.of(resource));
    let extra = nodes
        .demand
        .iter()
        .map(|(resource, amount)| (*resource, *amount - credit(resource)));
    let roomy = nodes.capacity.having(&nodes.capacity.spare, extra);

    let mut cramped = nodes.usable();
    if is_daemon {
        cramped.intersect_with(&nodes.capacity.existing);
    } else if !cramped.is_disjoint(&roomy)
        || nodes
            .usable_pools()
            .any(|pool| short_in_pool(nodes, pool).is_none())
    {
        return;
    }
    cramped.difference_with(&roomy);

    let on_node = nodes.demand.iter().find_map(|(resource, amount)| {
        let by_size = nodes.capacity.spare.get(resource)?;
        let node = if is_daemon {
            cramped.minimum()
        } else {
            by_size.largest_of(&cramped)
        }?;
        let left =
            Quantity::from_scheduler_units(resource, by_size.amount(node)) + credit(resource);
        (*amount > left).then(|| (*resource, left, nodes.node_name(node)))
    });
    let in_pool = || {
        nodes.usable_pools().find_map(|pool| {
            short_in_pool(nodes, pool).map(|(resource, left)| (resource, left, pool.label.clone()))
        })
    };
    match on_node.or_else(|| in_pool().filter(|_| !is_daemon)) {
        Some((resource, left, place)) => found.push(short_of(case, nodes, resource, left, &place)),
        None if cramped.is_clear() => {}
        None => found.push(Finding::new(
            "no one node has all that the pod requests beside its DaemonSets".into(),
            case.path("containers"),
            "request less, or add a larger node",
        )),
    }
}

fn is_itself(Case { workload, .. }: &Case<'_>, daemon: &Daemon) -> bool {
    workload.kind == Kind::DaemonSet
        && (&daemon.namespace, &daemon.name) == (&workload.meta.namespace, &workload.meta.name)
}

fn short_of(
    case: &Case<'_>,
    nodes: &Candidates<'_>,
    resource: &str,
    left: Quantity,
    place: &str,
) -> Finding {
    // A tenant must not learn the names of other namespaces' DaemonSets.
    let all = nodes.capacity.daemons.iter();
    let own = all.filter(|daemon| daemon.namespace == case.workload.meta.namespace);
    let others = own.filter(|daemon| !is_itself(case, daemon) && runs_beside(nodes, daemon));
    let hungriest = others.max_by_key(|daemon| daemon.requests.of(resource));
    let such_as = hungriest
        .map(|daemon| format!(", such as {}/{}", daemon.namespace, daemon.name))
        .unwrap_or_default();
    let traced = case.trace(Side::Requests, resource);
    let message = format!(
        "{}; {place} has {left} beside its DaemonSets{such_as}",
        case.request_sentence(resource, &traced)
    );
    let finding = Finding::new(message, traced.at, format!("request at most {left} in all"));
    Finding {
        proved: nodes.unknown_growth.is_none(),
        ..finding
    }
    .measuring(resource, case.pod.footprint.requests.of(resource))
}

fn runs_beside(nodes: &Candidates<'_>, daemon: &Daemon) -> bool {
    !nodes
        .capacity
        .selected(&daemon.constraints)
        .is_disjoint(&nodes.usable())
        || nodes.usable_pools().any(|pool| runs_in(daemon, pool))
}

fn runs_in(daemon: &Daemon, pool: &Pool) -> bool {
    let wants = &daemon.constraints;
    daemon.unplaced.is_empty()
        && wants.selects_pool(pool)
        && wants.tolerates_pool(pool)
        && !wants.is_narrower_than(pool)
}

/// The resource of which the pool's largest node has too little left, and how much it has.
fn short_in_pool<'a>(nodes: &Candidates<'a>, pool: &Pool) -> Option<(&'a str, Quantity)> {
    nodes.demand.iter().find_map(|(resource, amount)| {
        let most = pool.most(resource)?;
        let daemons = nodes
            .capacity
            .daemons
            .iter()
            .filter(|daemon| runs_in(daemon, pool));
        let left = daemons
            .fold(most, |left, daemon| left - daemon.requests.of(resource))
            .max(Quantity::ZERO);
        (*amount > left).then_some((*resource, left))
    })
}
