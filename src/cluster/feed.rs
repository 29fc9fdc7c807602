//! Keeps a table equal to the API server's objects, and knows when it last was.
//!
//! kube's `watcher` is not used here: it hides reconnections and bookmarks, so a quiet watch and a
//! dead one look alike, and a denial must never rest on a dead one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::StreamExt;
use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::api::{self, Api, ApiError, Query};
use super::resource::escape;
use super::table::{Identity, Sink};

pub const STALE_AFTER: Duration = Duration::from_secs(60);
/// Each watch ends after this long, so that even a quiet one gives a sign of life.
const WATCH: Duration = Duration::from_secs(25);
const LOOK_AGAIN: Duration = Duration::from_secs(3);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Milliseconds on a clock that never goes back and is never zero.
fn clock() -> u64 {
    START.elapsed().as_millis() as u64 + 1
}

#[derive(Default)]
pub struct Health {
    /// When the table was last known to be right. Zero: never. `u64::MAX`: it comes from a file.
    contact: AtomicU64,
    problem: Mutex<Option<ApiError>>,
}

impl Health {
    pub fn declare_complete(&self) {
        self.contact.store(u64::MAX, Ordering::Relaxed);
    }

    pub fn is_filled(&self) -> bool {
        self.contact.load(Ordering::Relaxed) > 0
    }

    /// How long ago the table was last right; zero until it is filled.
    pub fn age(&self) -> Duration {
        self.age_at(clock())
    }

    fn age_at(&self, now: u64) -> Duration {
        let contact = self.contact.load(Ordering::Relaxed);
        Duration::from_millis(if contact == 0 {
            0
        } else {
            now.saturating_sub(contact)
        })
    }

    pub fn problem(&self) -> Option<ApiError> {
        self.problem.lock().clone()
    }
}

#[derive(Clone)]
pub struct Feed {
    pub query: Query,
    pub sink: Arc<dyn Sink>,
}

/// How long ago the most out of date of the filled feeds was last right.
pub fn age<'a>(feeds: impl IntoIterator<Item = &'a Feed>) -> Duration {
    let now = clock();
    feeds
        .into_iter()
        .map(|feed| feed.sink.health().age_at(now))
        .max()
        .unwrap_or_default()
}

impl Feed {
    pub fn is_filled(&self) -> bool {
        self.sink.health().is_filled()
    }

    /// Filled, or known to be beyond this account's rights.
    pub fn is_settled(&self) -> bool {
        self.is_filled()
            || self
                .sink
                .health()
                .problem()
                .is_some_and(|problem| problem.is_forbidden())
    }

    /// Whether it is following the cluster right now, as far as the account's rights allow.
    pub fn is_connected(&self) -> bool {
        self.sink
            .health()
            .problem()
            .map_or(self.sink.health().age() <= STALE_AFTER, |problem| {
                problem.is_forbidden()
            })
    }

    pub fn spawn(&self, api: &Api) {
        tokio::spawn(self.clone().run(api.clone()));
    }

    /// Lists each of `parts` once, for a command that needs no more than that.
    pub async fn fill(&self, api: &Api, parts: Vec<Query>) {
        let lists = futures::stream::iter(parts)
            .map(|part| async move { self.add(api, &part).await })
            .buffer_unordered(8);
        match lists
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .find_map(Result::err)
        {
            Some(error) => *self.sink.health().problem.lock() = Some(error),
            None => self.sink.health().declare_complete(),
        }
    }

    async fn run(self, api: Api) {
        let health = self.sink.health();
        let mut position: Option<(Query, String)> = None;
        let mut failures = 0;
        loop {
            let outcome = match &mut position {
                Some((query, version)) => self.watch(&api, query, version).await,
                None => self.list(&api).await.map(|listed| position = listed),
            };
            let Err(error) = outcome else {
                self.note_contact();
                failures = 0;
                if position.is_none() {
                    sleep(LOOK_AGAIN).await;
                }
                continue;
            };
            if matches!(&error, ApiError::Refused { code, .. } if !code.is_server_error() && *code != StatusCode::TOO_MANY_REQUESTS)
                || matches!(error, ApiError::Unreadable(_))
                || error.is(StatusCode::GATEWAY_TIMEOUT)
            {
                position = None;
            }
            if !error.is(StatusCode::GONE)
                && health
                    .problem
                    .lock()
                    .replace(error.clone())
                    .is_none_or(|old| old.to_string() != error.to_string())
            {
                tracing::warn!(resource = %self.query.resource, %error, "cannot watch; trying again");
            }
            if error.is_forbidden() && health.is_filled() {
                // An account may be allowed to list and not to watch; then it lists, at this pace.
                sleep(Duration::from_secs(1)).await;
            }
            // The clock's low digits spread the replicas' retries.
            sleep(Duration::from_millis(
                (100 << failures.min(5)) + clock() % 100,
            ))
            .await;
            failures += 1;
        }
    }

