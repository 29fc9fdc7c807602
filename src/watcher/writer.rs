//! A reconciler's API calls, with a rate limit, metrics, and a back-off for each object whose calls fail.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::state::Watcher;
use crate::client::events::{self, NewEvent};
use crate::client::{ApiFailure, Object};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A conflict says only that the object is busy, and a longer pause would not make the next write likelier to succeed.
const LONGEST_PAUSE_AFTER_CONFLICT: Duration = Duration::from_secs(2);

pub struct Writer {
    pub watcher: Arc<Watcher>,
    name: &'static str,
    rate_limit: tokio::sync::Mutex<Interval>,
    /// By path: the back-off, and the earliest time of the next try.
    failing: Mutex<HashMap<String, (ExponentialBackoff, Instant)>>,
}

pub enum WriteResult {
    Done,
    /// The write was skipped, because the path is in back-off.
    Paused,
    Failed(kube::Error),
}

impl WriteResult {
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done)
    }
}

impl Writer {
    pub fn new(watcher: &Arc<Watcher>, name: &'static str, per_second: u32) -> Self {
        let mut rate_limit = tokio::time::interval(Duration::from_secs(1) / per_second);
        rate_limit.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            watcher: watcher.clone(),
            name,
            rate_limit: rate_limit.into(),
            failing: Mutex::default(),
        }
    }

    pub fn is_pausing(&self, path: &str) -> bool {
        let failing = self.failing.lock();
        failing
            .get(path)
            .is_some_and(|(_, until)| Instant::now() < *until)
    }

    /// Logs a failure, and doubles the path's back-off.
    fn failed(&self, path: &str, error: &kube::Error) {
        let first = Duration::from_millis(if error.code() == Some(409) { 50 } else { 1000 });
        let pauses = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(LONGEST_PAUSE)
            .without_max_times();
        let mut failing = self.failing.lock();
        failing.retain(|_, (_, until)| until.elapsed() < LONGEST_PAUSE);
        let (pauses, until) = failing
            .entry(path.into())
            .or_insert_with(|| (pauses.build(), Instant::now()));
        let longest = match error {
            kube::Error::Api(status) if status.reason == "Conflict" => LONGEST_PAUSE_AFTER_CONFLICT,
            _ => LONGEST_PAUSE,
        };
        *until = Instant::now() + pauses.next().unwrap_or(longest).min(longest);
        if !error.is_routine() {
            tracing::warn!(
                reconciler = self.name,
                path,
                error = error.describe(),
                "an API call failed; it will be tried again"
            );
        }
    }

    /// Makes a read that a write depends on. It shares the path's back-off, but not the rate limit.
    pub async fn read<T>(
        &self,
        path: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Option<T> {
        if self.is_pausing(path) {
            return None;
        }
        call.await
            .inspect_err(|error| self.failed(path, error))
            .ok()
    }

    pub async fn write<T>(
        &self,
        path: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> WriteResult {
        if self.is_pausing(path) {
            return WriteResult::Paused;
        }
        self.rate_limit.lock().await.tick().await;
        let error = call.await.err();
        self.watcher.metrics.count_write(self.name, error.as_ref());
        match &error {
            Some(error) => self.failed(path, error),
            None => drop(self.failing.lock().remove(path)),
        }
        error.map_or(WriteResult::Done, WriteResult::Failed)
    }

    pub async fn patch(&self, object: &Object, patch: Patch<Value>) -> bool {
        self.write(&object.path(), object.patch(patch))
            .await
            .is_done()
    }

    pub async fn announce(&self, notice: NewEvent<'_>) {
        self.rate_limit.lock().await.tick().await;
        self.watcher.metrics.count_write(self.name, None);
        events::publish(&self.watcher.client, notice).await;
    }

    /// Records an action on a pod or a node in the log, the metrics and an Event.
    pub async fn report(&self, action: &str, notice: NewEvent<'_>) {
        let (kind, name) = (notice.about.kind.as_str(), notice.about.name.as_str());
        let (namespace, message) = (notice.namespace, notice.message);
        tracing::info!(action, namespace, kind, name, "{message}");
        self.watcher.metrics.count_action(action);
        self.announce(notice).await;
    }
}
