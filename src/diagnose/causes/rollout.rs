//! A rollout that blocks itself: the new pod needs what an old one holds.

use super::unhealthy_pod::UnhealthyPod;
use crate::diagnose::pod_problem::PodProblem;
use crate::model::api::cause::Cause;
use crate::model::workload::Kind;

/// The fix that makes a rollout remove an old pod first.
pub fn strategy_fix(kind: Kind) -> &'static str {
    match kind {
        Kind::DaemonSet => "set updateStrategy.rollingUpdate to maxSurge: 0 and maxUnavailable: 1",
        _ => {
            "set strategy.rollingUpdate to maxSurge: 0 and maxUnavailable: 1 or more, or strategy.type to Recreate"
        }
    }
}

pub fn blocked_by_old_pod(cause: Cause, kind: Kind, needed: &str) -> PodProblem {
    let message =
        format!("the new pod needs {needed}, which an old pod holds until a new one is ready");
    PodProblem::new(cause, message, strategy_fix(kind))
}

/// The problem, if the scheduler's `reason` shows that an old pod holds what this pod needs.
pub fn held_by_old_pod(unhealthy: &UnhealthyPod<'_>, reason: &str) -> Option<PodProblem> {
    let UnhealthyPod {
        spec,
        revision,
        pod,
        group,
        ..
    } = unhealthy;
    let old_pods = || {
        revision
            .old_pods
            .iter()
            .filter(|old| revision.keeps_old_pods && old.is_active())
    };
    let ports = || spec.all_containers().flat_map(|container| &container.ports);
    let port = old_pods()
        .map(|old| i32::from(old.host_port))
        .find(|held| *held > 0 && ports().any(|port| port.host_port == *held));
    let mut terms = spec.required_anti_affinity().iter();
    let term = terms.find(|term| old_pods().any(|old| term.selects(&old.labels, &pod.namespace)));
    let (cause, needed) = match (port, term) {
        (Some(port), _) if reason.contains("free ports") => {
            (Cause::Unschedulable, format!("host port {port}"))
        }
        (_, Some(term)) if reason.contains("anti-affinity") => (
            Cause::Unschedulable,
            format!(
                "the only place that its anti-affinity allows in each {}",
                term.topology_key
            ),
        ),
        _ if reason.contains("ReadWriteOncePod") && revision.keeps_old_pods => {
            (Cause::VolumeUnavailable, "a ReadWriteOncePod claim".into())
        }
        _ => return None,
    };
    Some(blocked_by_old_pod(cause, group.kind(), &needed))
}
