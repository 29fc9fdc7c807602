//! One reconciler's way to the API server: paced, counted, and quiet about an object that keeps failing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::state::Watcher;
use crate::client::events::{self, Notice};
use crate::client::{ApiFailure, Object};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Writer {
    pub watcher: Arc<Watcher>,
    name: &'static str,
    turns: tokio::sync::Mutex<Interval>,
    /// By path: the pauses to come, and when it may be tried again.
    failing: Mutex<HashMap<String, (ExponentialBackoff, Instant)>>,
}

pub enum WriteResult {
    Done,
    /// Not tried, since the last try failed a moment ago.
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
        let mut turns = tokio::time::interval(Duration::from_secs(1) / per_second);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            watcher: watcher.clone(),
            name,
            turns: turns.into(),
            failing: Mutex::default(),
        }
    }

    pub fn is_pausing(&self, path: &str) -> bool {
        self.failing
            .lock()
            .get(path)
            .is_some_and(|(_, until)| Instant::now() < *until)
    }

    /// Logs a failure, and keeps away from the path for a while that doubles.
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
        *until = Instant::now() + pauses.next().unwrap_or(LONGEST_PAUSE);
        if !error.is_routine() {
            tracing::warn!(
                reconciler = self.name,
                path,
                error = error.describe(),
                "a call failed; it will be tried again"
            );
        }
    }

    /// A read that a write depends on, and that shares its pauses.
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
        self.turns.lock().await.tick().await;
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

    pub async fn announce(&self, notice: Notice<'_>) {
        self.turns.lock().await.tick().await;
        self.watcher.metrics.count_write(self.name, None);
        events::publish(&self.watcher.client, notice).await;
    }

    /// Logs, counts and announces what has been done to a pod or a node.
    pub async fn report(&self, action: &str, notice: Notice<'_>) {
        let (kind, name) = (notice.about.kind.as_str(), notice.about.name.as_str());
        tracing::info!(
            action,
            namespace = notice.namespace,
            kind,
            name,
            "{}",
            notice.message
        );
        self.watcher.metrics.count_action(action);
        self.announce(notice).await;
    }
}
