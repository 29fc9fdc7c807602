//! Detects a running `helm rollback` or `helm uninstall`. An interrupt would kill it and leave the release stuck.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kube::Client;

use super::records::HelmRecords;
use crate::cli::output;
use crate::model::Str;

pub struct Rollbacks {
    records: HelmRecords,
    selector: String,
    /// The uids of the records that were already stuck when the command started.
    earlier: BTreeSet<Str>,
    last_seen: Option<Instant>,
}

impl Rollbacks {
    pub async fn from_now(client: &Client, namespace: &str, release: Option<&str>) -> Self {
        let name = release
            .map(|name| format!(",name={name}"))
            .unwrap_or_default();
        let records = HelmRecords::new(client, namespace);
        let selector = format!("status in (pending-rollback,uninstalling){name}");
        let earlier = records.list(&selector).await.unwrap_or_default();
        Self {
            records,
            selector,
            earlier: earlier.into_iter().map(|record| record.0.uid).collect(),
            last_seen: None,
        }
    }

    pub async fn is_any_under_way(&mut self) -> bool {
        let is_recent = |at: Instant| at.elapsed() < Duration::from_secs(1);
        if self.last_seen.is_some_and(is_recent) {
            return true;
        }
        let records = self.records.list(&self.selector).await.unwrap_or_default();
        let is_under_way = records
            .iter()
            .any(|record| !self.earlier.contains(&record.0.uid));
        if is_under_way && self.last_seen.replace(Instant::now()).is_none() {
            output::note(
                "Helm is rolling back or uninstalling, and an interrupt would leave that half done; waiting for it to finish (press Ctrl-C twice to interrupt anyway)",
            );
        }
        is_under_way
    }
}
