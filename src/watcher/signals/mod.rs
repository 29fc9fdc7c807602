//! Ends deploys. When a workload is due to be ended, this reconciler sets a signal on it: a status condition, `Stalled`
//! or `ProgressDeadlineExceeded`, that makes the waiting deploy tool fail. It removes the signal on expiry, or as soon
//! as the caches are stale. Unbound `claims` get their workload's signal. A hook Job that has not started is
//! failed instead, and with `diagnose.failJobs` so is any other Job.

mod claims;
mod plan;
mod rollouts_under_way;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use tokio::time::Instant;

use self::plan::{DueDeploy, SignalPeriods, SignalWrite};
use self::rollouts_under_way::RolloutsUnderWay;
use self::standing::{StandingSignals, claim_object, workload_object, write_conditions};
use super::assessments::AssessedGroup;
use super::ending;
use super::pace::{Pace, PaceLimits};
use super::state::Watcher;
use super::webhook_probe::WebhookProbe;
use super::writer::Writer;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::diagnose::ending::{SignalPeriod, conditions};
use crate::model::api::diagnosis::EndedRevision;
use crate::model::api::report::{ENDED, WOULD_END};
use crate::model::workload::{Kind, Workload};
use crate::model::{Str, duration, names};
use crate::policy::Policy;

const WRITES_PER_SECOND: usize = 50;
const AT_ONCE: usize = 4;
const CLAIMS_PER_PASS: usize = 10;
/// A deploy is ended only on an assessment that is at most this old.
const FRESH: duration::Duration = duration::Duration::seconds(2);
const SWEEP: Duration = Duration::from_secs(10);
/// How often the caches are checked, so that no stale moment goes unnoticed.
const TICK: Duration = Duration::from_millis(150);
const PACE: PaceLimits = PaceLimits {
    least_pause: TICK,
    most_percent: 100,
};

struct Signaller {
    writer: Writer,
    pace: Pace,
    probe: WebhookProbe,
    periods: SignalPeriods,
    reported: ReportedRevisions,
    signalled: StandingSignals,
}

pub async fn run(watcher: Arc<Watcher>, periods: SignalPeriods) {
    let mut signaller = Signaller {
        writer: Writer::new(&watcher, "stalls", WRITES_PER_SECOND as u32),
        pace: Pace::new(watcher.assessments.lock().changes(), PACE),
        probe: WebhookProbe::default(),
        reported: ReportedRevisions::of(&periods),
        periods,
        signalled: StandingSignals::default(),
    };
    let (mut fresh_since, mut next_sweep) = (watcher.cache.now(), Instant::now());
    let mut was_stale = false;
    loop {
        tokio::time::sleep(TICK).await;
        if !watcher.cache.is_fresh(|_| false) {
            signaller.signalled.add_from_cache(&watcher);
            signaller.signalled.remove_uncached(&signaller.writer).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            was_stale = true;
            continue;
        }
        // What was assessed while a watch was failing does not count for ending a deploy.
        if std::mem::take(&mut was_stale) {
            (fresh_since, next_sweep) = (watcher.cache.now(), Instant::now());
            watcher.reassess_all();
        }
        if !signaller.pace.is_due(Instant::now()) && signaller.signalled.is_empty() {
            continue;
        }
        let Some(mut entries) = watcher.assessments.lock().entries() else {
            continue;
        };
        entries.retain(|entry| entry.assessed_at >= fresh_since);
        if Instant::now() >= next_sweep {
            signaller.signalled = StandingSignals::in_cache(&watcher);
            let reported = &mut signaller.reported.0;
            reported.retain(|_, signal| is_current(&watcher, signal));
            next_sweep = Instant::now() + SWEEP;
        }
        signaller.pass(&watcher, &entries).await;
        watcher.assessments.lock().note_signals(&signaller.periods);
    }
}

