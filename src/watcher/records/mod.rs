//! Keeps one `Diagnosis` for each troubled top-level workload, with an Event and a log line for each change.

pub mod plan;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, PostParams};
use parking_lot::Mutex;
use serde_json::json;

use self::plan::{RecordInputs, RecordMemory, Task};
use super::assessments::AssessedGroup;
use super::state::Watcher;
use super::writer::{WriteResult, Writer};
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::cache::{Key, Watched};
use crate::client::events::Notice;
use crate::client::owners::{OwnerState, Owners, Top};
use crate::client::{self, ApiFailure, Object};
use crate::diagnose;
use crate::diagnose::record::RecordStep;
use crate::model::api::cause::Impact;
use crate::model::api::diagnosis::{Diagnosis, DiagnosisStatus};
use crate::model::k8s::meta::Reference;

const WRITES_PER_SECOND: u32 = 100;
const AT_ONCE: usize = 8;
/// What is left of an Event's message after the impact.
const EVENT_BYTES: usize = 980;

struct DiagnosisWriter {
    writer: Writer,
    owners: Owners,
    resource: ApiResource,
    progress: Mutex<RecordMemory>,
}

pub async fn run(watcher: Arc<Watcher>) {
    let records = DiagnosisWriter {
        writer: Writer::new(&watcher, "records", WRITES_PER_SECOND),
        owners: Owners::new(watcher.client.clone()),
        resource: client::resource_of(&Diagnoses::RESOURCE),
        progress: Mutex::default(),
    };
    let mut cost = Duration::ZERO;
    loop {
        watcher.rest(Duration::from_millis(150), cost / 3).await;
        let Some(entries) = watcher.assessments.lock().entries() else {
            continue;
        };
        records.find_tops(&entries).await;
        let started = Instant::now();
        let mut tasks = records.plan(&entries);
        cost = started.elapsed();
        // A long queue is planned again as it goes, so that what is written is never old news.
        tasks.truncate(WRITES_PER_SECOND as usize * 2);
        futures::stream::iter(tasks)
            .for_each_concurrent(AT_ONCE, |task| records.carry_out(task))
            .await;
    }
}

impl DiagnosisWriter {
    fn object(&self, (namespace, name): &Key) -> Object {
        Object::new(
            client::api(&self.writer.watcher.client, &self.resource, namespace),
            name,
        )
    }

    async fn find_tops(&self, entries: &[Arc<AssessedGroup>]) {
        let mut before = std::mem::take(&mut self.progress.lock().tops);
        let mut unknown = Vec::new();
        for entry in entries {
            match before.remove_entry(&entry.reference.uid) {
                Some((uid, known)) if known.0 == entry.owner => {
                    drop(self.progress.lock().tops.insert(uid, known))
                }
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
                self.progress
                    .lock()
                    .tops
                    .insert(entry.reference.uid.clone(), (entry.owner.clone(), top));
            }
        };
        futures::stream::iter(unknown)
            .for_each_concurrent(AT_ONCE, find)
            .await;
    }

    fn plan(&self, entries: &[Arc<AssessedGroup>]) -> Vec<Task> {
        let watcher = &self.writer.watcher;
        let stalls = watcher.assessments.lock().stalls.clone();
        let keyed = |stored: Arc<Diagnosis>| {
            (
                (
                    stored.metadata.namespace.clone(),
                    stored.metadata.name.clone(),
                ),
                stored,
            )
        };
        let state = RecordInputs {
            entries,
            stalls: &stalls,
            stored: &watcher
                .cache
                .store::<Diagnoses>()
                .all()
                .into_iter()
                .map(keyed)
                .collect(),
            own_namespace: &watcher.cluster().own_namespace,
            is_pausing: &|key| self.writer.is_pausing(&self.object(key).path()),
        };
        plan::plan(&state, &mut self.progress.lock(), watcher.cache.now())
    }

