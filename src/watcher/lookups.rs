//! Reads, at a bounded rate, the earlier revisions and the logs that assessments have asked for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::assessments::AssessedGroup;
use super::state::{AssessmentNews, Watcher};
use crate::client::rights::Feature;
use crate::diagnose::Problem;
use crate::model::Str;
use crate::model::workload::Workload;
use crate::state::LogReader;

#[derive(Clone, Copy)]
pub enum Lookup {
    Revisions,
    Log,
}

impl Lookup {
    fn per_second(self) -> u32 {
        match self {
            Self::Revisions => 20,
            Self::Log => 5,
        }
    }

    fn is_wanted(self, problem: &Problem) -> bool {
        match self {
            Self::Revisions => problem.has_unread_revisions,
            Self::Log => problem.decision.needs_log || problem.wants_log_lines,
        }
    }

    /// Makes at most one read for the entries of a namespace, and returns the uids of those that it was for.
    async fn read(self, watcher: &Watcher, entries: &[Arc<AssessedGroup>]) -> Vec<Str> {
        match self {
            Self::Revisions => read_revisions(watcher, entries).await,
            Self::Log => {
                for entry in entries {
                    if read_log(watcher, entry).await == Some(true) {
                        return vec![entry.reference.uid.clone()];
                    }
                }
                Vec::new()
            }
        }
    }
}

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

pub async fn run(watcher: Arc<Watcher>, lookup: Lookup) {
    let mut news = AssessmentNews::default();
    loop {
        watcher.rest(Duration::from_millis(100)).await;
        if !news.is_due(&watcher) {
            continue;
        }
        let mut wanted: HashMap<Str, Vec<Arc<AssessedGroup>>> = HashMap::new();
        for entry in watcher.assessments.lock().entries().unwrap_or_default() {
            if entry
                .problem
                .as_ref()
                .is_some_and(|it| lookup.is_wanted(it))
            {
                wanted
                    .entry(entry.namespace.clone())
                    .or_default()
                    .push(entry);
            }
        }
        // A pass makes at most one read for each namespace, so that one tenant's failures cannot delay another's.
        for entries in wanted.values() {
            let uids = lookup.read(&watcher, entries).await;
            for uid in &uids {
                watcher.cache.touch(uid);
            }
            if !uids.is_empty() {
                news.go_on();
                tokio::time::sleep(Duration::from_secs(1) / lookup.per_second()).await;
            }
        }
    }
}
