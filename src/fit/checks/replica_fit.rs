//! `replica-fit`: each pod fits a node, but all the replicas together do not fit the cluster.

use std::collections::{BTreeSet, HashSet};

use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::workloads::daemon_sets::{DaemonTemplates, UnplacedDaemons};
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn};
use crate::fit::finding::{Finding, TOTAL};
use crate::fit::inputs::Case;
use crate::fit::nodes::candidates::Candidates;
use crate::model::quantity::Quantity;
use crate::model::text::count;
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "replica-fit",
    default: Action::Warn,
    needs: &[
        watched::<Nodes>(),
        watched::<DaemonTemplates>(),
        watched::<UnplacedDaemons>(),
    ],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[],
};

/// Limits the work, since each topology key takes one pass over the nodes.
const MOST_KEYS: usize = 8;

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let kind = case.workload.kind;
    let Some(nodes) = case
        .nodes
        .filter(|_| case.replicas > 1 && kind != Kind::DaemonSet && kind.is_long_running())
    else {
        return;
    };
    if nodes.expects_growth() || !nodes.has_a_place() || case.set.needed() < case.set.count {
        return;
    }
    let (labels, namespace) = (
        &case.set.template.metadata.labels,
        &case.workload.meta.namespace,
    );
    let terms = case.pod.spec.required_anti_affinity().iter();
    let own = terms.filter(|term| term.selects(labels, namespace));
    let keys: BTreeSet<&str> = own.map(|term| term.topology_key.as_str()).collect();
    let keys = keys.into_iter().filter(|key| nodes.capacity.has_label(key));
    let by_affinity = keys.take(MOST_KEYS).map(|key| {
        let reason = format!("its anti-affinity allows one pod for each {key}");
        (
            room(case, nodes, i64::MAX, Some(key)),
            reason,
            case.path("affinity.podAntiAffinity"),
        )
    });
    let by_port = case.pod.spec.host_port().map(|port| {
        (
            room(case, nodes, 1, None),
            format!("host port {port} allows one pod on each node"),
            case.replicas_path(),
        )
    });
    let by_size = Some(room(case, nodes, i64::MAX, None)).filter(|room| *room < case.replicas);
    let by_size = by_size.map(|room| {
        (
            room,
            "no more would fit even if the nodes ran nothing but their DaemonSets".to_owned(),
            case.replicas_path(),
        )
    });

    let tightest = by_size
        .into_iter()
        .chain(by_affinity)
        .chain(by_port)
        .min_by_key(|(room, ..)| *room);
    if let Some((room, reason, at)) =
        tightest.filter(|(room, ..)| (1..case.replicas).contains(room))
    {
        let message = format!(
            "only {room} of {} can run at once: {reason}",
            count(case.replicas, "replica")
        );
        let finding = Finding {
            proved: nodes.unknown_growth.is_none(),
            ..Finding::new(message, at, format!("run at most {room}, or add nodes"))
        };
        found.push(finding.measuring(TOTAL, Quantity::whole(case.replicas - room)));
    }
}

/// How many of the pods the existing nodes can hold. Counting stops at the number of replicas.
fn room(case: &Case<'_>, nodes: &Candidates<'_>, most_per_node: i64, one_per: Option<&str>) -> i64 {
    let capacity = nodes.capacity;
    let demand = nodes
        .demand
        .iter()
        .copied()
        .chain([("pods", Quantity::whole(1))]);
    let sizes: Vec<_> = demand
        .filter_map(|(resource, amount)| {
            Some((
                capacity.spare.get(resource)?,
                amount.scheduler_units(resource),
            ))
        })
        .collect();
    let mut taken = HashSet::new();
    let mut total: i64 = 0;
    for node in nodes
        .usable()
        .ones()
        .take_while(|node| capacity.existing.contains(*node))
    {
        let mut here = sizes
            .iter()
            .map(|(by_size, each)| by_size.amount(node) / each)
            .fold(most_per_node, i64::min);
        if let Some(domain) = one_per
            .and_then(|key| capacity.shapes[node].labels.get(key))
            .filter(|_| here > 0)
        {
            here = taken.insert(domain).into();
        }
        total = total.saturating_add(here);
        if total >= case.replicas {
            break;
        }
    }
    total
}
