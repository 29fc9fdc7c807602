//! Anyone who makes a pod can write the marks of protection on it. So a mark is only a claim, which
//! Plimsoll honours for `maxDuration` and no longer.

use jiff::Timestamp;

use crate::model::k8s::pod::Pod;
use crate::model::map::Labels;
use crate::policy::Protection;

/// Whether a pod's author has asked autoscalers to leave it be.
pub fn asks_to_stay(annotations: &Labels) -> bool {
    annotations.is_true("karpenter.sh/do-not-disrupt")
        || annotations.text("cluster-autoscaler.kubernetes.io/safe-to-evict") == Some("false")
}

/// `asked` is when the pod's node was asked to empty, if it has been. A pod that came after that, as
/// one that names its node can, gets no time of its own.
pub fn has_lapsed(
    pod: &Pod,
    protection: &Protection,
    asked: Option<Timestamp>,
    now: Timestamp,
) -> bool {
    let started = pod.started.unwrap_or(pod.created).time();
    let since = asked.map_or(started, |asked| asked.min(started));
    protection
        .max_duration
        .is_some_and(|most| most.has_passed(since, now))
}
