//! Sets and clears the signals that end a deploy, and with `failJobs` fails a Job.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use serde_json::Value;

use super::assessments::Entry;
use super::ending;
use super::state::Watcher;
use super::webhook_probe::WebhookProbe;
use super::writer::Writer;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::client::{self, Object};
use crate::diagnose::Trouble;
use crate::diagnose::ending::conditions;
use crate::model::diagnosis::Stall;
use crate::model::workload::{Kind, Workload};
use crate::model::{Str, names};
use crate::policy::{Diagnose, Policy};
use crate::report::record::{ENDED, WOULD_END};

const WRITES_PER_SECOND: usize = 50;
const SWEEP: Duration = Duration::from_secs(10);

pub struct Write {
    pub action: &'static str,
    workload: Arc<Workload>,
    patch: Value,
}

/// A workload whose deploy it is time to end.
pub struct Due<'a> {
    pub workload: Arc<Workload>,
    pub trouble: &'a Trouble,
    pub terms: Cow<'a, Diagnose>,
    /// It is only recorded.
    pub is_trial: bool,
}

impl Due<'_> {
    /// When this generation was first stalled, or else `now`; `None` once its time is over.
    fn stalled_at(&self, stalls: &HashMap<Str, Stall>, now: Timestamp) -> Option<Timestamp> {
        let meta = &self.workload.meta;
        let stall = stalls
            .get(&meta.uid)
            .filter(|stall| stall.generation == meta.generation);
        Some(stall.map_or(now, |stall| stall.at))
            .filter(|at| !self.terms.stall_for.has_passed(*at, now))
    }
}

/// `marked` are the workloads that may carry a signal; `stalls` has each one's first and only.
///
/// | workload | write |
/// |---|---|
/// | due, and this generation was never stalled or `stallFor` is still running | stall |
/// | a Job that is due | fail it |
/// | any other that carries a signal | unstall |
pub fn plan(
    due: &[Due<'_>],
    mut marked: Vec<Arc<Workload>>,
    stalls: &mut HashMap<Str, Stall>,
    now: Timestamp,
) -> Vec<Write> {
    let write = |action, workload: &Arc<Workload>, patch: Option<Value>| {
        Some(Write {
            action,
            workload: workload.clone(),
            patch: patch?,
        })
    };
    let mut writes = Vec::new();
    for each @ Due {
        workload,
        trouble,
        terms,
        ..
    } in due
    {
        let (uid, generation) = (&workload.meta.uid, workload.meta.generation);
        if workload.kind == Kind::Job {
            let endings = ["FailureTarget", "Failed", "Complete", "SuccessCriteriaMet"];
            if endings
                .iter()
                .all(|end| workload.status.conditions.if_true(end).is_none())
            {
                writes.extend(write(
                    "fail-job",
                    workload,
                    conditions::failing_job(workload, trouble, now),
                ));
            }
        } else if let Some(at) = each.stalled_at(stalls, now) {
            stalls.insert(
                uid.clone(),
                Stall {
                    uid: uid.clone(),
                    generation,
                    at,
                },
            );
            marked.retain(|other| other.meta.uid != uid);
            writes.extend(write(
                "stall",
                workload,
                conditions::setting(workload, &terms.signals, trouble, at),
            ));
        }
    }
    let removals = marked
        .iter()
        .filter_map(|workload| write("unstall", workload, conditions::removal(workload)));
    removals.chain(writes).collect()
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "stalls", WRITES_PER_SECOND as u32);
    let mut stalls = watcher.assessments.lock().stalls.clone();
    let (mut probe, mut tried) = (WebhookProbe::default(), HashSet::new());
    let (mut marked, mut next_sweep) = (HashMap::new(), Instant::now());
    let mut fresh_since = watcher.cache.now();
    let keyed = |workload: Arc<Workload>| (workload.meta.uid.clone(), workload);
    loop {
        tokio::time::sleep(Duration::from_millis(150)).await;
        if !watcher.cache.is_fresh(|_| false) {
            marked.extend(watcher.cache.stalled().into_iter().map(keyed));
            unstall_unseen(&writer, &mut marked).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            (fresh_since, next_sweep) = (watcher.cache.now(), Instant::now());
            continue;
        }
        let Some(mut entries) = watcher.assessments.lock().entries() else {
            continue;
        };
        entries.retain(|entry| entry.decided >= fresh_since);
        if Instant::now() >= next_sweep {
            marked = watcher.cache.stalled().into_iter().map(keyed).collect();
            let generation = |uid: &Str| Some(watcher.cache.group(uid)?.workload?.meta.generation);
            stalls.retain(|uid, stall| generation(uid) == Some(stall.generation));
            tried.retain(|(uid, ended)| generation(uid) == Some(*ended));
            next_sweep = Instant::now() + SWEEP;
        }
        let (policy, now) = (watcher.cluster().fresh_policy(), watcher.cache.now());
        let (trials, mut due): (Vec<Due<'_>>, Vec<Due<'_>>) = entries
            .iter()
            .filter_map(|entry| if_due(&watcher, entry, policy.as_deref()?))
            .partition(|due| due.is_trial);
        for Due {
            workload, trouble, ..
        } in trials
        {
            if tried.insert((workload.meta.uid.clone(), workload.meta.generation)) {
                watcher.recorder.note_ending(WOULD_END, &workload, trouble);
            }
        }
        due.retain(|due| due.workload.kind == Kind::Job || due.stalled_at(&stalls, now).is_some());
        let at_stake: Vec<&Workload> = due.iter().map(|due| &*due.workload).collect();
        if !probe.is_up(&watcher, &at_stake).await {
            due.clear();
        }
        let current = marked.values().filter_map(|old| {
            watcher
                .cache
                .controller(old.kind, &old.meta.namespace, &old.meta.name)
        });
        let mut writes = plan(&due, current.collect(), &mut stalls, now);
        marked.extend(writes.iter().map(|write| keyed(write.workload.clone())));
        watcher.assessments.lock().stalls.clone_from(&stalls);
        writes.retain(|write| {
            !writer.is_pausing(&(object(&watcher, &write.workload).path() + "/status"))
        });
        writes.truncate(WRITES_PER_SECOND);
        futures::stream::iter(writes)
            .for_each_concurrent(4, |write| carry_out(&writer, write, &due))
            .await;
    }
}

