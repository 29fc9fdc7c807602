//! Sets and clears `Stalled`, and with `failJobs` fails a Job.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use serde_json::Value;

use super::assessments::Entry;
use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::client::{self, Object};
use crate::diagnose::Trouble;
use crate::diagnose::conditions::{removal, setting};
use crate::model::cause::Impact;
use crate::model::diagnosis::Stall;
use crate::model::workload::{Kind, Workload};
use crate::model::{Str, names};
use crate::policy::{Diagnose, Policy};

const WRITES_PER_SECOND: usize = 50;
const SWEEP: Duration = Duration::from_secs(10);

pub struct Write {
    pub action: &'static str,
    workload: Arc<Workload>,
    patch: Value,
}

/// A workload whose deploy may be ended, its trouble, and since when it has had that.
pub type Candidate<'a> = (Arc<Workload>, &'a Trouble, Timestamp);

/// `marked` are the workloads that may carry a stall; `stalls` has each one's first and only.
///
/// | workload | write |
/// |---|---|
/// | due, and this generation was never stalled or `stallFor` is still running | stall |
/// | a Job that is due | fail it |
/// | any other that carries a stall | unstall |
pub fn plan(
    candidates: &[Candidate<'_>],
    mut marked: Vec<Arc<Workload>>,
    stalls: &mut HashMap<Str, Stall>,
    policy: &Diagnose,
    now: Timestamp,
) -> Vec<Write> {
    let mut writes = Vec::new();
    for (workload, trouble, _) in candidates
        .iter()
        .filter(|candidate| is_due(candidate, policy, now))
    {
        let (uid, generation) = (&workload.meta.uid, workload.meta.generation);
        let mut set = |action, condition, at| {
            writes.push(Write {
                action,
                workload: workload.clone(),
                patch: setting(workload, condition, trouble, at),
            });
        };
        if workload.kind == Kind::Job {
            set("fail-job", "FailureTarget", now);
            continue;
        }
        let at = stalls
            .get(uid)
            .filter(|stall| stall.generation == generation)
            .map_or(now, |stall| stall.at);
        stalls.insert(
            uid.clone(),
            Stall {
                uid: uid.clone(),
                generation,
                at,
            },
        );
        if !policy.stall_for.has_passed(at, now) {
            marked.retain(|other| other.meta.uid != uid);
            // Another tool's condition of the same name is left as it is.
            if workload.status.conditions.get("Stalled").is_none() {
                set("stall", "Stalled", at);
            }
        }
    }
    let unwanted = marked
        .into_iter()
        .filter(|workload| workload.status.conditions.our_stall().is_some());
    unwanted
        .map(|workload| Write {
            action: "unstall",
            patch: removal(&workload),
            workload,
        })
        .chain(writes)
        .collect()
}

fn is_due((workload, trouble, since): &Candidate<'_>, policy: &Diagnose, now: Timestamp) -> bool {
    let is_over = |end: &&str| workload.status.conditions.if_true(end).is_some();
    let is_allowed = match workload.kind {
        Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet => policy.stall,
        Kind::Job => {
            policy.fail_jobs
                && !["FailureTarget", "Failed", "Complete", "SuccessCriteriaMet"]
                    .iter()
                    .any(is_over)
        }
        _ => false,
    };
    is_allowed
        && trouble.impact == Impact::Blocked
        && !trouble.is_final
        && workload.meta.generation == trouble.generation
        && trouble.ends_the_wait(*since, policy, now)
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "stalls", WRITES_PER_SECOND as u32);
    let mut stalls = recall(&watcher);
    let (mut marked, mut next_sweep) = (HashMap::new(), Instant::now());
    loop {
        watcher
            .rest(Duration::from_millis(150), Duration::ZERO)
            .await;
        let Some(entries) = watcher.assessments.lock().entries() else {
            continue;
        };
        if Instant::now() >= next_sweep {
            marked = watcher
                .cache
                .stalled()
                .into_iter()
                .map(|workload| (workload.meta.uid.clone(), workload))
                .collect();
            let generation = |uid: &Str| Some(watcher.cache.group(uid)?.workload?.meta.generation);
            stalls.retain(|uid, stall| generation(uid) == Some(stall.generation));
            next_sweep = Instant::now() + SWEEP;
        }
        let policy = watcher
            .cluster()
            .fresh_policy()
            .unwrap_or_else(|| Arc::new(Policy::cautious()));
        let candidates: Vec<_> = entries
            .iter()
            .filter_map(|entry| candidate(&watcher, entry, &policy))
            .collect();
        let current = marked.values().filter_map(|old| {
            watcher
                .cache
                .controller(old.kind, &old.meta.namespace, &old.meta.name)
        });
        let mut writes = plan(
            &candidates,
            current.collect(),
            &mut stalls,
            &policy.diagnose,
            Timestamp::now(),
        );
        marked.extend(
            writes
                .iter()
                .map(|write| (write.workload.meta.uid.clone(), write.workload.clone())),
        );
        watcher.assessments.lock().stalls.clone_from(&stalls);
        writes.retain(|write| {
            !writer.is_pausing(&(object(&watcher, &write.workload).path() + "/status"))
        });
        writes.truncate(WRITES_PER_SECOND);
        futures::stream::iter(writes)
            .for_each_concurrent(4, |write| carry_out(&writer, write))
            .await;
    }
}

fn candidate<'a>(watcher: &Watcher, entry: &'a Entry, policy: &Policy) -> Option<Candidate<'a>> {
    let (trouble, namespace) = (entry.trouble.as_ref()?, &entry.namespace);
    let kind = Kind::named(entry.reference.group(), &entry.reference.kind)?;
    let workload = watcher
        .cache
        .controller(kind, namespace, &entry.reference.name)?;
    let is_left_alone = names::is_off_limits(namespace, &watcher.cluster().own_namespace)
        || policy.exempts_namespace(namespace);
    (workload.meta.uid == entry.reference.uid && !is_left_alone).then_some((
        workload,
        trouble,
        entry.since,
    ))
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
    }
}

/// The stalls of earlier leaders, from the conditions that stand and from the Diagnoses.
fn recall(watcher: &Watcher) -> HashMap<Str, Stall> {
    let standing = watcher.cache.stalled().into_iter().filter_map(|workload| {
        let at = workload
            .status
            .conditions
            .our_stall()?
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
