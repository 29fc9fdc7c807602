//! Data that is read only for a workload that has a problem: its earlier revisions, and a container's log. Watching
//! either for a whole cluster would cost more than all other watches together.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use serde_json::Value;

use super::listings;
use crate::client::logs::ContainerLog;
use crate::client::{self, ApiFailure, Object};
use crate::diagnose::log::{Log, LogSource};
use crate::diagnose::revision::stored::{Revisions, StoredRevision};
use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::k8s::selector::equality_terms;
use crate::model::workload::Workload;
use crate::model::workload::fingerprint::Fingerprint;
use crate::policy::MOST_LOG_LINES;

/// The pause after a read that failed, or that came before the controller had made the revision.
const RETRY: Duration = Duration::seconds(5);
/// From this many workloads on, listing all the revisions of their namespace costs less than a listing for each.
const CROWD: usize = 10;
/// The templates of all these workloads' revisions are in memory together.
const MOST_AT_ONCE: usize = 50;
/// After this many failures in a row, a log is treated as empty.
const LOG_TRIES: u32 = 4;
/// A kubelet that does not answer must not hold up the reading of other logs.
const LOG_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

#[derive(Default)]
struct Retries {
    last: Option<Timestamp>,
    failures: u32,
}

impl Retries {
    /// Returns whether a try is due. If so, the try counts as a failure until it succeeds.
    fn begin(&mut self, now: Timestamp) -> bool {
        let pause = Duration::seconds(RETRY.as_secs() * i64::from(self.failures.min(12)));
        let is_time = self.last.is_none_or(|last| pause.has_passed(last, now));
        if is_time {
            (self.last, self.failures) = (Some(now), self.failures + 1);
        }
        is_time
    }
}

#[derive(Default)]
struct LookupResults {
    template: Option<Fingerprint>,
    revisions: Option<Arc<Revisions>>,
    revision_tries: Retries,
    log: Option<Arc<Log>>,
    log_tries: Retries,
}

/// A group's uid and its current pod template.
pub type LookupKey<'a> = (&'a Str, Option<Fingerprint>);

#[derive(Default)]
pub struct Lookups(Mutex<HashMap<Str, LookupResults>>);

impl Lookups {
    fn with<T>(
        &self,
        (uid, template): LookupKey<'_>,
        work: impl FnOnce(&mut LookupResults) -> T,
    ) -> T {
        let mut all = self.0.lock();
        let found = all.entry(uid.clone()).or_default();
        if found.template != template {
            *found = LookupResults {
                template,
                ..LookupResults::default()
            };
        }
        work(found)
    }

    pub fn get(
        &self,
        (uid, template): LookupKey<'_>,
    ) -> (Option<Arc<Revisions>>, Option<Arc<Log>>) {
        let all = self.0.lock();
        let found = all.get(uid).filter(|found| found.template == template);
        found.map_or((None, None), |it| (it.revisions.clone(), it.log.clone()))
    }

    pub fn forget(&self, uid: &str) {
        self.0.lock().remove(uid);
    }

    pub fn forget_all(&self) {
        self.0.lock().clear();
    }

    pub fn note_revisions(&self, workload: &Workload, stored: Vec<StoredRevision>) {
        let template = workload.fingerprint;
        let revisions = template.and_then(|it| Revisions::of(it, stored));
        self.with((&workload.meta.uid, template), |found| {
            found.revisions = revisions.map(Arc::new);
        });
    }

    pub fn note_log(&self, key: LookupKey<'_>, log: Log) {
        self.with(key, |found| {
            (found.log, found.log_tries) = (Some(Arc::new(log)), Retries::default());
        });
    }

