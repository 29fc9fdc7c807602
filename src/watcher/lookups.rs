//! Reads, at a bounded rate, the earlier revisions and the logs that assessments have asked for.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::assessments::AssessedGroup;
use super::state::Watcher;
use crate::client::rights::Feature;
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

    /// Returns whether the API server was called, or `None` if the entry needs no lookup.
    async fn read(self, watcher: &Watcher, entry: &AssessedGroup) -> Option<bool> {
        let (client, cache) = (&watcher.client, &watcher.cache);
        let (lookups, problem, now) = (&cache.lookups, entry.problem.as_ref()?, cache.now());
        match self {
            Self::Revisions if problem.has_unread_revisions => {
                let workload = cache.workload(&entry.reference.uid)?;
                Some(lookups.read_revisions(client, &workload, now).await)
            }
            Self::Log if problem.decision.needs_log || problem.wants_log_lines => {
                let labels = watcher.cluster().namespace_labels(&entry.namespace);
                let kept = watcher.cluster().policy().diagnose_in(&labels).log_lines;
                let reader = LogReader {
                    client: watcher.has(Feature::ReadLogs).then_some(client),
                    namespace: &entry.namespace,
                    source: problem.log_source.as_ref()?,
                    kept: kept.0.into(),
                };
                let key = (&entry.reference.uid, problem.seen_revision.template);
                Some(lookups.read_log(reader, key, now).await)
            }
            _ => None,
        }
    }
}

pub async fn run(watcher: Arc<Watcher>, lookup: Lookup) {
    loop {
        watcher.rest(Duration::from_millis(100)).await;
        let entries = watcher.assessments.lock().entries().unwrap_or_default();
        // A pass makes at most one call for each namespace, so that one tenant's failures cannot delay another's.
        let mut served = HashSet::new();
        for entry in entries {
            if !served.contains(&entry.namespace)
                && lookup.read(&watcher, &entry).await == Some(true)
            {
                served.insert(entry.namespace.clone());
                watcher.cache.touch(&entry.reference.uid);
                tokio::time::sleep(Duration::from_secs(1) / lookup.per_second()).await;
            }
        }
    }
}
