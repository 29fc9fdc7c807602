//! Keeps one `Diagnosis` for each troubled top-level workload, with an Event and a log line for each change.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use http::Method;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::survey::Entry;
use super::writer::Writer;
use super::{Watcher, timed};
use crate::cluster::owners::{Owners, Sighting, Top};
use crate::cluster::resource::DIAGNOSES;
use crate::cluster::table::{Key, Sink};
use crate::diagnose::record::{self, Diagnosis, Observation, Status, Step};
use crate::model::Str;
use crate::model::cause::Impact;
use crate::model::meta::Reference;
use crate::service::events::Notice;

const WRITES_PER_SECOND: u32 = 100;
const AT_ONCE: usize = 8;
/// A Diagnosis that vanishes, as when the garbage collector finds its owner gone, is not made again sooner.
const RECREATE_AFTER: Duration = Duration::from_secs(60);

struct Records {
    writer: Writer,
    owners: Owners,
    /// By the unit's uid, with the owner that it had when this was worked out.
    tops: Mutex<HashMap<Str, (Option<Reference>, Top)>>,
    /// What could not be stored, as when the CRD is gone. Events and log lines go on from this.
    unstored: Mutex<HashMap<Key, (Top, Status)>>,
    created: Mutex<HashMap<Str, Instant>>,
}

struct Task {
    key: Key,
    top: Top,
    stored: Option<Arc<Diagnosis>>,
    step: Step,
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "records", WRITES_PER_SECOND);
    let records = Records {
        writer,
        owners: Owners::new(watcher.api.clone()),
        tops: Mutex::default(),
        unstored: Mutex::default(),
        created: Mutex::default(),
    };
    let mut cost = Duration::ZERO;
    loop {
        watcher.rest(Duration::from_millis(150), cost / 3).await;
        let entries: Vec<Arc<Entry>> = match &*watcher.board.lock() {
            board if board.is_complete => board.entries.values().cloned().collect(),
            _ => continue,
        };
        records.find_tops(&entries).await;
        let tasks;
        (tasks, cost) = timed(|| records.plan(&entries));
        // A long queue is planned again as it goes, so that what is written is never old news.
        let batch = tasks.into_iter().take(WRITES_PER_SECOND as usize * 2);
        futures::stream::iter(batch)
            .for_each_concurrent(AT_ONCE, |task| records.carry_out(task))
            .await;
    }
}

impl Records {
    fn watcher(&self) -> &Watcher {
        &self.writer.watcher
    }

    async fn find_tops(&self, entries: &[Arc<Entry>]) {
        let unknown: Vec<Arc<Entry>> = {
            let mut tops = self.tops.lock();
            let mut before = std::mem::take(&mut *tops);
            let mut carry_over = |entry: &Entry| {
                before
                    .remove_entry(&entry.reference.uid)
                    .filter(|(_, (owner, _))| *owner == entry.owner)
            };
            entries
                .iter()
                .filter(|entry| {
                    carry_over(entry)
                        .map(|(uid, top)| tops.insert(uid, top))
                        .is_none()
                })
                .cloned()
                .collect()
        };
        let find = |entry: Arc<Entry>| async move {
            let topic = format!("the owners of {} in {}", entry.reference, entry.namespace);
            if self.writer.is_pausing(&topic) {
                return;
            }
            match self
                .owners
                .top(&entry.namespace, &entry.reference, entry.owner.as_ref())
                .await
            {
                Ok(top) => {
                    let top = Top {
                        namespaced: top.namespaced && !entry.namespace.is_empty(),
                        ..top
                    };
                    self.tops
                        .lock()
                        .insert(entry.reference.uid.clone(), (entry.owner.clone(), top));
                }
                Err(error) => self.writer.failed(&topic, &error),
            }
        };
        futures::stream::iter(unknown)
            .for_each_concurrent(AT_ONCE, find)
            .await;
    }

