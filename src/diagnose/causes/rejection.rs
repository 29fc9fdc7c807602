//! Pods that a kubelet will not admit, and the flood of replacements that their controller then makes.

use jiff::Timestamp;

use crate::diagnose::current::Revision;
use crate::diagnose::fault::{Fault, Nature};
use crate::diagnose::trouble::Prospect;
use crate::model::cause::Cause;
use crate::model::pod::{Detail, Pod};
use crate::model::text::one_line;

/// A kubelet admits or rejects a pod within this many seconds of its making.
const ADMITTING: i64 = 20;

/// Also tells whether a new pod would be rejected alike.
fn fault(pod: &Pod) -> Option<(Fault, bool)> {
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
            "see that node's kubelet and device plugins, or select other nodes",
            false,
        ),
    };
    let why = one_line(status.message.trim_start_matches("Pod was rejected: "), 400);
    let message = format!("the kubelet rejects the pod ({reason}): {why}");
    Some((Fault::new(cause, message, fix), is_lasting))
}

pub fn of_pod(pod: &Pod) -> Option<Fault> {
    let nature = Nature::Passing {
        at: pod.created.time(),
        brief: false,
        steady: true,
    };
    Some(Fault {
        nature,
        ..fault(pod)?.0
    })
}

pub fn is_admitted(pod: &Pod) -> bool {
    let has_containers = |detail: &Detail| detail.status.containers().next().is_some();
    !pod.is_rejected() && pod.detail.as_deref().is_none_or(has_containers)
}

/// Why the wanted pods are missing, and how many, if each one that is made is rejected in turn.
pub fn of_rejected_pods(revision: &Revision<'_>, now: Timestamp) -> Option<(Fault, i64)> {
    let rejected = || revision.pods.iter().filter(|pod| pod.is_rejected());
    let newest = rejected().max_by_key(|pod| pod.created.time())?;
    let (mut fault, is_lasting) = fault(newest)?;
    let (admitted, pending): (Vec<&&_>, Vec<_>) = revision
        .pods
        .iter()
        .filter(|pod| pod.is_active())
        .partition(|pod| is_admitted(pod));
    let missing = revision.desired - admitted.len() as i64;
    let has_moved_on = pending.iter().any(|pod| {
        now.as_second() - pod.created.time().as_second() > ADMITTING && pod.node.is_empty()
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
    fault.message += "; each pod that replaces it is rejected too";
    fault.fix += &format!(
        "; then kubectl delete pods -n {} --field-selector status.phase=Failed",
        newest.namespace
    );
    // Another node may admit the next one.
    let is_hopeless = is_lasting && admitted.is_empty();
    let prospect = if is_hopeless {
        Prospect::NeedsOtherChange
    } else {
        Prospect::Quiet
    };
    Some((fault.with(prospect), missing))
}
