//! Karpenter's refusals, and the NodeClaims that it keeps replacing.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::cache::kinds::autoscaling::node_claims::NodeClaims;
use crate::cache::kinds::autoscaling::node_pools::NodePools;
use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::diagnose::nodes;
use crate::diagnose::pod_problem::PodProblem;
use crate::diagnose::problem::OutlookDetail;
use crate::fit::room::PodRoom;
use crate::model::api::cause::Cause;
use crate::model::k8s::event::MAX_MESSAGE;
use crate::model::k8s::pool::karpenter::{NODE_POOL_LABEL, NodePool};
use crate::model::quantity::Quantity;
use crate::model::text::one_line;

/// The beginnings of Karpenter's reasons that hold until a NodePool or the pod is changed.
const LASTING: [&str; 6] = [
    "incompatible requirements",
    "incompatible volume requirements",
    "did not tolerate",
    "checking host port usage",
    "pod has Dynamic Resource Allocation requirements",
    "node selector term with matchFields",
];

/// Whether a NodePool is far from its limits. Karpenter first drops the instance types that exceed the remaining
/// limit, so near the limit a refusal by size or type may be temporary.
fn has_room(pool: &NodePool, room: &PodRoom) -> bool {
    pool.pool.limits.iter().all(|(resource, limit)| {
        let large_node = match resource {
            "cpu" => Quantity::whole(192),
            "memory" => Quantity::MEBIBYTE * (3 << 19),
            _ => Quantity::whole(8),
        };
        let used = pool.status.resources.of(resource);
        !used.is_positive() || *limit - used >= large_node.max(room.requests.of(resource) * 2)
    })
}

/// Whether one NodePool's reason holds until something is changed.
fn is_lasting(reason: &str, pools: &[Arc<NodePool>], room: &PodRoom) -> bool {
    let named = pools.iter().find(|pool| {
        let name = &pool.name;
        reason.contains(&format!("(NodePool={name})"))
            || reason.contains(&format!("nodepool \"{name}\""))
            || reason.contains(&format!("{NODE_POOL_LABEL} In [{name}]"))
    });
    // "Offering" is not among these, because an offering can be unavailable for a while.
    let is_about_types = [
        "no instance type has enough resources",
        "no instance type met all requirements",
    ]
    .iter()
    .any(|words| reason.starts_with(words));
    let mut concerned = named.map_or(pools, std::slice::from_ref).iter();
    LASTING.iter().any(|words| reason.starts_with(words))
        || named.is_some_and(|pool| !room.pools.contains(&pool.pool.label))
        || (is_about_types && concerned.all(|pool| has_room(pool, room)))
}

pub fn refusal(unhealthy: &UnhealthyPod<'_>, room: &PodRoom) -> Option<PodProblem> {
    let said = &unhealthy.latest("FailedScheduling")?.message;
    let store = unhealthy.context.store::<NodePools>();
    let pools = store.all();
    let mut reasons: Vec<&str> = said
        .trim_start_matches("Failed to schedule pod, ")
        .split("; ")
        .collect();
    // List first the pools that came nearest to taking the pod.
    reasons.sort_by_key(|reason| {
        let is_irrelevant = reason.contains("limits") && is_lasting(reason, &pools, room);
        (
            is_irrelevant,
            LASTING.iter().any(|words| reason.starts_with(words)),
        )
    });
    let passing = reasons
        .iter()
        .find(|reason| !is_lasting(reason, &pools, room));
    // Karpenter's Event leaves out a NodePool that is not ready.
    let awaits_a_pool = pools.iter().any(|pool| {
        let ready = pool.status.conditions.get("Ready");
        room.pools.contains(&pool.pool.label) && ready.is_some_and(|it| it.status != "True")
    });
    let needs_change = passing.is_none()
        && !room.has_node
        && !awaits_a_pool
        && said.len() + 4 < MAX_MESSAGE
        && (store.is_complete() || !reasons.iter().any(|reason| is_by_type(reason)));

    let mut shown: Vec<&str> = reasons
        .iter()
        .map(|reason| reason.split(", requirements=").next().unwrap_or(reason))
        .collect();

    shown.dedup();
    let fix = fix(passing.copied(), shown[0]);
    let message = format!(
        "Karpenter will launch no node for it: {}",
        one_line(&shown.join("; "), 600)
    );
    let outlook = if needs_change {
        OutlookDetail::NeedsOtherChange
    } else {
        OutlookDetail::Quiet
    };
    let problem = PodProblem::new(Cause::Unschedulable, message, fix).with(outlook);
    Some(PodProblem {
        waits_its_turn: !needs_change,
        ..problem
    })
}

