//! For how long a revision's signals stand. A signal is for whoever is waiting now, and one that
//! stays fails the rerun that brings the fix. So it is short, and is given once.
//!
//! ```text
//!                           due        the deploy's other workloads have settled
//! Stalled, under Helm       |==========================|== stallFor ==|
//! any other signal          |== stallFor ==|           |== stallFor ==|
//! ```
//! While the others are under way, the time at which the signals lapse is moved on in small steps.
//! A watcher that dies therefore never leaves one that is valid for longer than `stallFor`.

use jiff::Timestamp;

use crate::model::api::diagnosis::Stall;
use crate::model::duration::Duration;
use crate::model::k8s::release::HELM_RELEASE;
use crate::model::workload::Workload;
use crate::policy::{Diagnose, Signal};

#[derive(Clone, Debug, PartialEq)]
pub struct SignalPeriod {
    pub stall: Stall,
    /// The moment from which `stallFor` is counted.
    counted_from: Timestamp,
    /// The deploy's other workloads have been under way ever since the signals were first given.
    pub is_held_open: bool,
}

impl SignalPeriod {
    pub fn open(workload: &Workload, now: Timestamp) -> Self {
        Self {
            stall: Stall::new(workload, now),
            counted_from: now,
            is_held_open: true,
        }
    }

    /// One that an earlier leader opened. It is taken up only if its signals still stand.
    pub fn recalled(stall: Stall, is_standing: bool) -> Self {
        Self {
            counted_from: stall.at,
            is_held_open: is_standing,
            stall,
        }
    }

    /// Moves it on, for a workload whose deploy is due to be ended now.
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

    pub fn lapses(&self, terms: &Diagnose) -> Timestamp {
        terms.stall_for.after(self.counted_from)
    }

    /// Whether no signal will stand again for this revision.
    pub fn is_over(&self, terms: &Diagnose, now: Timestamp) -> bool {
        !self.is_held_open && self.lapses(terms) <= now
    }

    /// The signals that are to stand now. Helm does not return while it waits for another workload, so
    /// there `Stalled` can stay. Other tools have returned, and may be run again.
    pub fn signals(&self, workload: &Workload, terms: &Diagnose, now: Timestamp) -> Vec<Signal> {
        let is_between = self.is_held_open && terms.stall_for.has_passed(self.stall.at, now);
        let is_helms = workload.meta.annotations.has(HELM_RELEASE);
        let stands = |signal: &Signal| !is_between || (is_helms && *signal == Signal::Stalled);
        let all = terms.signals.iter().copied();
        all.filter(|signal| now < self.lapses(terms) && stands(signal))
            .collect()
    }
}
