//! Sets and clears the signals that end a deploy, and with `failJobs` fails a Job.

mod plan;
mod rollouts_under_way;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;

use self::plan::{Due, SignalPeriods, SignalWrite};
use self::rollouts_under_way::RolloutsUnderWay;
use super::assessments::AssessedGroup;
use super::ending;
use super::state::Watcher;
use super::webhook_probe::WebhookProbe;
use super::writer::Writer;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::client::{self, Object};
use crate::diagnose::ending::{SignalPeriod, conditions};
use crate::model::api::diagnosis::Stall;
use crate::model::api::report::{ENDED, WOULD_END};
use crate::model::workload::{Kind, Workload};
use crate::model::{Str, names};
use crate::policy::Policy;

const WRITES_PER_SECOND: usize = 50;
const AT_ONCE: usize = 4;
const SWEEP: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(150);

/// The workloads that may carry a signal, by uid.
type Signalled = HashMap<Str, Arc<Workload>>;

fn keyed(workload: Arc<Workload>) -> (Str, Arc<Workload>) {
    (workload.meta.uid.clone(), workload)
}

/// `windows` are those of earlier leaders.
pub async fn run(watcher: Arc<Watcher>, mut windows: SignalPeriods) {
    let writer = Writer::new(&watcher, "stalls", WRITES_PER_SECOND as u32);
    let (mut probe, mut reported) = (WebhookProbe::default(), ReportedRevisions::of(&windows));
    let (mut marked, mut next_sweep) = (Signalled::new(), Instant::now());
    let (cache, mut fresh_since) = (&watcher.cache, watcher.cache.now());
    let is_current = |stall: &Stall| {
        cache
            .workload(&stall.uid)
            .is_some_and(|it| stall.is_of(&it))
    };
    loop {
        tokio::time::sleep(TICK).await;
        if !cache.is_fresh(|_| false) {
            marked.extend(cache.stalled().into_iter().map(keyed));
            unstall_unseen(&writer, &mut marked).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            (fresh_since, next_sweep) = (cache.now(), Instant::now());
            continue;
        }
        let Some(mut entries) = watcher.assessments.lock().entries() else {
            continue;
        };
        entries.retain(|entry| entry.decided >= fresh_since);
        if Instant::now() >= next_sweep {
            marked = cache.stalled().into_iter().map(keyed).collect();
            reported.0.retain(|_, stall| is_current(stall));
            next_sweep = Instant::now() + SWEEP;
        }
        windows.retain(|_, window| is_current(&window.stall));
        let (policy, now) = (watcher.cluster().fresh_policy(), cache.now());
        let (tried, mut due): (Vec<Due<'_>>, Vec<Due<'_>>) = entries
            .iter()
            .filter_map(|entry| if_due(&watcher, entry, policy.as_deref()?, now))
            .partition(|due| due.is_trial);
        for due in tried.iter().filter(|it| it.problem.decision.is_due) {
            reported.note(&watcher, WOULD_END, due, now);
        }
        let mut under_way = RolloutsUnderWay::new(cache, &due);
        due.retain(|due| due.is_live(&windows, now));
        let at_stake: Vec<&Workload> = due.iter().map(|due| &*due.workload).collect();
        if !probe.is_up(&watcher, &at_stake).await {
            due.clear();
        }
        let current = marked.keys().filter_map(|uid| cache.workload(uid));
        let has_other_rollouts = &mut |workload: &Workload| under_way.includes_others(workload);
        let mut writes = plan::plan(
            &due,
            current.collect(),
            &mut windows,
            has_other_rollouts,
            now,
        );
        marked.extend(writes.iter().map(|write| keyed(write.workload.clone())));
        watcher.assessments.lock().note_stalls(&windows);
        writes.retain(|write| {
            !writer.is_pausing(&(object(&watcher, &write.workload).path() + "/status"))
        });
        writes.truncate(WRITES_PER_SECOND);
        let written = futures::stream::iter(writes).map(|write| carry_out(&writer, write));
        let written: Vec<Option<Str>> = written.buffer_unordered(AT_ONCE).collect().await;
        for uid in written.into_iter().flatten() {
            if let Some(due) = due.iter().find(|due| due.workload.meta.uid == uid) {
                reported.note(&watcher, ENDED, due, now);
            }
        }
    }
}