fn is_by_type(reason: &str) -> bool {
    reason.starts_with("no instance type")
}

/// `passing` is a reason that may be temporary. `nearest` is the reason of the best-suited NodePool.
fn fix(passing: Option<&str>, nearest: &str) -> &'static str {
    match passing {
        Some(reason) if reason.contains("offering") => {
            "allow more instance types, zones or capacity types, or correct the pod's selector"
        }
        Some(reason) if reason.contains("limits") || is_by_type(reason) => {
            "raise the NodePool's limits, or free some of its capacity"
        }
        _ if nearest.contains("enough resources") => {
            "request less, or let a NodePool launch larger instance types"
        }
        _ if nearest.contains("tolerate") => {
            "tolerate a NodePool's taints, or add a NodePool without them"
        }
        _ => "select what a NodePool offers, or add a NodePool that suits it",
    }
}

/// Karpenter replaces a NodeClaim that gets no machine or no node, so no single claim reaches the join timeout.
/// `first` is when Karpenter first nominated a claim for the pod.
pub fn replaced_claims(unhealthy: &UnhealthyPod<'_>, first: Timestamp) -> Option<PodProblem> {
    let context = unhealthy.context;
    let claims = context.store::<NodeClaims>();
    let names: BTreeSet<&str> = unhealthy
        .events("Nominated")
        .filter_map(|event| event.message.split("nodeclaim/").nth(1))
        .filter_map(|rest| rest.split([',', ' ']).next())
        .collect();
    let gone: Vec<&&str> = names
        .iter()
        .filter(|name| claims.is_complete() && claims.get("", name).is_none())
        .collect();
    let (pool_name, _) = gone.first()?.rsplit_once('-')?;
    let pool = context.store::<NodePools>().get("", pool_name);
    let health = pool
        .as_ref()
        .and_then(|pool| pool.status.conditions.get("NodeRegistrationHealthy"));
    let failure = health.filter(|health| health.status == "False");
    if failure.is_none() && (gone.len() < 2 || names.len() < 3) {
        return None;
    }
    let why =
        failure.map(|health| format!(" ({}: {})", health.reason, one_line(&health.message, 300)));
    let message = format!(
        "its NodeClaims from NodePool \"{pool_name}\" keep being replaced before their node joins{}",
        why.unwrap_or_default()
    );
    let fix = format!(
        "see kubectl describe nodeclaims for a lack of capacity; or {}",
        nodes::FIX
    );
    let launched = claims.filter(|claim| {
        claim.metadata.labels.text(NODE_POOL_LABEL) == Some(pool_name)
            && claim.metadata.creation_timestamp >= first
            && claim.status.conditions.if_true("Launched").is_some()
            && claim.status.conditions.if_true("Initialized").is_none()
    });
    let timeout = context.policy.nodes.join_timeout;
    let is_in_time = !timeout.has_passed(first, context.now);
    let outlook = match launched.first().filter(|_| is_in_time) {
        Some(claim) => {
            OutlookDetail::Awaiting(format!("the node of NodeClaim \"{}\"", claim.metadata.name))
        }
        None => OutlookDetail::Quiet,
    };
    Some(PodProblem::new(Cause::NodeNeverJoined, message, fix).with(outlook))
}
