//! Keeps one `Diagnosis` object for each top-level workload that has a problem, and writes an Event and a log line when
//! it changes. The top-level workload is found by following owner references, so the failing Jobs of a CronJob share
//! one Diagnosis.

pub mod plan;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, PostParams};
use parking_lot::Mutex;
use serde_json::json;

use self::plan::{DiagnosisWrite, RecordInputs, RecordMemory};
use super::assessments::AssessedGroup;
use super::pace::{Pace, PaceLimits};
use super::state::Watcher;
use super::writer::{WriteResult, Writer};
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::cache::{Key, Watched};
use crate::client::events::NewEvent;
use crate::client::owners::{OwnerState, Owners, Top};
use crate::client::{self, ApiFailure, Object};
use crate::diagnose;
use crate::diagnose::record::RecordStep;
use crate::model::api::cause::Impact;
use crate::model::api::diagnosis::{Diagnosis, DiagnosisStatus};

const PACE: PaceLimits = PaceLimits {
    least_pause: Duration::from_millis(150),
    most_percent: 10,
};
const WRITES_PER_SECOND: u32 = 100;
const AT_ONCE: usize = 8;
/// `events::publish` cuts a message off at 1,000 bytes. This leaves room for the impact.
const EVENT_BYTES: usize = 980;

struct DiagnosisWriter {
    writer: Writer,
    owners: Owners,
    resource: ApiResource,
    memory: Mutex<RecordMemory>,
}

pub async fn run(watcher: Arc<Watcher>) {
    let records = DiagnosisWriter {
        writer: Writer::new(&watcher, "records", WRITES_PER_SECOND),
        owners: Owners::new(watcher.client.clone()),
        resource: client::resource_of(&Diagnoses::RESOURCE),
        memory: Mutex::default(),
    };
    let mut pace = Pace::new(watcher.assessments.lock().changes(), PACE);
    loop {
        pace.wait(&watcher).await;
        let Some(mut entries) = watcher.assessments.lock().entries() else {
            continue;
        };
        let risks = watcher.assessments.lock().risks.clone();
        entries.extend(risks.entries);
        records.find_tops(&entries).await;
        let mut writes = pace.measure(|| records.plan(&entries, risks.is_complete));
        if !writes.is_empty() || !records.memory.lock().replaced.is_empty() {
            pace.go_on();
        }
        // The rest of a long queue is planned again in the next pass, so that no write is out of date.
        writes.truncate(WRITES_PER_SECOND as usize * 2);
        futures::stream::iter(writes)
            .for_each_concurrent(AT_ONCE, |write| records.carry_out(write))
            .await;
    }
}

impl DiagnosisWriter {
    fn object(&self, (namespace, name): &Key) -> Object {
        let api = client::api(&self.writer.watcher.client, &self.resource, namespace);
        Object::new(api, name)
    }

    /// Finds the top-level owner of each group. An earlier answer is reused while the group's direct owner is the same.
    async fn find_tops(&self, entries: &[Arc<AssessedGroup>]) {
        let mut before = std::mem::take(&mut self.memory.lock().tops);
        let mut unknown = Vec::new();
        for entry in entries {
            match before.remove_entry(&entry.reference.uid) {
                Some((uid, known)) if known.0 == entry.owner => {
                    drop(self.memory.lock().tops.insert(uid, known))
                }
                // A workload that has both a problem and a risk has two entries.
                None if self.memory.lock().tops.contains_key(&entry.reference.uid) => {}
                _ => unknown.push(entry.clone()),
            }
        }
        let find = |entry: Arc<AssessedGroup>| async move {
            let topic = format!("the owners of {} in {}", entry.reference, entry.namespace);
            let search = self
                .owners
                .top(&entry.namespace, &entry.reference, entry.owner.as_ref());
            if let Some(mut top) = self.writer.read(&topic, search).await {
                top.namespaced &= !entry.namespace.is_empty();
                let tops = &mut self.memory.lock().tops;
                tops.insert(entry.reference.uid.clone(), (entry.owner.clone(), top));
            }
        };
        futures::stream::iter(unknown)
            .for_each_concurrent(AT_ONCE, find)
            .await;
    }

    fn plan(&self, entries: &[Arc<AssessedGroup>], knows_all_risks: bool) -> Vec<DiagnosisWrite> {
        let watcher = &self.writer.watcher;
        let signals = watcher.assessments.lock().signals.clone();
        let key = |it: &Diagnosis| (it.metadata.namespace.clone(), it.metadata.name.clone());
        let stored = watcher.cache.store::<Diagnoses>().all();
        let inputs = RecordInputs {
            entries,
            knows_all_risks,
            signals: &signals,
            stored: &stored.into_iter().map(|it| (key(&it), it)).collect(),
            own_namespace: &watcher.cluster().own_namespace,
            is_pausing: &|key| self.writer.is_pausing(&self.object(key).path()),
        };
        plan::plan(&inputs, &mut self.memory.lock(), watcher.cache.now())
    }

