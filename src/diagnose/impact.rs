//! Works out a problem's impact by counting pods.

use jiff::Timestamp;

use super::current::Revision;
use super::pod_problem::{Nature, PodProblem};
use crate::model::api::cause::{Cause, Impact};
use crate::model::k8s::pod::{Phase, Pod, Second};

/// How many pods of the current revision are in each state.
#[derive(Default)]
pub struct PodCounts {
    pub working: i64,
    pub starting: i64,
    /// Pods that have failed once and have not run for long since.
    pub restarted: i64,
    pub broken: i64,
    pub being_resolved: i64,
}

impl PodCounts {
    pub fn add(&mut self, pod: &Pod, problem: Option<&PodProblem>) {
        let is_working = pod.ready
            || (pod.runs_to_completion && pod.phase == Phase::Running && problem.is_none());
        let count = match problem.map(|problem| problem.nature) {
            Some(Nature::Broken) => &mut self.broken,
            Some(Nature::BeingResolved) => &mut self.being_resolved,
            Some(Nature::Passing { steady: false, .. }) => &mut self.restarted,
            _ if is_working => &mut self.working,
            _ => &mut self.starting,
        };
        *count += i64::from(pod.is_active());
    }

    /// A Job's retry counts as working only after it has run for longer than the pod that it replaces.
    pub fn discount_retries(
        &mut self,
        revision: &Revision<'_>,
        problems: &[PodProblem],
        now: Timestamp,
    ) {
        let pods_in = |phase: Phase| revision.pods.iter().filter(move |pod| pod.phase == phase);
        let ends = pods_in(Phase::Failed)
            .filter_map(|pod| pod.detail.as_ref())
            .flat_map(|detail| detail.status.containers())
            .filter_map(|container| container.last_end());
        let Some(last) = ends
            .filter(|end| end.exit_code != 0)
            .max_by_key(|end| end.finished_at)
        else {
            return;
        };
        let has_crashed = problems
            .iter()
            .any(|problem| problem.cause != Cause::Disrupted);
        let has_succeeded_since =
            pods_in(Phase::Succeeded).any(|pod| pod.started.map(Second::time) >= last.finished_at);
        if has_crashed && !has_succeeded_since && last.was_brief() {
            let starts = pods_in(Phase::Running).filter_map(|pod| pod.started);
            let proven = starts.filter(|since| last.is_outlasted(since.time(), now));
            self.working = self.working.min(proven.count() as i64);
            (self.restarted, self.starting) = (revision.desired - self.working, 0);
        }
    }

    pub fn impact(
        &self,
        revision: &Revision<'_>,
        problems: &[PodProblem],
        has_never_served: bool,
    ) -> Option<Impact> {
        let fails_to_start = || {
            problems
                .iter()
                .any(|problem| matches!(problem.nature, Nature::Passing { brief: true, .. }))
        };
        let none_can_work = self.working + self.starting + self.being_resolved == 0;
        let has_failed = revision.failure.is_some() || revision.pod_has_failed;
        let is_short = none_can_work || revision.desired - self.broken < revision.minimum;
        if has_failed || (self.broken > 0 && is_short) {
            Some(Impact::Blocked)
        } else if self.broken > 0 && self.working > 0 {
            Some(Impact::Degraded)
        } else if self.being_resolved > 0 {
            Some(Impact::Waiting)
        } else if self.broken > 0 {
            // Whether it is Blocked or Degraded depends on the pods that are still starting.
            None
        } else if none_can_work && self.restarted > 0 && (has_never_served || fails_to_start()) {
            Some(Impact::Blocked)
        } else if problems.is_empty() {
            None
        } else if has_never_served {
            Some(Impact::Waiting)
        } else {
            Some(Impact::Intermittent)
        }
    }
}
