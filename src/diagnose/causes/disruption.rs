//! `Disrupted`: something outside the pod stopped it, such as an eviction or a preemption.

use super::unhealthy_pod::UnhealthyPod;
use crate::diagnose::pod_problem::{Nature, PodProblem};
use crate::model::api::cause::Cause;
use crate::model::k8s::event::Event;
use crate::model::k8s::pod::Phase;
use crate::model::text::one_line;

pub fn is_disrupted(unhealthy: &UnhealthyPod<'_>) -> bool {
    let UnhealthyPod { pod, status, .. } = unhealthy;
    let condition = status.conditions.if_true("DisruptionTarget");
    pod.phase == Phase::Failed && (!status.reason.is_empty() || condition.is_some())
}

/// How the pod was stopped, and the fix.
fn outcome(
    unhealthy: &UnhealthyPod<'_>,
    autoscaler: Option<&Event>,
) -> Option<(String, &'static str)> {
    const ON_DEMAND: &str = "run it on nodes that are not reclaimed, or make it safe to retry";
    let UnhealthyPod { pod, status, .. } = unhealthy;
    let condition = status.conditions.if_true("DisruptionTarget");
    let (reason, message) = condition.map_or((&status.reason, &status.message), |own| {
        (&own.reason, &own.message)
    });
    let said = |text: &str| one_line(text.trim_end_matches(['.', ' ']), 300);
    let drained = "was evicted through the Eviction API, as by a drain";
    Some(match (reason.as_str(), autoscaler) {
        ("PreemptionByScheduler", _) => (
            "was preempted by the scheduler for a pod of higher priority".into(),
            "give it a higher PriorityClass",
        ),
        ("DeletionByTaintManager", _) => (
            "was deleted for a NoExecute taint on its node, as when a node stops answering".into(),
            ON_DEMAND,
        ),
        ("DeletionByPodGC" | "NodeLost", _) => (
            "was lost with its node, as when a spot machine is reclaimed".into(),
            ON_DEMAND,
        ),
        (
            "TerminationByKubelet"
            | "Evicted"
            | "Shutdown"
            | "NodeShutdown"
            | "Terminated"
            | "Preempting",
            _,
        ) => (
            format!("was stopped by its kubelet: {}", said(message)),
            "request what it really uses, or make it safe to retry",
        ),
        ("DeadlineExceeded", _) => (
            "ran past its activeDeadlineSeconds".into(),
            "raise the deadline",
        ),
        ("EvictionByEvictionAPI" | "", Some(event)) => (
            format!("was evicted by an autoscaler: {}", said(&event.message)),
            ON_DEMAND,
        ),
        ("EvictionByEvictionAPI", None) if pod.is_protected() => (
            drained.into(),
            "set protect.blockDrain, so that drains wait for it",
        ),
        ("EvictionByEvictionAPI", None) => (
            drained.into(),
            "make it exit on SIGTERM, or raise terminationGracePeriodSeconds",
        ),
        ("", None) => return None,
        (reason, _) => (format!("was stopped with the reason {reason}"), ON_DEMAND),
    })
}

pub fn find(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    let UnhealthyPod { pod, status, .. } = unhealthy;
    let condition = status.conditions.if_true("DisruptionTarget");
    let autoscaler = ["Evicted", "Disrupted", "ScaleDown"]
        .iter()
        .find_map(|reason| unhealthy.latest(reason));
    let (how, fix) = outcome(unhealthy, autoscaler)?;
    let killed = status
        .container_statuses
        .iter()
        .filter_map(|c| c.state.terminated.as_deref())
        .find(|end| end.exit_code == 137);
    // It is routine to move a server that shuts down cleanly, so that is not reported.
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
    let problem = PodProblem::new(
        Cause::Disrupted,
        format!("pod {} on {} {how}{exit}", pod.name, pod.node),
        fix,
    );
    Some(PodProblem {
        nature: Nature::Passing {
            at,
            brief: false,
            steady: true,
        },
        ..problem
    })
}
