//! The other workloads of a deploy. Helm reports a signal only when all of them have settled, and a script may wait
//! for them one by one, so a signal's time is counted from then.

use jiff::Timestamp;

use crate::diagnose::current::Revision;
use crate::diagnose::group::PodGroup;
use crate::diagnose::siblings;
use crate::model::Str;
use crate::model::k8s::release::{HELM_RELEASE, Release};
use crate::model::workload::Workload;
use crate::model::workload::status::DEADLINE_EXCEEDED;

/// Whether a deploy tool would still be waiting for this workload.
pub fn is_under_way(workload: &Workload) -> bool {
    let has_timed_out = workload.has_progress_reason(DEADLINE_EXCEEDED);
    let is_by_hand = workload.paused || workload.strategy.r#type == "OnDelete";
    !(workload.is_complete() || has_timed_out || is_by_hand || workload.meta.is_deleting())
}

/// The facts that show which deploy a workload belongs to.
pub struct Rollout {
    uid: Str,
    helm_release: Option<Str>,
    release: Release,
    began: Timestamp,
}

impl Rollout {
    pub fn of(group: &PodGroup, now: Timestamp) -> Option<Self> {
        let meta = &group.workload.as_deref()?.meta;
        Some(Self {
            uid: meta.uid.clone(),
            helm_release: meta.annotations.get(HELM_RELEASE).cloned(),
            release: Release::of(meta),
            began: Revision::of(group).began().unwrap_or(now),
        })
    }

    /// Compares the labels and annotations that name a release or, if neither workload has any, the start times.
    pub fn is_deployed_with(&self, other: &Self) -> bool {
        if self.uid == other.uid {
            false
        } else if self.helm_release.is_some() {
            self.helm_release == other.helm_release
        } else if self.release.is_unnamed() {
            other.release.is_unnamed() && siblings::is_same_deploy(self.began, other.began)
        } else {
            self.release.is(&other.release)
        }
    }
}
