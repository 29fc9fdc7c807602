//! One reconciler's way to the API server: paced, counted, and quiet about an object that keeps failing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::Watcher;
use crate::cluster::api::{ApiError, Patch};
use crate::service::events::{self, Notice};

pub struct Writer {
    pub watcher: Arc<Watcher>,
    name: &'static str,
    gap: Duration,
    next_turn: Mutex<Instant>,
    /// By path: how often writing has failed, and when it may be tried again.
    failing: Mutex<HashMap<String, (u32, Instant)>>,
}

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

impl Writer {
    pub fn new(watcher: &Arc<Watcher>, name: &'static str, per_second: u32) -> Self {
        Self {
            watcher: watcher.clone(),
            name,
            gap: Duration::from_secs(1) / per_second,
            next_turn: Mutex::new(Instant::now()),
            failing: Mutex::default(),
        }
    }

    async fn turn(&self) {
        let turn = {
            let mut next = self.next_turn.lock();
            let turn = Instant::now().max(*next);
            *next = turn + self.gap;
            turn
        };
        sleep_until(turn).await;
    }

    pub fn is_pausing(&self, path: &str) -> bool {
        self.failing
            .lock()
            .get(path)
            .is_some_and(|(_, until)| Instant::now() < *until)
    }

    /// Logs a failure, and keeps away from the path for a while that doubles.
    pub fn failed(&self, path: &str, error: &ApiError) {
        let mut failing = self.failing.lock();
        failing.retain(|_, (_, until)| until.elapsed() < LONGEST_PAUSE);
        let count = failing.get(path).map_or(0, |(count, _)| count + 1);
        let first = if error.is(StatusCode::CONFLICT) {
            Duration::from_millis(50)
        } else {
            Duration::from_secs(1)
        };
        failing.insert(
            path.into(),
            (
                count,
                Instant::now() + (first * (1 << count.min(12))).min(LONGEST_PAUSE),
            ),
        );
        if !error.is_overtaken() && !error.is(StatusCode::TOO_MANY_REQUESTS) {
            tracing::warn!(reconciler = self.name, path, %error, "a call failed; it will be tried again");
        }
    }

    async fn write(
        &self,
        path: &str,
        call: impl Future<Output = Result<Vec<u8>, ApiError>>,
    ) -> Result<Vec<u8>, Option<ApiError>> {
        if self.is_pausing(path) {
            return Err(None);
        }
        self.turn().await;
        let result = call.await;
        self.watcher
            .metrics
            .count_write(self.name, result.as_ref().err());
        match &result {
            Ok(_) => drop(self.failing.lock().remove(path)),
            Err(error) => self.failed(path, error),
        }
        result.map_err(Some)
    }

    /// `object` names what is written, for pausing. The error is `None` if nothing was tried.
    pub async fn send(
        &self,
        object: &str,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Vec<u8>, Option<ApiError>> {
        self.write(object, self.watcher.api.send(method, path, body))
            .await
    }

    pub async fn delete(&self, path: &str, preconditions: Value) -> bool {
        self.send(
            path,
            Method::DELETE,
            path,
            &serde_json::json!({"preconditions": preconditions}),
        )
        .await
        .is_ok()
    }

    pub async fn patch(&self, path: &str, patch: Patch, body: &Value) -> Option<Vec<u8>> {
        self.write(path, self.watcher.api.patch(path, patch, body))
            .await
            .ok()
    }

    pub async fn announce(&self, notice: Notice<'_>) {
        self.turn().await;
        self.watcher.metrics.count_write(self.name, None);
        events::publish(&self.watcher.api, notice).await;
    }
}
