//! Which conditions to write, from the deploys that are due to be ended and the signals that stand.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::diagnose::Problem;
use crate::diagnose::ending::SignalPeriod;
use crate::diagnose::ending::conditions::{self, Signals};
use crate::model::Str;
use crate::model::workload::{Kind, Workload};
use crate::policy::Diagnose;

/// In one round. A signal's time runs from when it is planned, so no more are planned than can be written.
const MOST_NEW: usize = 25;

/// By the workload's uid, for the revision that it has now.
pub type SignalPeriods = HashMap<Str, SignalPeriod>;

pub struct SignalWrite {
    pub action: &'static str,
    pub workload: Arc<Workload>,
    pub patch: Value,
}

impl SignalWrite {
    fn new(action: &'static str, workload: &Arc<Workload>, patch: Option<Value>) -> Option<Self> {
        Some(Self {
            action,
            workload: workload.clone(),
            patch: patch?,
        })
    }

    /// `None` if it carries no signal.
    pub fn removal(workload: &Arc<Workload>) -> Option<Self> {
        Self::new("unstall", workload, conditions::removal(workload))
    }
}

/// A workload whose time has run out.
pub struct Due<'a> {
    pub workload: Arc<Workload>,
    pub problem: &'a Problem,
    pub terms: Cow<'a, Diagnose>,
    /// It is only recorded.
    pub is_trial: bool,
}

impl Due<'_> {
    /// Whether there is something to write for it. While its next attempt is under way no signal is
    /// given, but one that has just been given stays, so that a tool which polls cannot miss it.
    pub fn is_live(&self, windows: &SignalPeriods, now: Timestamp) -> bool {
        let is_due = self.problem.decision.is_due;
        windows
            .get(&self.workload.meta.uid)
            .map_or(is_due, |window| {
                let is_new = !self.terms.stall_for.has_passed(window.stall.at, now);
                (is_due || is_new) && !window.is_over(&self.terms, now)
            })
    }

    fn fail_job(&self, now: Timestamp) -> Option<SignalWrite> {
        let job = &self.workload;
        let has_ended = job.status.job_will_complete() || job.status.job_failure().is_some();
        let patch = conditions::failing_job(job, self.problem, now);
        SignalWrite::new("fail-job", job, patch.filter(|_| !has_ended))
    }
}

/// `due` are those that are live, and `marked` the workloads that may carry a signal. `has_company`
/// tells whether other workloads of the same deploy are still under way.
///
/// | workload | write |
/// |---|---|
/// | due | the signals that its window has now |
/// | a Job that is due | fail it |
/// | any other that carries a signal | unstall |
pub fn plan(
    due: &[Due<'_>],
    mut marked: Vec<Arc<Workload>>,
    windows: &mut SignalPeriods,
    has_other_rollouts: &mut dyn FnMut(&Workload) -> bool,
    now: Timestamp,
) -> Vec<SignalWrite> {
    let (mut writes, most_windows) = (Vec::new(), windows.len() + MOST_NEW);
    for each in due {
        let Due {
            workload,
            problem,
            terms,
            ..
        } = each;
        if workload.kind == Kind::Job {
            writes.extend(each.fail_job(now));
            continue;
        }
        if windows.len() >= most_windows && !windows.contains_key(&workload.meta.uid) {
            continue;
        }
        let window = windows.entry(workload.meta.uid.clone());
        let window = window.or_insert_with(|| SignalPeriod::open(workload, now));
        window.advance(
            workload,
            terms,
            window.is_held_open && has_other_rollouts(workload),
            now,
        );
        let signals = Signals {
            kinds: &window.signals(workload, terms, now),
            problem,
            since: window.stall.at,
            lapses: window.lapses(terms),
        };
        if !signals.kinds.is_empty() {
            marked.retain(|other| other.meta.uid != workload.meta.uid);
            let action = if workload.status.conditions.are_marked() {
                "renew-stall"
            } else {
                "stall"
            };
            writes.extend(SignalWrite::new(
                action,
                workload,
                conditions::setting(workload, &signals),
            ));
        }
    }
    marked
        .iter()
        .filter_map(SignalWrite::removal)
        .chain(writes)
        .collect()
}
