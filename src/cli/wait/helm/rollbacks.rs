//! `helm rollback` and `helm uninstall` die of an interrupt, and would leave the release stuck.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kube::Client;

use super::records::HelmRecords;
use crate::cli::output;
use crate::model::Str;

pub struct Rollbacks {
    records: HelmRecords,
    selector: String,
    /// Those that were stuck already.
    earlier: BTreeSet<Str>,
    last_seen: Option<Instant>,
}

impl Rollbacks {
    pub async fn from_now(client: &Client, namespace: &str, release: Option<&str>) -> Self {
        let name = release
            .map(|name| format!(",name={name}"))
            .unwrap_or_default();
        let (records, selector) = (
            HelmRecords::new(client, namespace),
            format!("status in (pending-rollback,uninstalling){name}"),
        );
        let earlier = records.list(&selector).await.unwrap_or_default();
        Self {
            records,
            selector,
            earlier: earlier.into_iter().map(|record| record.0.uid).collect(),
            last_seen: None,
        }
    }

    pub async fn is_any_under_way(&mut self) -> bool {
        if self
            .last_seen
            .is_some_and(|at| at.elapsed() < Duration::from_secs(1))
        {
            return true;
        }
        let records = self.records.list(&self.selector).await.unwrap_or_default();
        let is_under_way = records
            .iter()
            .any(|record| !self.earlier.contains(&record.0.uid));
        if is_under_way && self.last_seen.replace(Instant::now()).is_none() {
            output::note(
                "Helm is rolling back or uninstalling, which an interrupt would leave half done; waiting for it, unless Ctrl-C is pressed twice",
            );
        }
        is_under_way
    }
}