    fn note_contact(&self) {
        let health = self.sink.health();
        health.contact.store(clock(), Ordering::Relaxed);
        if health.problem.lock().take().is_some() {
            tracing::info!(resource = %self.query.resource, "watching again");
        }
    }

    fn put(&self, identity: &Identity, json: &str) {
        if let Err(error) = self.sink.put(identity.key(), json) {
            let (namespace, name) = (identity.namespace.as_str(), identity.name.as_str());
            tracing::warn!(resource = %self.query.resource, namespace, name, %error, "passing over an object that cannot be read");
        }
    }

    /// Gives where to watch from; `None` if the cluster does not have the resource.
    async fn list(&self, api: &Api) -> Result<Option<(Query, String)>, ApiError> {
        self.sink.begin_list();
        let position = self.add(api, &self.query).await?;
        self.sink.end_list();
        Ok(position)
    }

    async fn add(&self, api: &Api, query: &Query) -> Result<Option<(Query, String)>, ApiError> {
        let served = if query.resource.optional {
            api.served(&query.resource).await?
        } else {
            Some(query.resource.clone())
        };
        let Some(query) = served.map(|resource| query.clone().of(resource)) else {
            return Ok(None);
        };
        let version = api
            .for_each(&query, &mut |json| {
                Identity::of(json)
                    .iter()
                    .for_each(|identity| self.put(identity, json))
            })
            .await?;
        Ok(Some((query, version)))
    }

    async fn watch(&self, api: &Api, query: &Query, version: &mut String) -> Result<(), ApiError> {
        let parameters = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            WATCH.as_secs(),
            escape(version)
        );
        let accept = if query.metadata_only {
            api::METADATA
        } else {
            api::JSON
        };
        let opened = Instant::now();
        let response = api
            .open(
                Method::GET,
                &query.path(&parameters),
                (header::ACCEPT, accept),
                Vec::new(),
            )
            .await?;
        if !response.status().is_success() {
            return Api::body(response).await.map(drop);
        }
        let mut body = response.into_body();
        let mut pending: Vec<u8> = Vec::new();
        loop {
            // A version that has expired is reported in the first moments, not by the status code.
            let frame = match timeout(Duration::from_secs(1), body.frame()).await {
                Ok(frame) => frame,
                Err(_) if opened.elapsed() < Duration::from_millis(2500) => {
                    self.note_contact();
                    continue;
                }
                Err(_) => timeout(WATCH + Duration::from_secs(5), body.frame())
                    .await
                    .map_err(|_| ApiError::Unreachable("the watch went silent".into()))?,
            };
            let Some(frame) = frame else {
                // A server that ends each watch at once is not asked again in a tight loop.
                sleep(Duration::from_millis(250).saturating_sub(opened.elapsed())).await;
                return Ok(());
            };
            let data = frame
                .map_err(ApiError::unreachable)?
                .into_data()
                .unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    *version = self.apply(&pending)?.resource_version.into();
                    pending.clear();
                }
            }
            self.note_contact();
        }
    }

    fn apply(&self, line: &[u8]) -> Result<Identity, ApiError> {
        #[derive(Deserialize)]
        struct Change<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let Change { r#type, object } = serde_json::from_slice(line)?;
        let identity = Identity::of(object.get())?;
        match r#type {
            "ERROR" => {
                return Err(ApiError::from_status(
                    StatusCode::GONE,
                    object.get().as_bytes(),
                ));
            }
            "BOOKMARK" => {}
            // The last state of a deleted object can be the only sight of how it ended.
            _ => self.put(&identity, object.get()),
        }
        if r#type == "DELETED" {
            self.sink.remove(&identity.key());
        }
        Ok(identity)
    }
}
