//! What an autoscaler has said or done about a pod that has no node.

use super::karpenter;
use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::diagnose::nodes;
use crate::diagnose::pod_problem::PodProblem;
use crate::diagnose::problem::OutlookDetail;
use crate::fit::room::PodRoom;
use crate::model::api::cause::Cause;
use crate::model::k8s::event::Event;
use crate::model::text::{contains_any, one_line};

pub fn last_refusal<'a>(unhealthy: &'a UnhealthyPod<'_>) -> Option<&'a Event> {
    let refusals = unhealthy
        .events("NotTriggerScaleUp")
        .chain(unhealthy.events("FailedScheduling"));
    refusals.max_by_key(|event| event.last)
}

/// The node that an autoscaler has announced for the pod, or a suitable node that has just joined.
pub fn awaited_node(unhealthy: &UnhealthyPod<'_>, room: &PodRoom) -> Option<PodProblem> {
    let joined = room.suitable_newcomer.as_ref().map(|name| {
        let message = format!("node {name} has just joined, and cannot take the pod yet");
        PodProblem::being_resolved(
            Cause::Unschedulable,
            message,
            format!("node {name} being set up"),
        )
    });
    match announced(unhealthy) {
        Some(problem) if problem.outlook.awaiting().is_some() => Some(problem),
        other => joined.or(other),
    }
}

fn announced(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    let UnhealthyPod { pod, context, .. } = unhealthy;
    let announcements = || {
        unhealthy
            .events("TriggeredScaleUp")
            .chain(unhealthy.events("Nominated"))
    };
    let first = announcements().map(|event| event.first).min()?;
    let latest = announcements().max_by_key(|event| event.last)?;
    let never_joined =
        |message: String| Some(PodProblem::new(Cause::NodeNeverJoined, message, nodes::FIX));

    let absent = || context.nodes.absent.iter();
    let named = absent().find(|node| {
        announcements().any(|event| event.message.contains(node.reference.name.as_str()))
    });
    let since_the_pod = absent().filter(|node| node.created >= pod.created.time());
    if let Some(node) = named.or(since_the_pod.min_by_key(|node| node.created)) {
        return never_joined(format!(
            "it waits for a node that never came up: {}",
            node.message
        ));
    }
    // A refusal that is newer than the announcement means that the node has joined and no other will.
    if last_refusal(unhealthy).is_some_and(|refusal| refusal.last > latest.last) {
        return None;
    }
    let said = one_line(&latest.message, 300);
    let timeout = context.policy.nodes.join_timeout;
    if let Some(problem) = karpenter::replaced_claims(unhealthy, first) {
        Some(problem)
    } else if timeout.has_passed(first, context.now) {
        never_joined(format!(
            "the node announced for it has not joined in {timeout} ({said})"
        ))
    } else {
        let message = format!("a node is being launched for it ({said})");
        Some(PodProblem::being_resolved(
            Cause::Unschedulable,
            message,
            "the node that is being launched",
        ))
    }
}

/// cluster-autoscaler's refusal to add a node.
pub fn refusal(unhealthy: &UnhealthyPod<'_>, room: &PodRoom) -> Option<PodProblem> {
    let said = &unhealthy.latest("NotTriggerScaleUp")?.message;
    let (_, reasons) = said.split_once(": ")?;
    // The Event counts node groups by reason: "2 Insufficient cpu, 1 max node group size reached".
    let lasting = [
        "Insufficient",
        "didn't match Pod's node affinity",
        "untolerated taint",
    ];
    let is_lasting = |reason: &str| contains_any(reason, &lasting);
    let (fix, outlook) = if !room.has_node && reasons.split(", ").all(is_lasting) {
        (
            "change the pod to fit one of the node groups, or add a group that suits it",
            OutlookDetail::NeedsOtherChange,
        )
    } else {
        (
            "raise the node group's maximum, or see why it cannot grow",
            OutlookDetail::Quiet,
        )
    };
    let message = format!(
        "cluster-autoscaler will add no node for it: {}",
        one_line(reasons, 400)
    );
    let problem = PodProblem::new(Cause::Unschedulable, message, fix).with(outlook);
    Some(PodProblem {
        waits_its_turn: room.has_node,
        ..problem
    })
}