    async fn carry_out(&self, mut write: DiagnosisWrite) {
        let (RecordStep::Change(status)
        | RecordStep::Evidence(status)
        | RecordStep::Refresh(status)) = &write.step
        else {
            return self.delete(&write).await;
        };
        let is_over = status.impact == Impact::Recovered;
        if is_over {
            // A workload that has been deleted has not recovered.
            let look = self.owners.look(&write.key.0, &write.top.reference);
            let topic = format!("the workload of {:?}", write.key);
            match self.writer.read(&topic, look).await {
                None => return,
                Some(OwnerState::Gone | OwnerState::Present { deleting: true, .. }) => {
                    return self.delete(&write).await;
                }
                Some(
                    OwnerState::Present { namespaced, .. } | OwnerState::Hidden { namespaced },
                ) => write.top.namespaced = namespaced,
            }
        }
        match self.store(&write, status).await {
            WriteResult::Done => self.note_written(&write),
            WriteResult::Failed(error)
                if !(error.is_forbidden() || (error.is_not_found() && write.stored.is_none())) =>
            {
                return;
            }
            unwritten => {
                if matches!(unwritten, WriteResult::Failed(error) if error.is_not_found()) {
                    tracing::warn!(
                        name = write.key.1.as_str(),
                        "cannot store a Diagnosis; is its CustomResourceDefinition installed?"
                    );
                }
                let unstored = &mut self.memory.lock().unstored;
                unstored.insert(write.key.clone(), (write.top.clone(), status.clone()));
            }
        }
        if is_over {
            self.memory.lock().unstored.remove(&write.key);
        }
        if matches!(write.step, RecordStep::Change(_)) {
            self.writer.watcher.metrics.count_change(status);
        }
        if !matches!(write.step, RecordStep::Refresh(_)) {
            self.announce(&write.key.0, &write.top, status).await;
        }
    }

    async fn store(&self, write: &DiagnosisWrite, status: &DiagnosisStatus) -> WriteResult {
        let (key, stored, owner) = (&write.key, &write.stored, &write.top.reference);
        let workload =
            json!({"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name});
        let mut metadata = json!({"name": key.1});
        if !owner.uid.is_empty() {
            metadata["ownerReferences"] = json!([workload]);
            metadata["ownerReferences"][0]["uid"] = json!(owner.uid);
        }
        if let Some(stored) = stored {
            // If a former leader is still writing, the precondition lets only one replica succeed and write the Event.
            metadata["resourceVersion"] = json!(stored.metadata.resource_version);
            metadata["labels"] = json!(stored.metadata.labels);
            metadata["annotations"] = json!(stored.metadata.annotations);
        }
        let mut diagnosis = DynamicObject::new(&key.1, &self.resource)
            .data(json!({"spec": {"workload": workload}, "status": status}));
        diagnosis.metadata = serde_json::from_value(metadata).unwrap_or_default();
        let (object, params) = (self.object(key), PostParams::default());
        let call = async {
            match stored {
                Some(_) => object.api.replace(&key.1, &params, &diagnosis).await,
                None => object.api.create(&params, &diagnosis).await,
            }
        };
        self.writer.write(&object.path(), call).await
    }

    fn note_written(&self, write: &DiagnosisWrite) {
        let (key, stored) = (&write.key, &write.stored);
        let (mut memory, now) = (self.memory.lock(), self.writer.watcher.cache.now());
        memory.unstored.remove(key);
        let version = stored
            .as_ref()
            .map(|stored| stored.metadata.resource_version.clone());
        memory
            .replaced
            .insert(key.clone(), (version.unwrap_or_default(), now));
        if stored.is_none() {
            memory.created.insert(write.top.reference.uid.clone(), now);
        }
    }

    async fn delete(&self, write: &DiagnosisWrite) {
        self.memory.lock().unstored.remove(&write.key);
        let (Some(stored), object) = (&write.stored, self.object(&write.key)) else {
            return;
        };
        self.memory.lock().created.remove(&write.top.reference.uid);
        let deletion = object.delete(None, Some(&stored.metadata.resource_version));
        if self.writer.write(&object.path(), deletion).await.is_done() {
            self.note_written(write);
        }
    }

    async fn announce(&self, namespace: &str, top: &Top, status: &DiagnosisStatus) {
        let (impact, cause, message) = (&status.impact, &status.cause, &status.message);
        let (kind, name) = (top.reference.kind.as_str(), top.reference.name.as_str());
        let (affected_pods, fix) = (status.affected_pods, &status.fix);
        tracing::info!(namespace, kind, name, %impact, %cause, affected_pods, fix, "{message}");
        let (since, changes) = (status.since, status.history.len());
        let has_evidence = status.evidence.is_some();
        let notice = NewEvent {
            about: &top.reference,
            namespace: if top.namespaced { namespace } else { "" },
            is_warning: !matches!(impact.known(), Some(Impact::Waiting | Impact::Recovered)),
            reason: &if *impact == Impact::Recovered {
                impact.to_string()
            } else {
                cause.to_string()
            },
            message: &event_message(status),
            occasion: &format!("{since} {impact} {changes} {message} {has_evidence}"),
        };
        self.writer.announce(notice).await;
    }
}

/// The message of a Diagnosis's Event. The description is shortened so that the fix is never cut off.
pub fn event_message(status: &DiagnosisStatus) -> String {
    let fix = diagnose::log::lasting_fix(&status.fix, !status.log.is_empty());
    let (message, evidence) = (&status.message, status.evidence.as_deref());
    let advice = diagnose::advice(message, &status.changes, evidence, &fix, EVENT_BYTES);
    format!("{}: {advice}", status.impact)
}