impl Signaller {
    async fn pass(&mut self, watcher: &Watcher, entries: &[Arc<AssessedGroup>]) {
        let cache = &watcher.cache;
        let (policy, now) = (watcher.cluster().fresh_policy(), cache.now());
        let (mut due, mut under_way) = self.pace.measure(|| {
            self.periods.retain(|_, it| is_current(watcher, &it.stall));
            let (would_end, due): (Vec<DueDeploy<'_>>, Vec<DueDeploy<'_>>) = entries
                .iter()
                .filter_map(|entry| if_due(watcher, entry, policy.as_deref()?, now))
                .partition(|due| due.is_warn_mode);
            for due in would_end.iter().filter(|it| it.problem.decision.is_due) {
                self.reported.note(watcher, WOULD_END, due, now);
            }
            let under_way = RolloutsUnderWay::new(cache, &due, now);
            (due, under_way)
        });
        due.retain(|due| due.is_live(&self.periods, now));
        if !due.is_empty() {
            self.pace.go_on();
        }
        due.retain(|due| {
            self.periods.contains_key(&due.workload.meta.uid) || can_begin(&self.writer, due, now)
        });
        let workloads: Vec<&Workload> = due.iter().map(|due| &*due.workload).collect();
        if !self.probe.is_up(watcher, &workloads).await {
            due.clear();
        }
        let uids = self.signalled.workloads.keys();
        let current: Vec<Arc<Workload>> = uids.filter_map(|uid| cache.workload(uid)).collect();
        update_claims(&self.writer, &current, &mut self.signalled).await;
        let has_others = &mut |workload: &Workload| under_way.includes_others(workload);
        let writes = plan::plan(&due, current, &mut self.periods, has_others, now);
        self.write(writes, &due, now).await;
    }

