//! Pods that a kubelet will not admit, and the flood of replacements that their controller then makes.

use jiff::Timestamp;

use crate::diagnose::current::Revision;
use crate::diagnose::pod_problem::{Nature, PodProblem};
use crate::diagnose::problem::OutlookDetail;
use crate::model::api::cause::Cause;
use crate::model::k8s::pod::{Detail, Pod};
use crate::model::text::one_line;

/// A kubelet admits or rejects a pod within this many seconds of its creation.
const ADMIT_TIME: i64 = 20;

/// The problem, and whether a replacement pod would be rejected in the same way.
fn problem(pod: &Pod) -> Option<(PodProblem, bool)> {
    let status = &pod.detail.as_deref()?.status;
    let reason = status.reason.as_str();
    let (cause, fix, is_lasting) = match reason {
        "SysctlForbidden" => (
            Cause::StartFailed,
            "remove that sysctl, or add it to the kubelets' allowedUnsafeSysctls",
            true,
        ),
        "AppArmor" => (
            Cause::StartFailed,
            "remove the AppArmor profile, or select nodes that have AppArmor",
            true,
        ),
        _ if reason.starts_with("PodOS") => (
            Cause::StartFailed,
            "select nodes of the pod's operating system",
            true,
        ),
        _ if reason.starts_with("OutOf") => (
            Cause::Unschedulable,
            "request less, or let the scheduler choose the node",
            false,
        ),
        "NodeAffinity" | "NodePorts" | "NodeName" | "TaintToleration" => (
            Cause::Unschedulable,
            "remove nodeName, so that the scheduler chooses a node that suits it",
            false,
        ),
        _ => (
            Cause::StartFailed,
            "check that node's kubelet and device plugins, or select other nodes",
            false,
        ),
    };
    let why = one_line(status.message.trim_start_matches("Pod was rejected: "), 400);
    let message = format!("the kubelet rejects the pod ({reason}): {why}");
    Some((PodProblem::new(cause, message, fix), is_lasting))
}

pub fn of_pod(pod: &Pod) -> Option<PodProblem> {
    let nature = Nature::Passing {
        at: pod.created.time(),
        brief: false,
        steady: true,
    };
    Some(PodProblem {
        nature,
        ..problem(pod)?.0
    })
}

pub fn is_admitted(pod: &Pod) -> bool {
    let has_containers = |detail: &Detail| detail.status.containers().next().is_some();
    !pod.is_rejected() && pod.detail.as_deref().is_none_or(has_containers)
}

/// The problem and the number of missing pods, if every replacement pod is rejected too.
pub fn of_rejected_pods(revision: &Revision<'_>, now: Timestamp) -> Option<(PodProblem, i64)> {
    let rejected = || revision.pods.iter().filter(|pod| pod.is_rejected());
    let newest = rejected().max_by_key(|pod| pod.created.time())?;
    let (mut problem, is_lasting) = problem(newest)?;
    let (admitted, pending): (Vec<&&_>, Vec<_>) = revision
        .pods
        .iter()
        .filter(|pod| pod.is_active())
        .partition(|pod| is_admitted(pod));
    let missing = revision.desired - admitted.len() as i64;
    let has_moved_on = pending.iter().any(|pod| {
        now.as_second() - pod.created.time().as_second() > ADMIT_TIME && pod.node.is_empty()
    }) || admitted
        .iter()
        .any(|pod| pod.created.time() > newest.created.time());
    if missing <= 0
        || has_moved_on
        || revision.creator.is_none()
        || !(is_lasting || rejected().count() >= 3)
    {
        return None;
    }
    problem.message += "; each pod that replaces it is rejected too";
    problem.fix += &format!(
        "; then kubectl delete pods -n {} --field-selector status.phase=Failed",
        newest.namespace
    );
    // Another node may admit the next one.
    let needs_change = is_lasting && admitted.is_empty();
    let outlook = if needs_change {
        OutlookDetail::NeedsOtherChange
    } else {
        OutlookDetail::Quiet
    };
    Some((problem.with(outlook), missing))
}