    fn plan(&self, entries: &[Arc<Entry>]) -> Vec<Task> {
        let watcher = self.watcher();
        let mut seen: BTreeMap<Key, (Top, Observation)> = BTreeMap::new();
        let (tops, stalls, unstored) = (
            self.tops.lock(),
            watcher.board.lock().stalls.clone(),
            self.unstored.lock(),
        );
        let mut entries: Vec<&Arc<Entry>> = entries.iter().collect();
        entries.sort_by(|a, b| b.reference.name.cmp(&a.reference.name));
        let mut unsure = Vec::new();
        for entry in entries {
            let Some((_, top)) = tops.get(&entry.reference.uid) else {
                unsure.push(&entry.namespace);
                continue;
            };
            let namespace = if entry.namespace.is_empty() {
                watcher.home.as_str().into()
            } else {
                entry.namespace.clone()
            };
            let key = (namespace, record::object_name(&top.reference).into());
            let (_, observation) = seen
                .entry(key)
                .or_insert_with(|| (top.clone(), Observation::default()));
            observation.include(
                entry.trouble.as_ref(),
                (!entry.serving).then_some(entry.since),
            );
            observation
                .stalls
                .extend(stalls.get(&entry.reference.uid).cloned());
        }
        // Where an owner could not be found out, a diagnosis with no unit behind it proves no recovery.
        let stored = watcher.diagnoses.all().into_iter().map(|diagnosis| {
            let Diagnosis { metadata, spec, .. } = &*diagnosis;
            let uid = metadata
                .owner_references
                .first()
                .map(|owner| owner.uid.clone())
                .unwrap_or_default();
            (
                (metadata.namespace.clone(), metadata.name.clone()),
                Top {
                    reference: Reference {
                        uid,
                        ..spec.workload.clone()
                    },
                    namespaced: true,
                },
            )
        });
        for (key, top) in stored
            .chain(
                unstored
                    .iter()
                    .map(|(key, (top, _))| (key.clone(), top.clone())),
            )
            .filter(|(key, _)| !unsure.contains(&&key.0))
        {
            seen.entry(key)
                .or_insert_with(|| (top, Observation::default()));
        }

        let now = Timestamp::now();
        let task = |(key, (top, observation)): (Key, (Top, Observation))| {
            let stored = watcher.diagnoses.get(&key.0, &key.1);
            let is_its_own = |diagnosis: &&Diagnosis| {
                diagnosis
                    .metadata
                    .owner_references
                    .iter()
                    .all(|owner| owner.uid == top.reference.uid)
            };
            let pending = unstored.get(&key).map(|(_, status)| status);
            let known = pending.or(stored
                .as_deref()
                .filter(is_its_own)
                .and_then(|diagnosis| diagnosis.status.as_ref()));
            let is_pausing = || self.writer.is_pausing(&DIAGNOSES.object(&key.0, &key.1));
            let is_too_soon = || {
                known.is_none()
                    && self
                        .created
                        .lock()
                        .get(&top.reference.uid)
                        .is_some_and(|at| at.elapsed() < RECREATE_AFTER)
            };
            let step = match record::next(known, &observation, now) {
                Step::Keep => Step::Refresh(pending.filter(|_| !is_pausing())?.clone()),
                _ if is_too_soon() || (pending.is_none() && is_pausing()) => return None,
                step => step,
            };
            Some(Task {
                key,
                top,
                stored,
                step,
            })
        };
        let mut tasks: Vec<Task> = seen.into_iter().filter_map(task).collect();
        tasks.sort_by_key(|task| !matches!(task.step, Step::Change(_)));
        tasks
    }