    /// Makes as many of the writes as one pass may, and withdraws the new periods of the others.
    async fn write(&mut self, mut writes: Vec<SignalWrite>, due: &[DueDeploy<'_>], now: Timestamp) {
        let writer = &self.writer;
        let planned = Vec::from_iter(writes.iter().map(|write| write.workload.clone()));
        writes.retain(|write| !is_pausing(writer, &write.workload));
        writes.truncate(WRITES_PER_SECOND);
        let written = futures::stream::iter(writes).map(|write| carry_out(writer, write));
        let written: Vec<Option<Str>> = written.buffer_unordered(AT_ONCE).collect().await;
        for workload in planned {
            let uid = &workload.meta.uid;
            if !written.iter().flatten().any(|it| it == uid) {
                plan::withdraw(uid, &mut self.periods, now);
            } else if let Some(due) = due.iter().find(|due| due.workload.meta.uid == uid) {
                self.reported.note(&writer.watcher, ENDED, due, now);
            }
            self.signalled.add(workload);
        }
    }
}

/// Whether the workload is still at the revision that the signal was for.
fn is_current(watcher: &Watcher, signal: &EndedRevision) -> bool {
    let workload = watcher.cache.workload(&signal.uid);
    workload.is_some_and(|it| signal.is_of(&it))
}

fn is_pausing(writer: &Writer, workload: &Workload) -> bool {
    writer.is_pausing(&(workload_object(&writer.watcher, workload).path() + "/status"))
}

/// Whether a deploy's first signal may be written now. An assessment rests while nothing near it changes, and may have
/// missed a change in another namespace, so an old one is made again first.
fn can_begin(writer: &Writer, due: &DueDeploy<'_>, now: Timestamp) -> bool {
    let is_old = FRESH.has_passed(due.assessed_at, now);
    if is_old {
        writer.watcher.reassess(&due.workload.meta.uid);
    }
    !is_old && !is_pausing(writer, &due.workload)
}

/// The revisions that are already in the Report, by verdict and uid, so that each is counted once.
struct ReportedRevisions(HashMap<(&'static str, Str), EndedRevision>);

impl ReportedRevisions {
    fn of(periods: &SignalPeriods) -> Self {
        let ended = periods
            .iter()
            .map(|(uid, it)| ((ENDED, uid.clone()), it.stall.clone()));
        Self(ended.collect())
    }

    fn note(
        &mut self,
        watcher: &Watcher,
        verdict: &'static str,
        due: &DueDeploy<'_>,
        now: Timestamp,
    ) {
        let key = (verdict, due.workload.meta.uid.clone());
        let earlier = self.0.insert(key, EndedRevision::new(&due.workload, now));
        if earlier.is_none_or(|it| !it.is_of(&due.workload)) {
            watcher
                .recorder
                .note_ending(verdict, &due.workload, due.problem, now);
        }
    }
}

/// Removes every signal at shutdown, because one that stayed would fail every later deploy.
pub async fn remove_all(watcher: &Arc<Watcher>) {
    let writer = Writer::new(watcher, "stalls", WRITES_PER_SECOND as u32);
    // The cache may not yet show a signal that was written a moment ago.
    tokio::time::sleep(TICK).await;
    let mut signalled = StandingSignals::in_cache(watcher);
    while !signalled.is_empty() {
        signalled.remove_uncached(&writer).await;
        tokio::time::sleep(TICK).await;
        signalled.add_from_cache(watcher);
    }
}

/// A pass makes few of these writes, so that they do not hold up the workloads' signals.
async fn update_claims(
    writer: &Writer,
    workloads: &[Arc<Workload>],
    signalled: &mut StandingSignals,
) {
    let watcher = &writer.watcher;
    let writes = claims::plan(workloads, watcher.cache.store(), &mut signalled.claims);
    let objects = writes
        .into_iter()
        .map(|it| (claim_object(watcher, &it.key), it));
    let ready = objects.filter(|(object, _)| !writer.is_pausing(&(object.path() + "/status")));
    for (object, write) in Vec::from_iter(ready.take(CLAIMS_PER_PASS)) {
        write_conditions(writer, write.action, &object, write.patch).await;
    }
}

fn if_due<'a>(
    watcher: &Watcher,
    entry: &'a AssessedGroup,
    policy: &'a Policy,
    now: Timestamp,
) -> Option<DueDeploy<'a>> {
    let problem = entry.problem.as_ref()?;
    let decision = &problem.decision;
    (decision.is_due || decision.ends_at.is_some_and(|at| at <= now)).then_some(())?;
    let reference = &entry.reference;
    let kind = Kind::named(reference.group(), &reference.kind)?;
    let permission = ending::permission(watcher, policy, &entry.namespace, kind, problem)?;
    let workload = watcher.cache.workload(&reference.uid)?;
    (workload.meta.generation == problem.seen_revision.generation).then_some(DueDeploy {
        workload,
        assessed_at: entry.assessed_at,
        problem,
        policy: permission.policy,
        is_warn_mode: permission.is_warn_mode,
    })
}

/// Returns the workload's uid if the write succeeded.
async fn carry_out(writer: &Writer, write: SignalWrite) -> Option<Str> {
    let object = workload_object(&writer.watcher, &write.workload);
    let is_done = write_conditions(writer, write.action, &object, write.patch).await;
    is_done.then(|| write.workload.meta.uid.clone())
}

/// Rebuilds the signal periods of earlier leaders, from the Diagnoses and from the conditions that are still set.
pub fn recall(watcher: &Watcher) -> SignalPeriods {
    let now = watcher.cache.now();
    let still_set = watcher
        .cache
        .signalled()
        .into_iter()
        .filter_map(|workload| {
            let conditions = &workload.status.conditions;
            let at = conditions
                .set_by_plimsoll("Stalled")
                .or(conditions.get(names::SAVED_PROGRESS))?
                .last_transition_time?;
            let is_of_this_spec = workload.status.observed_generation == workload.meta.generation;
            let is_set = !conditions::is_left_behind(conditions, now);
            is_of_this_spec
                .then(|| SignalPeriod::recalled(EndedRevision::new(&workload, at), is_set))
        });
    let diagnoses = watcher.cache.store::<Diagnoses>().all();
    let recorded = diagnoses
        .iter()
        .flat_map(|diagnosis| &diagnosis.status)
        .flat_map(|status| status.stalls.clone());
    recorded
        .map(|signal| SignalPeriod::recalled(signal, false))
        .chain(still_set)
        .map(|period| (period.stall.uid.clone(), period))
        .collect()
}