    async fn carry_out(&self, mut task: Task) {
        let (RecordStep::Change(status)
        | RecordStep::Evidence(status)
        | RecordStep::Refresh(status)) = &task.step
        else {
            return self.delete(&task).await;
        };
        let is_over = status.impact == Impact::Recovered;
        if is_over {
            // A workload that has been deleted has not recovered.
            let look = self.owners.look(&task.key.0, &task.top.reference);
            match self
                .writer
                .read(&format!("the workload of {:?}", task.key), look)
                .await
            {
                None => return,
                Some(OwnerState::Gone | OwnerState::Present { deleting: true, .. }) => {
                    return self.delete(&task).await;
                }
                Some(
                    OwnerState::Present { namespaced, .. } | OwnerState::Hidden { namespaced },
                ) => task.top.namespaced = namespaced,
            }
        }
        match self.store(&task, status).await {
            WriteResult::Done => self.note_written(&task),
            WriteResult::Failed(error)
                if !(error.is_forbidden() || (error.is_not_found() && task.stored.is_none())) =>
            {
                return;
            }
            unwritten => {
                if matches!(unwritten, WriteResult::Failed(error) if error.is_not_found()) {
                    tracing::warn!(
                        name = task.key.1.as_str(),
                        "cannot store a Diagnosis; is its CustomResourceDefinition installed?"
                    );
                }
                self.progress
                    .lock()
                    .unstored
                    .insert(task.key.clone(), (task.top.clone(), status.clone()));
            }
        }
        if is_over {
            self.progress.lock().unstored.remove(&task.key);
        }
        if matches!(task.step, RecordStep::Change(_)) {
            self.writer.watcher.metrics.count_change(status);
        }
        if !matches!(task.step, RecordStep::Refresh(_)) {
            self.announce(&task.key.0, &task.top, status).await;
        }
    }

    async fn store(
        &self,
        Task {
            key, top, stored, ..
        }: &Task,
        status: &DiagnosisStatus,
    ) -> WriteResult {
        let Reference {
            api_version,
            kind,
            name,
            uid,
            ..
        } = &top.reference;
        let mut metadata = json!({"name": key.1});
        if !uid.is_empty() {
            metadata["ownerReferences"] =
                json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}]);
        }
        if let Some(stored) = stored {
            // Naming the version means that of two writers, one a former leader, only one makes the Event.
            metadata["resourceVersion"] = json!(stored.metadata.resource_version);
            metadata["labels"] = json!(stored.metadata.labels);
            metadata["annotations"] = json!(stored.metadata.annotations);
        }
        let spec = json!({"workload": {"apiVersion": api_version, "kind": kind, "name": name}});
        let mut diagnosis = DynamicObject::new(&key.1, &self.resource)
            .data(json!({"spec": spec, "status": status}));
        diagnosis.metadata = serde_json::from_value(metadata).unwrap_or_default();
        let (object, params) = (self.object(key), PostParams::default());
        match stored {
            Some(_) => {
                self.writer
                    .write(
                        &object.path(),
                        object.api.replace(&key.1, &params, &diagnosis),
                    )
                    .await
            }
            None => {
                self.writer
                    .write(&object.path(), object.api.create(&params, &diagnosis))
                    .await
            }
        }
    }

    fn note_written(
        &self,
        Task {
            key, top, stored, ..
        }: &Task,
    ) {
        let (mut progress, now) = (self.progress.lock(), Timestamp::now());
        progress.unstored.remove(key);
        let version = stored
            .as_ref()
            .map(|stored| stored.metadata.resource_version.clone());
        progress
            .replaced
            .insert(key.clone(), (version.unwrap_or_default(), now));
        if stored.is_none() {
            progress.created.insert(top.reference.uid.clone(), now);
        }
    }

    async fn delete(&self, task: &Task) {
        self.progress.lock().unstored.remove(&task.key);
        let (Some(stored), object) = (&task.stored, self.object(&task.key)) else {
            return;
        };
        self.progress.lock().created.remove(&task.top.reference.uid);
        let deletion = object.delete(None, Some(&stored.metadata.resource_version));
        if self.writer.write(&object.path(), deletion).await.is_done() {
            self.note_written(task);
        }
    }

    async fn announce(&self, namespace: &str, top: &Top, status: &DiagnosisStatus) {
        let DiagnosisStatus {
            impact,
            cause,
            message,
            fix,
            affected_pods,
            since,
            ..
        } = status;
        let (kind, name) = (top.reference.kind.as_str(), top.reference.name.as_str());
        tracing::info!(namespace, kind, name, %impact, %cause, affected_pods, fix, "{message}");
        let evidence = status.evidence.as_deref();
        let fix = diagnose::log::lasting_fix(fix, !status.log.is_empty());
        let advice = diagnose::advice(message, &status.changes, evidence, &fix, EVENT_BYTES);
        let notice = Notice {
            about: &top.reference,
            namespace: if top.namespaced { namespace } else { "" },
            is_warning: !matches!(impact.known(), Some(Impact::Waiting | Impact::Recovered)),
            reason: &if *impact == Impact::Recovered {
                impact.to_string()
            } else {
                cause.to_string()
            },
            message: &format!("{impact}: {advice}"),
            occasion: &format!(
                "{since} {impact} {} {message} {}",
                status.history.len(),
                evidence.is_some()
            ),
        };
        self.writer.announce(notice).await;
    }
}
