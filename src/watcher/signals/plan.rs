//! Decides which status conditions to write, from the deploys that are due to be ended and the signals that are set.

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

/// The most signal periods that one pass opens. A period starts when it is planned, so its write must not queue.
const MOST_NEW: usize = 25;

/// The period of each workload's current revision, by the workload's uid.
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

    fn removal(workload: &Arc<Workload>) -> Option<Self> {
        let patch =
            conditions::removal(&workload.meta.resource_version, &workload.status.conditions);
        Self::new("unstall", workload, patch)
    }
}

/// A deploy whose patience has run out.
pub struct DueDeploy<'a> {
    pub workload: Arc<Workload>,
    pub problem: &'a Problem,
    pub assessed_at: Timestamp,
    pub policy: Cow<'a, Diagnose>,
    pub is_warn_mode: bool,
}

impl DueDeploy<'_> {
    /// Whether the workload should have a signal. None is set while a pod makes another attempt, but one that was just
    /// set stays, so that a tool which polls cannot miss it.
    pub fn is_live(&self, periods: &SignalPeriods, now: Timestamp) -> bool {
        let is_due = self.problem.decision.is_due;
        let Some(period) = periods.get(&self.workload.meta.uid) else {
            return is_due;
        };
        let is_new = !self.policy.stall_for.has_passed(period.stall.at, now);
        (is_due || is_new) && !period.is_over(&self.policy, now)
    }

    fn fail_job(&self, now: Timestamp) -> Option<SignalWrite> {
        let job = &self.workload;
        let has_ended = job.status.job_will_complete() || job.status.job_failure().is_some();
        let patch = conditions::failing_job(job, self.problem, now);
        SignalWrite::new("fail-job", job, patch.filter(|_| !has_ended))
    }
}

/// Plans the writes for the `due` deploys that are live, and for the `signalled` workloads, which may have a signal.
/// `has_other_rollouts` tells whether other workloads of the same deploy are still rolling out.
///
/// | workload | write |
/// |---|---|
/// | due | set the signals that its period calls for |
/// | a Job that is due | fail it |
/// | any other that has a signal | remove the signal |
pub fn plan(
    due: &[DueDeploy<'_>],
    mut signalled: Vec<Arc<Workload>>,
    periods: &mut SignalPeriods,
    has_other_rollouts: &mut dyn FnMut(&Workload) -> bool,
    now: Timestamp,
) -> Vec<SignalWrite> {
    let (mut writes, most_periods) = (Vec::new(), periods.len() + MOST_NEW);
    for each in due {
        let (workload, problem, policy) = (&each.workload, each.problem, &each.policy);
        if workload.kind == Kind::Job {
            writes.extend(each.fail_job(now));
            continue;
        }
        if periods.len() >= most_periods && !periods.contains_key(&workload.meta.uid) {
            continue;
        }
        let period = periods.entry(workload.meta.uid.clone());
        let period = period.or_insert_with(|| SignalPeriod::open(workload, now));
        let stays_open = period.is_held_open && has_other_rollouts(workload);
        period.advance(workload, policy, stays_open, now);
        let signals = Signals {
            kinds: &period.signals(workload, policy, now),
            problem,
            since: period.stall.at,
            expires: period.expires(policy),
        };
        if !signals.kinds.is_empty() {
            signalled.retain(|other| other.meta.uid != workload.meta.uid);
            let action = if workload.status.conditions.has_signal() {
                "renew-stall"
            } else {
                "stall"
            };
            let patch = conditions::setting(workload, &signals);
            writes.extend(SignalWrite::new(action, workload, patch));
        }
    }
    let removals = signalled.iter().filter_map(SignalWrite::removal);
    removals.chain(writes).collect()
}

/// Call this for a write that was planned at `now` and not made. A revision gets only one period, so the period must
/// not begin before its signal is set. A workload whose status keeps changing can refuse many writes in a row.
pub fn withdraw(uid: &str, periods: &mut SignalPeriods, now: Timestamp) {
    if periods.get(uid).is_some_and(|it| it.stall.at == now) {
        periods.remove(uid);
    }
}
