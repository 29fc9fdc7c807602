//! The webhook's reads for a recheck. They are shared with other reviews, and have one deadline.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, timeout_at};

use super::state::WebhookState;
use crate::cache::WatchedKind;
use crate::fit::inputs::quota_usage::NamespaceWorkloads;
use crate::fit::recheck::{FreshData, RecheckReader, WantedData};

pub struct LiveReader<'a> {
    webhook: &'a WebhookState,
    namespace: &'a str,
    arrival: Instant,
    /// How long all the reads together may take, counted from the first.
    time_limit: Duration,
    deadline: Option<Instant>,
    prefetched: Option<Result<NamespaceWorkloads, String>>,
}

impl<'a> LiveReader<'a> {
    pub fn new(
        webhook: &'a WebhookState,
        namespace: &'a str,
        arrival: Instant,
        time_limit: Duration,
    ) -> Self {
        Self {
            webhook,
            namespace,
            arrival,
            time_limit,
            deadline: None,
            prefetched: None,
        }
    }

    async fn in_time<T>(&mut self, read: impl Future<Output = Result<T, String>>) -> Option<T> {
        let (namespace, limit) = (self.namespace, self.time_limit);
        let deadline = *self.deadline.get_or_insert(Instant::now() + limit);
        let result = timeout_at(deadline, read).await;
        let result = result.unwrap_or_else(|_| Err(format!("no answer in {limit:?}")));
        if let Err(error) = &result {
            tracing::warn!(
                namespace,
                error,
                "cannot confirm a finding, so it only warns"
            );
        }
        result.ok()
    }
}

impl RecheckReader for LiveReader<'_> {
    async fn read(&mut self, wanted: &WantedData<'_>) -> Option<FreshData> {
        let (webhook, namespace, arrival) = (self.webhook, self.namespace, self.arrival);
        let (rereads, cached) = (&webhook.rereads, &webhook.cache.stores);
        // If a watch has lost touch with the API server, a read would only use up the time limit.
        let is_current =
            |kind: &WatchedKind| cached.health_of(*kind).is_current(arrival.into_std());
        if !wanted.kinds.iter().all(is_current) {
            return None;
        }
        let stores = rereads.stores(namespace, wanted.kinds.clone(), arrival);
        let pods = OptionFuture::from(wanted.pods_of.map(|old| rereads.sample_pod(old, arrival)));
        let change = wanted.change.as_ref();
        let rollback = OptionFuture::from(change.map(|change| rereads.rollback(change, arrival)));
        let workloads = OptionFuture::from(
            wanted
                .expects_workloads
                .then(|| rereads.workloads(namespace, arrival)),
        );
        let all = async {
            let (stores, pods, rollback, workloads) =
                tokio::join!(stores, pods, rollback, workloads);
            let fresh = FreshData {
                stores: stores?.over(cached),
                pods: pods.transpose()?.unwrap_or_default(),
                rollback: rollback.transpose()?.unwrap_or_default(),
            };
            Ok((fresh, workloads))
        };
        let (fresh, workloads) = self.in_time(all).await?;
        self.prefetched = workloads;
        Some(fresh)
    }

    async fn workloads(&mut self) -> Option<NamespaceWorkloads> {
        let (rereads, namespace, arrival) = (&self.webhook.rereads, self.namespace, self.arrival);
        match self.prefetched.take() {
            Some(result) => self.in_time(std::future::ready(result)).await,
            None => self.in_time(rereads.workloads(namespace, arrival)).await,
        }
    }
}
