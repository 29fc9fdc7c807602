//! Which Diagnoses to write, from the assessments and from what is stored.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use crate::cache::Key;
use crate::client::owners::Top;
use crate::diagnose::record::{self, Observation, RecordStep};
use crate::model::Str;
use crate::model::api::diagnosis::{Diagnosis, DiagnosisStatus, Stall};
use crate::model::duration::Duration;
use crate::model::k8s::meta::Reference;
use crate::watcher::assessments::AssessedGroup;

/// A Diagnosis that vanishes, as when the garbage collector finds its owner gone, is not made again sooner.
const RECREATE_AFTER: Duration = Duration::seconds(60);
/// How long the watch is given to show a write.
const WATCH_LAG: Duration = Duration::seconds(10);

/// How long a new trouble's first Event waits for what changed.
const READING: Duration = Duration::seconds(3);

/// What a leader knows beyond the stored objects.
#[derive(Default)]
pub struct RecordMemory {
    /// By the group's uid, with the owner that it had when this was worked out.
    pub tops: HashMap<Str, (Option<Reference>, Top)>,
    /// What could not be stored, as when the CRD is gone. Events and log lines go on from this.
    pub unstored: HashMap<Key, (Top, DiagnosisStatus)>,
    /// By the workload's uid.
    pub created: HashMap<Str, Timestamp>,
    /// The version that each recent write replaced, empty for none, and when.
    pub replaced: HashMap<Key, (Str, Timestamp)>,
}

pub struct RecordInputs<'a> {
    pub entries: &'a [Arc<AssessedGroup>],
    pub stalls: &'a HashMap<Str, Stall>,
    pub stored: &'a BTreeMap<Key, Arc<Diagnosis>>,
    /// Where the Diagnoses of nodes go.
    pub own_namespace: &'a str,
    pub is_pausing: &'a dyn Fn(&Key) -> bool,
}

pub struct Task {
    pub key: Key,
    pub top: Top,
    pub stored: Option<Arc<Diagnosis>>,
    pub step: RecordStep,
}

/// Changes come before refreshes.
pub fn plan(state: &RecordInputs<'_>, progress: &mut RecordMemory, now: Timestamp) -> Vec<Task> {
    let version = |key: &Key| {
        state
            .stored
            .get(key)
            .map_or("", |stored| &stored.metadata.resource_version)
    };
    progress
        .replaced
        .retain(|key, (old, at)| version(key) == old && !WATCH_LAG.has_passed(*at, now));
    progress
        .created
        .retain(|_, at| !RECREATE_AFTER.has_passed(*at, now));
    let mut tasks = Vec::new();
    for (key, (top, observation)) in observe(state, progress) {
        let stored = state.stored.get(&key).cloned();
        let is_its_own = |diagnosis: &&Diagnosis| {
            diagnosis
                .metadata
                .owner_references
                .iter()
                .all(|owner| owner.uid == top.reference.uid)
        };
        let pending = progress.unstored.get(&key).map(|(_, status)| status);
        let known = pending.or(stored
            .as_deref()
            .filter(is_its_own)
            .and_then(|diagnosis| diagnosis.status.as_ref()));
        let is_being_read = observation
            .problem
            .as_ref()
            .is_some_and(|it| it.expects_changes() || it.decision.needs_log)
            && state.entries.iter().any(|entry| {
                entry.reference.uid == top.reference.uid && !READING.has_passed(entry.since, now)
            });
        if is_being_read
            || progress.replaced.contains_key(&key)
            || (known.is_none() && progress.created.contains_key(&top.reference.uid))
        {
            continue;
        }
        let step = match (record::next(known, &observation, now), pending) {
            (RecordStep::Keep, None) => continue,
            (RecordStep::Keep, Some(_)) | (_, None) if (state.is_pausing)(&key) => continue,
            (RecordStep::Keep, Some(pending)) => RecordStep::Refresh(pending.clone()),
            (step, _) => step,
        };
        tasks.push(Task {
            key,
            top,
            stored,
            step,
        });
    }
    tasks.sort_by_key(|task| !matches!(task.step, RecordStep::Change(_) | RecordStep::Evidence(_)));
    tasks
}

/// What is seen of each top-level workload that is in trouble or has a Diagnosis.
fn observe(state: &RecordInputs<'_>, progress: &RecordMemory) -> BTreeMap<Key, (Top, Observation)> {
    let mut seen: BTreeMap<Key, (Top, Observation)> = BTreeMap::new();
    let mut entries: Vec<&Arc<AssessedGroup>> = state.entries.iter().collect();
    entries.sort_by(|a, b| b.reference.name.cmp(&a.reference.name));
    let mut unsure = Vec::new();
    for entry in entries {
        let Some((_, top)) = progress.tops.get(&entry.reference.uid) else {
            unsure.push(&entry.namespace);
            continue;
        };
        let namespace = if entry.namespace.is_empty() {
            state.own_namespace
        } else {
            &entry.namespace
        };
        let key = (namespace.into(), record::object_name(&top.reference).into());
        let (_, observation) = seen
            .entry(key)
            .or_insert_with(|| (top.clone(), Observation::default()));
        observation.include(
            entry.problem.as_ref(),
            (!entry.serving).then_some(entry.since),
        );
        observation
            .stalls
            .extend(state.stalls.get(&entry.reference.uid).cloned());
    }
    let stored = state.stored.iter().map(|(key, diagnosis)| {
        let uid = diagnosis
            .metadata
            .owner_references
            .first()
            .map(|owner| owner.uid.clone())
            .unwrap_or_default();
        (
            key,
            Top {
                reference: Reference {
                    uid,
                    ..diagnosis.spec.workload.clone()
                },
                namespaced: true,
            },
        )
    });
    let unstored = progress
        .unstored
        .iter()
        .map(|(key, (top, _))| (key, top.clone()));
    // Where an owner could not be found out, a diagnosis with no group behind it proves no recovery.
    for (key, top) in stored
        .chain(unstored)
        .filter(|(key, _)| !unsure.contains(&&key.0))
    {
        seen.entry(key.clone())
            .or_insert_with(|| (top, Observation::default()));
    }
    seen
}
