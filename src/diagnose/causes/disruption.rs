//! `Disrupted`: the pod was ended from outside, and by what.

use super::unhealthy_pod::UnhealthyPod;
use crate::diagnose::fault::{Fault, Nature};
use crate::model::cause::Cause;
use crate::model::pod::Phase;
use crate::model::text::one_line;

/// Whether something other than its own containers has ended the pod, or is ending it.
pub fn is_marked(unhealthy: &UnhealthyPod<'_>) -> bool {
    unhealthy.pod.phase == Phase::Failed
        && (!unhealthy.status.reason.is_empty()
            || unhealthy
                .status
                .conditions
                .if_true("DisruptionTarget")
                .is_some())
}

pub fn find(unhealthy: &UnhealthyPod<'_>) -> Option<Fault> {
    let UnhealthyPod { pod, status, .. } = unhealthy;
    let condition = status.conditions.if_true("DisruptionTarget");
    let autoscaler = unhealthy
        .latest("Evicted")
        .or(unhealthy.latest("Disrupted"));
    let said = |text: &str| one_line(text.trim_end_matches(['.', ' ']), 300);
    let on_demand = "run it on nodes that are not reclaimed, or make it safe to retry";
    let (cause, how, fix) = match (
        condition.map_or(status.reason.as_str(), |condition| &condition.reason),
        autoscaler,
    ) {
        ("PreemptionByScheduler", _) => (
            Cause::Disrupted,
            "was preempted by the scheduler for a pod of higher priority".into(),
            "give it a higher PriorityClass",
        ),
        ("DeletionByTaintManager", _) => (
            Cause::Disrupted,
            "was deleted for a NoExecute taint on its node, as when a node stops answering".into(),
            on_demand,
        ),
        ("DeletionByPodGC" | "NodeLost", _) => (
            Cause::Disrupted,
            "was lost with its node, as when a spot machine is reclaimed".into(),
            on_demand,
        ),
        ("TerminationByKubelet" | "Evicted" | "Shutdown" | "Terminated" | "Preempting", _) => {
            let why = said(condition.map_or(&status.message, |condition| &condition.message));
            (
                Cause::Disrupted,
                format!("was ended by its kubelet: {why}"),
                "request what it really uses, or make it safe to retry",
            )
        }
        ("DeadlineExceeded", _) => (
            Cause::Disrupted,
            "ran past its activeDeadlineSeconds".into(),
            "raise the deadline",
        ),
        ("EvictionByEvictionAPI" | "", Some(event)) => (
            Cause::Disrupted,
            format!("was evicted by an autoscaler: {}", said(&event.message)),
            on_demand,
        ),
        ("EvictionByEvictionAPI", None) => {
            let fix = if pod.is_protected() {
                "set protect.blockDrain, so that drains wait for it"
            } else {
                "make it end on SIGTERM, or give it longer to"
            };
            (
                Cause::Disrupted,
                "was evicted through the Eviction API, as by a drain".into(),
                fix,
            )
        }
        ("", None) => return None,
        (reason, _) if condition.is_some() => (
            Cause::Disrupted,
            format!("was ended for {reason}"),
            on_demand,
        ),
        (reason, _) => (
            Cause::Unschedulable,
            format!(
                "was turned away by its node ({reason}): {}",
                said(&status.message)
            ),
            "request less, or let the scheduler choose the node",
        ),
    };
    let killed = status
        .container_statuses
        .iter()
        .filter_map(|c| c.state.terminated.as_deref())
        .find(|end| end.exit_code == 137);
    // Moving a server that then ends in good order is routine, and no news.
    if !pod.is_protected()
        && !pod.runs_to_completion
        && killed.is_none()
        && status.reason.is_empty()
    {
        return None;
    }
    let exit = if killed.is_some() {
        "; its exit code 137 comes from that, not from its memory limit"
    } else {
        ""
    };
    let ended = status
        .containers()
        .filter_map(|container| container.last_end()?.finished_at)
        .max();
    let at = condition
        .and_then(|c| c.last_transition_time)
        .or(autoscaler.map(|event| event.last))
        .or(ended)
        .unwrap_or(pod.created.time());
    let fault = Fault::new(
        cause,
        format!("pod {} on {} {how}{exit}", pod.name, pod.node),
        fix,
    );
    Some(Fault {
        nature: Nature::Passing {
            at,
            brief: false,
            steady: true,
        },
        ..fault
    })
}