/// The revisions that the Report has been told of, by verdict and uid. Each counts once.
struct ReportedRevisions(HashMap<(&'static str, Str), Stall>);

impl ReportedRevisions {
    fn of(windows: &SignalPeriods) -> Self {
        let ended = windows
            .iter()
            .map(|(uid, it)| ((ENDED, uid.clone()), it.stall.clone()));
        Self(ended.collect())
    }

    fn note(&mut self, watcher: &Watcher, verdict: &'static str, due: &Due<'_>, now: Timestamp) {
        let key = (verdict, due.workload.meta.uid.clone());
        let earlier = self.0.insert(key, Stall::new(&due.workload, now));
        if earlier.is_none_or(|stall| !stall.is_of(&due.workload)) {
            watcher
                .recorder
                .note_ending(verdict, &due.workload, due.problem);
        }
    }
}

/// For a watcher that has been told to stop: a signal that stayed would fail every later deploy.
pub async fn take_all_off(watcher: &Arc<Watcher>) {
    let writer = Writer::new(watcher, "stalls", WRITES_PER_SECOND as u32);
    // The cache may not yet show a signal that was written a moment ago.
    tokio::time::sleep(TICK).await;
    let mut marked: Signalled = watcher.cache.stalled().into_iter().map(keyed).collect();
    while !marked.is_empty() {
        unstall_unseen(&writer, &mut marked).await;
        tokio::time::sleep(TICK).await;
        marked.extend(watcher.cache.stalled().into_iter().map(keyed));
    }
}

/// Takes every signal off, going by what the API server has now and not by the caches.
async fn unstall_unseen(writer: &Writer, marked: &mut Signalled) {
    for known in std::mem::take(marked).into_values() {
        let object = object(&writer.watcher, &known);
        // One that could not be read stays marked, and so does one that is written to, until it is read clean.
        if let Some(found) = writer.read(&object.path(), object.get_opt()).await {
            let workload = found.map(|it| Arc::new(Workload::of_controller(known.kind, it)));
            let Some(write) = workload.as_ref().and_then(SignalWrite::removal) else {
                continue;
            };
            carry_out(writer, write).await;
        }
        marked.insert(known.meta.uid.clone(), known);
    }
}

fn if_due<'a>(
    watcher: &Watcher,
    entry: &'a AssessedGroup,
    policy: &'a Policy,
    now: Timestamp,
) -> Option<Due<'a>> {
    let problem = entry.problem.as_ref()?;
    let decision = &problem.decision;
    (decision.is_due || decision.ends_at.is_some_and(|at| at <= now)).then_some(())?;
    let reference = &entry.reference;
    let kind = Kind::named(reference.group(), &reference.kind)?;
    let permission = ending::permission(watcher, policy, &entry.namespace, kind)?;
    let workload = watcher.cache.workload(&reference.uid)?;
    (workload.meta.generation == problem.seen_revision.generation).then_some(Due {
        workload,
        problem,
        terms: permission.policy,
        is_trial: permission.is_trial,
    })
}

fn object(watcher: &Watcher, Workload { kind, meta, .. }: &Workload) -> Object {
    Object::new(
        client::workloads(&watcher.client, *kind, &meta.namespace),
        &meta.name,
    )
}

/// Gives the workload's uid if it was written.
async fn carry_out(
    writer: &Writer,
    SignalWrite {
        action,
        workload,
        patch,
    }: SignalWrite,
) -> Option<Str> {
    let object = object(&writer.watcher, &workload);
    let path = object.path() + "/status";
    let written = writer.write(&path, object.patch_status(patch)).await;
    written.is_done().then(|| {
        tracing::info!(action, path, "changed a workload's conditions");
        writer.watcher.metrics.count_action(action);
        workload.meta.uid.clone()
    })
}

/// The windows of earlier leaders, from the Diagnoses and from the conditions that stand.
pub fn recall(watcher: &Watcher) -> SignalPeriods {
    let now = watcher.cache.now();
    let standing = watcher.cache.stalled().into_iter().filter_map(|workload| {
        let conditions = &workload.status.conditions;
        let at = conditions
            .ours("Stalled")
            .or(conditions.get(names::SAVED_PROGRESS))?
            .last_transition_time?;
        let is_of_this_spec = workload.status.observed_generation == workload.meta.generation;
        let is_standing = !conditions::is_left_behind(conditions, now);
        is_of_this_spec.then(|| SignalPeriod::recalled(Stall::new(&workload, at), is_standing))
    });
    let diagnoses = watcher.cache.store::<Diagnoses>().all();
    let recorded = diagnoses
        .iter()
        .flat_map(|diagnosis| &diagnosis.status)
        .flat_map(|status| status.stalls.clone());
    recorded
        .map(|stall| SignalPeriod::recalled(stall, false))
        .chain(standing)
        .map(|window| (window.stall.uid.clone(), window))
        .collect()
}