/// Takes every signal off while the caches are out of date, going by what the API server has now.
async fn unstall_unseen(writer: &Writer, marked: &mut HashMap<Str, Arc<Workload>>) {
    for known in std::mem::take(marked).into_values() {
        let object = object(&writer.watcher, &known);
        // One that could not be read stays marked, and so does one that is written to, until it is read clean.
        if let Some(found) = writer.read(&object.path(), object.get_opt()).await {
            let Some(found) = found else {
                continue;
            };
            let workload = Workload::of_controller(known.kind, found);
            let Some(patch) = conditions::removal(&workload) else {
                continue;
            };
            let write = Write {
                action: "unstall",
                workload: Arc::new(workload),
                patch,
            };
            carry_out(writer, write, &[]).await;
        }
        marked.insert(known.meta.uid.clone(), known);
    }
}

fn if_due<'a>(watcher: &Watcher, entry: &'a Entry, policy: &'a Policy) -> Option<Due<'a>> {
    let trouble = entry.trouble.as_ref().filter(|it| it.decision.is_due)?;
    let reference = &entry.reference;
    let kind = Kind::named(reference.group(), &reference.kind)?;
    let mandate = ending::mandate(watcher, policy, &entry.namespace, kind)?;
    let workload = watcher
        .cache
        .controller(kind, &entry.namespace, &reference.name)?;
    let is_as_assessed = (&workload.meta.uid, workload.meta.generation)
        == (&reference.uid, trouble.edition.generation);
    is_as_assessed.then_some(Due {
        workload,
        trouble,
        terms: mandate.policy,
        is_trial: mandate.is_trial,
    })
}

fn object(watcher: &Watcher, Workload { kind, meta, .. }: &Workload) -> Object {
    Object::new(
        client::workloads(&watcher.client, *kind, &meta.namespace),
        &meta.name,
    )
}

async fn carry_out(
    writer: &Writer,
    Write {
        action,
        workload,
        patch,
    }: Write,
    due: &[Due<'_>],
) {
    let object = object(&writer.watcher, &workload);
    let path = object.path() + "/status";
    if writer
        .write(&path, object.patch_status(patch))
        .await
        .is_done()
    {
        tracing::info!(action, path, "changed a workload's conditions");
        writer.watcher.metrics.count_action(action);
        if let Some(due) = due
            .iter()
            .find(|due| due.workload.meta.uid == workload.meta.uid)
        {
            writer
                .watcher
                .recorder
                .note_ending(ENDED, &workload, due.trouble);
        }
    }
}

/// The stalls of earlier leaders, from the conditions that stand and from the Diagnoses.
pub fn recall(watcher: &Watcher) -> HashMap<Str, Stall> {
    let standing = watcher.cache.stalled().into_iter().filter_map(|workload| {
        let conditions = &workload.status.conditions;
        let at = conditions
            .ours("Stalled")
            .or(conditions.get(names::SAVED_PROGRESS))?
            .last_transition_time?;
        Some(Stall {
            uid: workload.meta.uid.clone(),
            generation: workload.status.observed_generation,
            at,
        })
    });
    let diagnoses = watcher.cache.store::<Diagnoses>().all();
    let recorded = diagnoses
        .iter()
        .flat_map(|diagnosis| &diagnosis.status)
        .flat_map(|status| status.stalls.clone());
    recorded
        .chain(standing)
        .map(|stall| (stall.uid.clone(), stall))
        .collect()
}