    /// Reads the revisions of those workloads for which they are unread and a try is due. The workloads must be of one
    /// kind and one namespace. This makes one listing at most, and returns the uids of the workloads that it was for.
    pub async fn read_revisions(
        &self,
        client: &Client,
        workloads: &[Arc<Workload>],
        now: Timestamp,
    ) -> Vec<Str> {
        let most = if workloads.len() < CROWD {
            1
        } else {
            MOST_AT_ONCE
        };
        let is_due = |workload: &&Arc<Workload>| {
            self.with((&workload.meta.uid, workload.fingerprint), |it| {
                it.revisions.is_none() && it.revision_tries.begin(now)
            })
        };
        let due = Vec::from_iter(workloads.iter().filter(is_due).take(most).cloned());
        match stored_revisions(client, &due).await {
            Ok(mut stored) => {
                for workload in &due {
                    let own = stored.remove(&workload.meta.uid).unwrap_or_default();
                    self.note_revisions(workload, own);
                }
            }
            Err(error) => tracing::warn!(
                workload = due[0].label(),
                namespace = due[0].meta.namespace.as_str(),
                error = error.describe(),
                "cannot read the workload's earlier revisions; trying again later"
            ),
        }
        due.iter().map(|it| it.meta.uid.clone()).collect()
    }

    /// Reads the log unless it is up to date or in back-off. Returns whether it called the API server.
    pub async fn read_log(
        &self,
        reader: LogReader<'_>,
        key: LookupKey<'_>,
        now: Timestamp,
    ) -> bool {
        let is_time = |found: &mut LookupResults| {
            let log = found.log.as_ref();
            let is_read = log.is_some_and(|log| log.is_current(reader.source, now));
            (!is_read && found.log_tries.begin(now)).then_some(found.log_tries.failures)
        };
        let Some(tries) = self.with(key, is_time) else {
            return false;
        };
        let (head, tail) = match tokio::time::timeout(LOG_TIMEOUT, reader.head_and_tail()).await {
            Ok(Ok(read)) => read,
            Ok(Err(error)) if error.is_forbidden() => Default::default(),
            _ if tries >= LOG_TRIES => Default::default(),
            _ => return true,
        };
        let log = Log::new(reader.source, &head, &tail, reader.kept, now);
        self.note_log(key, log);
        true
    }
}

#[derive(Clone, Copy)]
pub struct LogReader<'a> {
    /// `None` if the right to read logs is missing. The log then reads as empty.
    pub client: Option<&'a Client>,
    pub namespace: &'a str,
    pub source: &'a LogSource,
    /// How many lines to keep.
    pub kept: usize,
}

impl LogReader<'_> {
    pub async fn head_and_tail(&self) -> kube::Result<(String, String)> {
        let Some(client) = self.client else {
            return Ok(Default::default());
        };
        let log = ContainerLog {
            client,
            namespace: self.namespace,
            pod: &self.source.pod,
            container: &self.source.container,
        };
        let tail = log
            .tail(MOST_LOG_LINES.into(), self.source.previous)
            .await?;
        let head = match self.source.probed_port {
            Some(_) => log.head().await.unwrap_or_default(),
            None => String::new(),
        };
        Ok((head, tail))
    }
}

/// By the workload's uid.
async fn stored_revisions(
    client: &Client,
    workloads: &[Arc<Workload>],
) -> kube::Result<HashMap<Str, Vec<StoredRevision>>> {
    let mut stored: HashMap<Str, Vec<StoredRevision>> = HashMap::new();
    let Some(Workload { kind, meta, .. }) = workloads.first().map(Arc::as_ref) else {
        return Ok(stored);
    };
    let mut selector = String::new();
    if workloads.len() == 1 {
        let api = client::workloads(client, *kind, &meta.namespace);
        let whole: Value = Object::new(api, &meta.name).get().await?;
        selector = equality_terms(&whole["spec"]["selector"]);
    }
    let cut = |object: Value| {
        StoredRevision::of(object)
            .filter(|(owner, _)| workloads.iter().any(|it| it.meta.uid == owner))
    };
    for (owner, revision) in
        listings::read_revisions(client, *kind, &meta.namespace, &selector, cut).await?
    {
        stored.entry(owner).or_default().push(revision);
    }
    Ok(stored)
}
