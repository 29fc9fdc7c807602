//! Queues Report entries in memory and stores them in the background, so that no review waits for the API server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;

use super::stored;
use crate::client::ApiFailure;
use crate::diagnose::Problem;
use crate::fit::Verdict;
use crate::model::Str;
use crate::model::api::report::{NOT_YET, ReportEntry, ReportRecord};
use crate::model::clock::Clock;
use crate::model::workload::Workload;

const BETWEEN_WRITES: Duration = Duration::from_secs(3);
/// Once this many entries are queued in all, a namespace may queue only `SHARE` entries.
const MOST_WAITING: usize = 10_000;
const SHARE: usize = 5;

#[derive(Default)]
struct PendingEntries {
    records: HashMap<Str, ReportRecord>,
    entries: usize,
}

#[derive(Clone, Default)]
pub struct Recorder {
    clock: Clock,
    waiting: Arc<Mutex<PendingEntries>>,
    /// Held while storing, so that the last flush of a process waits for one that is under way.
    flushing: Arc<tokio::sync::Mutex<()>>,
}

impl Recorder {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            ..Self::default()
        }
    }

    fn note(&self, namespace: &str, entry: ReportEntry) {
        let PendingEntries { records, entries } = &mut *self.waiting.lock();
        let record = records.entry(namespace.into()).or_default();
        let before = record.entries.len();
        if *entries >= MOST_WAITING && before >= SHARE {
            record.crowded_until = record.crowded_until.max(Some(entry.last));
            return;
        }
        record.add(entry);
        *entries += record.entries.len() - before;
    }

    /// Adds one entry for each check that has a finding. If `is_scale`, `workload` is the object before the scaling.
    pub fn note_verdict(&self, workload: &Workload, verdict: &Verdict, is_scale: bool) {
        let (mut checks, now) = (Vec::new(), self.clock.now());
        for ruling in &verdict.rulings {
            let (check, message) = (ruling.found.check.name, &ruling.found.finding.message);
            if !checks.contains(&check) {
                checks.push(check);
                let severity = ruling.severity.name();
                let mut entry = ReportEntry::new(severity, check, workload, message, now);
                entry.generation += i64::from(is_scale);
                self.note(&workload.meta.namespace, entry);
            }
        }
    }

    /// Adds an entry for an ended deploy. `verdict` is `ENDED` or `WOULD_END`.
    pub fn note_ending(
        &self,
        verdict: &str,
        workload: &Workload,
        problem: &Problem,
        now: Timestamp,
    ) {
        let cause = problem.cause.to_string();
        let mut entry = ReportEntry::new(verdict, &cause, workload, &problem.message, now);
        (entry.template, entry.outcome) = (workload.fingerprint, NOT_YET.into());
        self.note(&workload.meta.namespace, entry);
    }

    pub async fn run(self, client: Client) {
        loop {
            tokio::time::sleep(BETWEEN_WRITES).await;
            self.flush(&client).await;
        }
    }

    pub async fn flush(&self, client: &Client) {
        let _flushing = self.flushing.lock().await;
        let records = std::mem::take(&mut *self.waiting.lock()).records;
        let store = |(namespace, record)| self.store(client, namespace, record);
        futures::stream::iter(records)
            .for_each_concurrent(4, store)
            .await;
    }

    async fn store(&self, client: &Client, namespace: Str, record: ReportRecord) {
        let now = self.clock.now();
        let attempt = || stored::edit(client, &namespace, now, |it| it.absorb(record.clone()));
        let result = match attempt().await {
            Err(error) if error.code() == Some(409) => attempt().await,
            other => other,
        };
        let Err(error) = result else { return };
        // Other errors would recur, as when the namespace is being deleted or the chart is older than this program.
        if error
            .code()
            .is_none_or(|code| matches!(code, 409 | 429 | 500..))
        {
            for entry in record.entries {
                self.note(&namespace, entry);
            }
        } else {
            tracing::warn!(
                namespace = namespace.as_str(),
                error = error.describe(),
                "cannot add to the Report"
            );
        }
    }
}
