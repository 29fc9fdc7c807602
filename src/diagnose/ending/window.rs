//! For how long a revision's signals are set. A signal is meant for the tool that is waiting, and would
//! also fail the rerun that brings the fix. So it lasts a short time, and a revision gets it once.
//!
//! ```text
//!                           due        the deploy's other workloads have settled
//! Stalled, under Helm       |==========================|== stallFor ==|
//! any other signal          |== stallFor ==|           |== stallFor ==|
//! ```
//! While the other workloads roll out, the expiry time is moved forward in small steps.
//! So a watcher that dies never leaves a signal that is valid for longer than `stallFor`.

use jiff::Timestamp;

use crate::model::api::diagnosis::EndedRevision;
use crate::model::duration::Duration;
use crate::model::k8s::release::HELM_RELEASE;
use crate::model::workload::Workload;
use crate::policy::{Diagnose, Signal};

#[derive(Clone, Debug, PartialEq)]
pub struct SignalPeriod {
    pub stall: EndedRevision,
    /// The moment from which `stallFor` is counted.
    counted_from: Timestamp,
    /// The deploy's other workloads have been rolling out ever since the signals were first set.
    pub is_held_open: bool,
}

impl SignalPeriod {
    pub fn open(workload: &Workload, now: Timestamp) -> Self {
        Self {
            stall: EndedRevision::new(workload, now),
            counted_from: now,
            is_held_open: true,
        }
    }

    /// A period that an earlier leader opened. It continues only if its signals are still set.
    pub fn recalled(stall: EndedRevision, is_set: bool) -> Self {
        Self {
            counted_from: stall.at,
            is_held_open: is_set,
            stall,
        }
    }

    /// Extends the period while other workloads roll out. Call it only while ending is due.
    pub fn advance(
        &mut self,
        workload: &Workload,
        terms: &Diagnose,
        has_other_rollouts: bool,
        now: Timestamp,
    ) {
        if !self.is_held_open {
            return;
        }
        let has_run_out = workload.progress_deadline().has_passed(self.stall.at, now);
        self.is_held_open = has_other_rollouts && !has_run_out;
        let step = Duration::seconds((terms.stall_for.as_secs() / 3).max(1));
        if !self.is_held_open || step.has_passed(self.counted_from, now) {
            self.counted_from = now;
        }
    }

    pub fn expires(&self, terms: &Diagnose) -> Timestamp {
        terms.stall_for.after(self.counted_from)
    }

    /// Whether this revision will never get a signal again.
    pub fn is_over(&self, terms: &Diagnose, now: Timestamp) -> bool {
        !self.is_held_open && self.expires(terms) <= now
    }

    /// The signals that should be set now. Helm does not return while it waits for another workload, so under Helm
    /// `Stalled` can stay. Other tools have already returned, and may be run again.
    pub fn signals(&self, workload: &Workload, terms: &Diagnose, now: Timestamp) -> Vec<Signal> {
        let is_between = self.is_held_open && terms.stall_for.has_passed(self.stall.at, now);
        let is_helms = workload.meta.annotations.has(HELM_RELEASE);
        let is_set = |signal: &Signal| !is_between || (is_helms && *signal == Signal::Stalled);
        let all = terms.signals.iter().copied();
        all.filter(|signal| now < self.expires(terms) && is_set(signal))
            .collect()
    }
}