    async fn carry_out(
        &self,
        Task {
            key,
            mut top,
            stored,
            step,
        }: Task,
    ) {
        let path = DIAGNOSES.object(&key.0, &key.1);
        let (status, is_change) = match step {
            Step::Change(status) => (status, true),
            Step::Refresh(status) => (status, false),
            Step::Keep | Step::Delete => return self.delete(&key, stored.as_deref()).await,
        };
        if status.impact == Impact::Recovered {
            // A workload that has been deleted has not recovered.
            match self.owners.look(&key.0, &top.reference).await {
                Ok(Sighting::Gone | Sighting::Present { deleting: true, .. }) => {
                    return self.delete(&key, stored.as_deref()).await;
                }
                Ok(Sighting::Present { namespaced, .. } | Sighting::Hidden { namespaced }) => {
                    top.namespaced = namespaced
                }
                Err(error) => return self.writer.failed(&path, &error),
            }
        }

        let Reference {
            api_version,
            kind,
            name,
            uid,
            ..
        } = &top.reference;
        let mut object = json!({
            "apiVersion": DIAGNOSES.api_version,
            "kind": DIAGNOSES.kind,
            "metadata": {"name": key.1},
            "spec": {"workload": {"apiVersion": api_version, "kind": kind, "name": name}},
            "status": status,
        });
        if !uid.is_empty() {
            object["metadata"]["ownerReferences"] =
                json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}]);
        }
        // Naming the version means that of two writers, one a former leader, only one makes the Event.
        let written = match &stored {
            Some(stored) => {
                object["metadata"]["resourceVersion"] =
                    stored.metadata.resource_version.as_str().into();
                object["metadata"]["labels"] = json!(stored.metadata.labels);
                object["metadata"]["annotations"] = json!(stored.metadata.annotations);
                self.writer.send(&path, Method::PUT, &path, &object).await
            }
            None => {
                self.writer
                    .send(&path, Method::POST, &DIAGNOSES.collection(&key.0), &object)
                    .await
            }
        };
        match written {
            Ok(json) => {
                self.unstored.lock().remove(&key);
                let _ = self
                    .watcher()
                    .diagnoses
                    .put(key.clone(), &String::from_utf8_lossy(&json));
                if stored.is_none() {
                    let mut created = self.created.lock();
                    created.retain(|_, at| at.elapsed() < RECREATE_AFTER);
                    created.insert(uid.clone(), Instant::now());
                }
            }
            Err(error)
                if error.as_ref().is_none_or(|error| {
                    error.is_forbidden() || (error.is_not_found() && stored.is_none())
                }) =>
            {
                if let Some(error) = error.filter(|error| error.is_not_found()) {
                    tracing::warn!(path, %error, "cannot store a Diagnosis; is its CustomResourceDefinition installed?");
                }
                self.unstored
                    .lock()
                    .insert(key.clone(), (top.clone(), status.clone()));
            }
            Err(_) => return,
        }
        if is_change {
            self.announce(&key, &top, &status).await;
        }
        if status.impact == Impact::Recovered {
            self.unstored.lock().remove(&key);
        }
    }

    async fn delete(&self, key: &Key, stored: Option<&Diagnosis>) {
        self.unstored.lock().remove(key);
        if let Some(stored) = stored
            && self
                .writer
                .delete(
                    &DIAGNOSES.object(&key.0, &key.1),
                    json!({"resourceVersion": stored.metadata.resource_version}),
                )
                .await
        {
            self.watcher().diagnoses.remove(key);
        }
    }

    async fn announce(&self, (namespace, _): &Key, top: &Top, status: &Status) {
        let Status {
            impact,
            cause,
            message,
            fix,
            ..
        } = status;
        let (kind, name) = (top.reference.kind.as_str(), top.reference.name.as_str());
        tracing::info!(namespace = namespace.as_str(), kind, name, %impact, %cause, affected_pods = status.affected_pods, fix, "{message}");
        self.watcher().metrics.count_change(status);
        let fix = if fix.is_empty() {
            String::new()
        } else {
            format!(". Fix: {fix}")
        };
        self.writer
            .announce(Notice {
                about: &top.reference,
                namespace: if top.namespaced { namespace } else { "" },
                is_warning: !matches!(impact, Impact::Waiting | Impact::Recovered),
                reason: &if *impact == Impact::Recovered {
                    impact.to_string()
                } else {
                    cause.to_string()
                },
                message: &format!("{impact}: {message}{fix}"),
                occasion: &format!(
                    "{} {impact} {} {message}",
                    status.since,
                    status.history.len()
                ),
            })
            .await;
    }
}
