//! Decides which Diagnoses to write, by comparing the assessments with the stored objects.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use crate::cache::Key;
use crate::client::owners::Top;
use crate::diagnose::record::{self, Observation, RecordStep};
use crate::model::Str;
use crate::model::api::cause::Impact;
use crate::model::api::diagnosis::{Diagnosis, DiagnosisStatus, EndedRevision};
use crate::model::duration::Duration;
use crate::model::k8s::meta::Reference;
use crate::watcher::assessments::AssessedGroup;

/// The least time before a Diagnosis is created again, as after the garbage collector has deleted it.
const RECREATE_AFTER: Duration = Duration::seconds(60);
/// How long to wait for a write to appear in the watch.
const WATCH_LAG: Duration = Duration::seconds(10);

/// How long a problem's first Event waits for the earlier revisions and the log to be read.
const LOOKUP_WAIT: Duration = Duration::seconds(3);

#[derive(Default)]
pub struct RecordMemory {
    /// By group uid: the group's direct owner, and the top-level owner that was found from it.
    pub tops: HashMap<Str, (Option<Reference>, Top)>,
    /// Diagnoses that could not be stored, as when the CRD is missing. Events and log lines are still written for them.
    pub unstored: HashMap<Key, (Top, DiagnosisStatus)>,
    /// When each Diagnosis was created, by its workload's uid.
    pub created: HashMap<Str, Timestamp>,
    /// The resourceVersion that each recent write replaced (empty for a create), and the time of the write.
    pub replaced: HashMap<Key, (Str, Timestamp)>,
}

pub struct RecordInputs<'a> {
    pub entries: &'a [Arc<AssessedGroup>],
    /// Until this is true, as after a change of leader, a stored `AtRisk` is not taken to be cured.
    pub knows_all_risks: bool,
    pub signals: &'a HashMap<Str, EndedRevision>,
    pub stored: &'a BTreeMap<Key, Arc<Diagnosis>>,
    /// Where the Diagnoses of nodes go.
    pub own_namespace: &'a str,
    pub is_pausing: &'a dyn Fn(&Key) -> bool,
}

pub struct DiagnosisWrite {
    pub key: Key,
    pub top: Top,
    pub stored: Option<Arc<Diagnosis>>,
    pub step: RecordStep,
}

/// Returns the writes to make, with changes before mere refreshes.
pub fn plan(
    inputs: &RecordInputs<'_>,
    memory: &mut RecordMemory,
    now: Timestamp,
) -> Vec<DiagnosisWrite> {
    memory.replaced.retain(|key, (old, at)| {
        let stored = inputs.stored.get(key);
        let version = stored.map_or("", |it| &it.metadata.resource_version);
        version == old && !WATCH_LAG.has_passed(*at, now)
    });
    memory
        .created
        .retain(|_, at| !RECREATE_AFTER.has_passed(*at, now));
    let mut writes = Vec::new();
    for (key, (top, observation)) in observe(inputs, memory) {
        let stored = inputs.stored.get(&key).cloned();
        // A stored Diagnosis may belong to an earlier workload of the same name.
        let of_this_workload = stored.as_deref().filter(|diagnosis| {
            let owners = &diagnosis.metadata.owner_references;
            owners.iter().all(|owner| owner.uid == top.reference.uid)
        });
        let pending = memory.unstored.get(&key).map(|(_, status)| status);
        let known = pending.or(of_this_workload.and_then(|it| it.status.as_ref()));
        let is_being_read = observation
            .problem
            .as_ref()
            .is_some_and(|it| it.expects_changes() || it.decision.needs_log)
            && inputs.entries.iter().any(|entry| {
                entry.reference.uid == top.reference.uid
                    && !LOOKUP_WAIT.has_passed(entry.since, now)
            });
        let may_be_at_risk = !inputs.knows_all_risks
            && observation.problem.is_none()
            && known.is_some_and(|status| status.impact == Impact::AtRisk);
        if is_being_read
            || may_be_at_risk
            || memory.replaced.contains_key(&key)
            || (known.is_none() && memory.created.contains_key(&top.reference.uid))
        {
            continue;
        }
        let step = match (record::next(known, &observation, now), pending) {
            (RecordStep::Keep, None) => continue,
            (RecordStep::Keep, Some(_)) | (_, None) if (inputs.is_pausing)(&key) => continue,
            (RecordStep::Keep, Some(pending)) => RecordStep::Refresh(pending.clone()),
            (step, _) => step,
        };
        writes.push(DiagnosisWrite {
            key,
            top,
            stored,
            step,
        });
    }
    writes.sort_by_key(|write| {
        !matches!(write.step, RecordStep::Change(_) | RecordStep::Evidence(_))
    });
    writes
}

/// Combines the groups' assessments for each top-level workload that has a problem or a Diagnosis.
fn observe(inputs: &RecordInputs<'_>, memory: &RecordMemory) -> BTreeMap<Key, (Top, Observation)> {
    let mut seen: BTreeMap<Key, (Top, Observation)> = BTreeMap::new();
    let mut entries: Vec<&Arc<AssessedGroup>> = inputs.entries.iter().collect();
    entries.sort_by(|a, b| b.reference.name.cmp(&a.reference.name));
    let mut unsure = Vec::new();
    for entry in entries {
        let Some((_, top)) = memory.tops.get(&entry.reference.uid) else {
            unsure.push(&entry.namespace);
            continue;
        };
        let namespace = if entry.namespace.is_empty() {
            inputs.own_namespace
        } else {
            &entry.namespace
        };
        let key = (namespace.into(), record::object_name(&top.reference).into());
        let (_, observation) = seen
            .entry(key)
            .or_insert_with(|| (top.clone(), Observation::default()));
        let not_serving_since = (!entry.serving).then_some(entry.since);
        observation.include(entry.problem.as_ref(), not_serving_since);
        let signal = inputs.signals.get(&entry.reference.uid);
        observation.stalls.extend(signal.cloned());
    }
    let stored = inputs.stored.iter().map(|(key, diagnosis)| {
        let owner = diagnosis.metadata.owner_references.first();
        let mut top = Top {
            reference: diagnosis.spec.workload.clone(),
            namespaced: true,
        };
        top.reference.uid = owner.map(|it| it.uid.clone()).unwrap_or_default();
        (key, top)
    });
    let unstored = memory
        .unstored
        .iter()
        .map(|(key, (top, _))| (key, top.clone()));
    // A Diagnosis with no assessment means that its workload has recovered, unless some group in its namespace has an
    // unknown owner and so might belong to it.
    for (key, top) in stored
        .chain(unstored)
        .filter(|(key, _)| !unsure.contains(&&key.0))
    {
        seen.entry(key.clone())
            .or_insert_with(|| (top, Observation::default()));
    }
    seen
}
