//! Reads, at a bounded rate, the earlier revisions and the logs that assessments have asked for. A pass makes at most
//! one read for each namespace, so that one tenant's failures cannot delay another's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::assessments::AssessedGroup;
use super::pace::{Pace, PaceLimits};
use super::state::Watcher;
use crate::client::rights::Feature;
use crate::diagnose::Problem;
use crate::model::Str;
use crate::model::workload::Workload;
use crate::state::LogReader;

const PACE: PaceLimits = PaceLimits {
    least_pause: Duration::from_millis(100),
    most_percent: 10,
};
const REVISION_READS_PER_SECOND: u32 = 20;
const LOG_READS_PER_SECOND: u32 = 5;

pub async fn revisions(watcher: Arc<Watcher>) {
    let mut reads = PacedReads::new(&watcher, REVISION_READS_PER_SECOND);
    loop {
        for entries in reads.wanted(|it| it.has_unread_revisions).await {
            reads.note(&read_revisions(&watcher, &entries).await).await;
        }
    }
}

pub async fn logs(watcher: Arc<Watcher>) {
    let mut reads = PacedReads::new(&watcher, LOG_READS_PER_SECOND);
    let is_wanted = |it: &Problem| it.decision.needs_log || it.wants_log_lines;
    loop {
        for entries in reads.wanted(is_wanted).await {
            for entry in entries {
                if read_log(&watcher, &entry).await == Some(true) {
                    reads.note(std::slice::from_ref(&entry.reference.uid)).await;
                    break;
                }
            }
        }
    }
}

struct PacedReads<'a> {
    watcher: &'a Watcher,
    pace: Pace,
    per_second: u32,
}

impl<'a> PacedReads<'a> {
    fn new(watcher: &'a Watcher, per_second: u32) -> Self {
        Self {
            watcher,
            pace: Pace::new(watcher.assessments.lock().changes(), PACE),
            per_second,
        }
    }

    /// Waits for the next pass, and returns the entries of each namespace that want a read.
    async fn wanted(&mut self, is_wanted: fn(&Problem) -> bool) -> Vec<Vec<Arc<AssessedGroup>>> {
        self.pace.wait(self.watcher).await;
        self.pace.measure(|| {
            let mut wanted: HashMap<Str, Vec<Arc<AssessedGroup>>> = HashMap::new();
            let entries = self.watcher.assessments.lock().entries();
            for entry in entries.unwrap_or_default() {
                if entry.problem.as_ref().is_some_and(is_wanted) {
                    wanted
                        .entry(entry.namespace.clone())
                        .or_default()
                        .push(entry);
                }
            }
            wanted.into_values().collect()
        })
    }

    /// Takes note of one read that was made for these groups, and pauses to keep to the rate.
    async fn note(&mut self, uids: &[Str]) {
        if uids.is_empty() {
            return;
        }
        for uid in uids {
            self.watcher.reassess(uid);
        }
        self.pace.go_on();
        tokio::time::sleep(Duration::from_secs(1) / self.per_second).await;
    }
}

/// Makes at most one read, and returns the uids of the entries that it was for.
async fn read_revisions(watcher: &Watcher, entries: &[Arc<AssessedGroup>]) -> Vec<Str> {
    let cache = &watcher.cache;
    let workloads = entries
        .iter()
        .filter_map(|it| cache.workload(&it.reference.uid));
    let mut workloads: Vec<Arc<Workload>> = workloads.collect();
    workloads.sort_by_key(|it| it.kind.name());
    for of_one_kind in workloads.chunk_by(|a, b| a.kind == b.kind) {
        let read = cache
            .lookups
            .read_revisions(&watcher.client, of_one_kind, cache.now());
        let uids = read.await;
        if !uids.is_empty() {
            return uids;
        }
    }
    Vec::new()
}

/// Returns whether the API server was called, or `None` if the entry has no log.
async fn read_log(watcher: &Watcher, entry: &AssessedGroup) -> Option<bool> {
    let (cache, problem) = (&watcher.cache, entry.problem.as_ref()?);
    let labels = watcher.cluster().namespace_labels(&entry.namespace);
    let kept = watcher.cluster().policy().diagnose_in(&labels).log_lines;
    let reader = LogReader {
        client: watcher.has(Feature::ReadLogs).then_some(&watcher.client),
        namespace: &entry.namespace,
        source: problem.log_source.as_ref()?,
        kept: kept.0.into(),
    };
    let key = (&entry.reference.uid, problem.seen_revision.template);
    Some(cache.lookups.read_log(reader, key, cache.now()).await)
}
