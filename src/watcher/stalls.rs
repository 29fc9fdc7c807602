//! Sets and clears `Stalled`, and with `failJobs` fails a Job.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use serde_json::Value;

use super::Watcher;
use super::survey::Entry;
use super::writer::Writer;
use crate::cluster::api::Patch;
use crate::cluster::conditions::{removal, setting};
use crate::diagnose::Trouble;
use crate::diagnose::record::Stall;
use crate::model::cause::Impact;
use crate::model::workload::{Kind, Workload};
use crate::model::{Str, names};
use crate::policy::Policy;

const WRITES_PER_SECOND: u32 = 50;

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "stalls", WRITES_PER_SECOND);
    let mut stalls = recall(&watcher);
    let (mut marked, mut swept) = (HashMap::new(), None::<Instant>);
    loop {
        watcher
            .rest(Duration::from_millis(150), Duration::ZERO)
            .await;
        let blocked: Vec<Arc<Entry>> = match &*watcher.board.lock() {
            board if board.is_complete => board
                .entries
                .values()
                .filter(|e| {
                    e.trouble
                        .as_ref()
                        .is_some_and(|t| t.impact == Impact::Blocked)
                })
                .cloned()
                .collect(),
            _ => continue,
        };
        if swept.is_none_or(|at| at.elapsed() > Duration::from_secs(10)) {
            marked.extend(
                stalled(&watcher)
                    .into_iter()
                    .map(|workload| (workload.meta.uid.clone(), workload)),
            );
            stalls.retain(|uid, stall| {
                watcher
                    .world
                    .unit(uid)
                    .and_then(|unit| unit.workload)
                    .is_some_and(|w| w.meta.generation == stall.generation)
            });
            swept = Some(Instant::now());
        }

        let (policy, now) = (Arc::clone(&watcher.world.views.policy()), Timestamp::now());
        let mut writes = Vec::new();
        let mut unwanted = std::mem::take(&mut marked);
        for (workload, trouble) in blocked
            .iter()
            .filter_map(|entry| to_end(&watcher, entry, &policy, now))
        {
            let (uid, generation) = (&workload.meta.uid, workload.meta.generation);
            if workload.kind == Kind::Job {
                writes.push((
                    "fail-job",
                    setting(&workload, "FailureTarget", trouble, now),
                ));
                continue;
            }
            let stall = stalls
                .get(uid)
                .filter(|stall| stall.generation == generation)
                .cloned();
            let at = stall.map_or(now, |stall| stall.at);
            stalls.insert(
                uid.clone(),
                Stall {
                    uid: uid.clone(),
                    generation,
                    at,
                },
            );
            if !policy.diagnose.stall_for.has_passed(at, now) {
                unwanted.remove(uid);
                // Another tool's condition of the same name is left as it is.
                if workload.status.conditions.get("Stalled").is_none() {
                    writes.push(("stall", setting(&workload, "Stalled", trouble, at)));
                }
                marked.insert(uid.clone(), workload);
            }
        }
        for old in unwanted.into_values() {
            let current = watcher
                .world
                .controller(old.kind, &old.meta.namespace, &old.meta.name);
            if let Some(workload) =
                current.filter(|workload| workload.status.conditions.our_stall().is_some())
            {
                writes.push(("unstall", removal(&workload)));
                marked.insert(workload.meta.uid.clone(), workload);
            }
        }
        watcher.board.lock().stalls.clone_from(&stalls);

        writes.retain(|(_, (path, _))| !writer.is_pausing(path));
        writes.sort_by_key(|(action, _)| *action != "unstall");
        let write = |(action, (path, patch)): (&'static str, (String, Value))| {
            let writer = &writer;
            async move {
                if writer
                    .patch(&path, Patch::Strategic, &patch)
                    .await
                    .is_some()
                {
                    tracing::info!(action, path, "changed a workload's conditions");
                    writer.watcher.metrics.count_action(action);
                }
            }
        };
        futures::stream::iter(writes.into_iter().take(WRITES_PER_SECOND as usize))
            .for_each_concurrent(4, write)
            .await;
    }
}

fn stalled(watcher: &Watcher) -> Vec<Arc<Workload>> {
    watcher
        .world
        .controllers
        .iter()
        .flat_map(|(_, table)| {
            table.filter(|workload| workload.status.conditions.our_stall().is_some())
        })
        .collect()
}

/// The stalls of earlier leaders, from the conditions that stand and from the Diagnoses.
fn recall(watcher: &Watcher) -> HashMap<Str, Stall> {
    let standing = stalled(watcher).into_iter().filter_map(|workload| {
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
    let recorded = watcher
        .diagnoses
        .all()
        .into_iter()
        .filter_map(|diagnosis| diagnosis.status.clone())
        .flat_map(|status| status.stalls);
    recorded
        .chain(standing)
        .map(|stall| (stall.uid.clone(), stall))
        .collect()
}

/// The workload of a blocked entry, if the deploy that waits for it should be ended.
fn to_end<'a>(
    watcher: &Watcher,
    entry: &'a Entry,
    policy: &Policy,
    now: Timestamp,
) -> Option<(Arc<Workload>, &'a Trouble)> {
    let trouble = entry.trouble.as_ref().filter(|trouble| {
        !trouble.is_final && trouble.ends_the_wait(entry.since, &policy.diagnose, now)
    })?;
    let kind = Kind::named(entry.reference.group(), &entry.reference.kind)?;
    let workload = watcher
        .world
        .controller(kind, &entry.namespace, &entry.reference.name)?;
    let conditions = &workload.status.conditions;
    let is_allowed = match kind {
        Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet => policy.diagnose.stall,
        Kind::Job => {
            policy.diagnose.fail_jobs
                && ["FailureTarget", "Failed", "Complete", "SuccessCriteriaMet"]
                    .iter()
                    .all(|end| conditions.if_true(end).is_none())
        }
        _ => false,
    };
    let is_left_alone = names::is_off_limits(&entry.namespace, &watcher.home)
        || policy.exempts_namespace(&entry.namespace);
    let is_as_assessed =
        workload.meta.uid == entry.reference.uid && workload.meta.generation == trouble.generation;
    (is_allowed && is_as_assessed && !is_left_alone).then_some((workload, trouble))
}
