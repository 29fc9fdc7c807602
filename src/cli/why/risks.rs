//! Finds the workloads that work now, and whose next pod could not run.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::Client;

use crate::cli::running::RunningWorkloads;
use crate::cli::running::source::RunningSource;
use crate::cli::running::unread::Unread;
use crate::cli::targets::View;
use crate::diagnose::{self, Problem};
use crate::fit;
use crate::model::workload::Workload;

/// The first risk of each workload that has one.
pub struct FoundRisks {
    pub all: Vec<(Arc<Workload>, Problem)>,
    /// The user may read all that the watcher reads, so a Diagnosis of a risk that is not here is out of date.
    pub is_complete: bool,
    pub unread: Unread,
}

impl FoundRisks {
    /// `names` are those of the workloads that were asked for, if any were.
    pub async fn find(
        client: &Client,
        view: &View<'_>,
        namespace: &str,
        names: &BTreeSet<&str>,
    ) -> Self {
        let cluster = &view.cache.cluster;
        let mut running =
            RunningWorkloads::read(RunningSource::Live(client), cluster, &[namespace]).await;
        // A workload that has an owner may belong to one that was asked for.
        let may_be_asked = |it: &Workload| {
            names.is_empty() || names.contains(it.meta.name.as_str()) || it.meta.owner().is_some()
        };
        running
            .workloads
            .retain(|it| it.is_in_service() && may_be_asked(it));
        let found = running.risks(&view.policy).await;
        let first = |(workload, risks): (Arc<Workload>, Vec<_>)| {
            let problem = diagnose::risk::problem(&workload, risks.first()?);
            Some((workload, problem))
        };
        let reads_all = fit::needs().all(|kind| cluster.stores.health_of(kind).is_known());
        Self {
            all: found.into_iter().filter_map(first).collect(),
            is_complete: reads_all && running.unread.is_empty(),
            unread: running.unread,
        }
    }
}
