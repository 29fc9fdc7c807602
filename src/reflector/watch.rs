//! Keeps one store equal to the API server's objects, and records when it was last known to be.
//!
//! kube's `watcher` is not used because it hides reconnections, so a quiet watch and a dead one look alike. A denial
//! must never depend on a dead watch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use kube::api::{ApiResource, ListParams, WatchEvent, WatchParams};
use kube::core::Request;
use kube::error::DiscoveryError;
use kube::{Client, Error, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::recovery::{Outcome, Recovery, WatchStep};
use crate::cache::{Contact, Health, Key, ReadError, Resource, StoreWriter};
use crate::client::{self, ApiFailure, Listing};
use crate::model::Str;
use crate::model::k8s::meta::group_of;

/// Each watch ends after this many seconds, so that even a quiet one shows that it works.
const WATCH_SECONDS: u32 = 25;
/// The API server reports an expired resourceVersion in the stream, after a 200 status. So a watch counts as working
/// only once it has delivered an event or lasted this long.
const FIRST_MOMENTS: Duration = Duration::from_secs(1);

pub struct Watch {
    pub client: Client,
    pub resource: &'static Resource,
    /// Empty for all namespaces, or for a cluster-scoped resource.
    pub namespace: Str,
    pub name: Option<Str>,
    pub store: Arc<dyn StoreWriter>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectIdentity {
    namespace: Str,
    name: Str,
    resource_version: Str,
}

#[derive(Deserialize)]
struct Identified {
    metadata: ObjectIdentity,
}

impl Watch {
    pub async fn run(self) {
        let (mut recovery, mut position) = (Recovery::new(), None);
        loop {
            let result = match (recovery.step, &mut position) {
                (WatchStep::Watch, Some((listing, version))) => self.follow(listing, version).await,
                _ => self.relist(&mut position).await,
            };
            let outcome = result.unwrap_or_else(|error| self.note_failure(&error));
            sleep(recovery.plan(outcome)).await;
        }
    }

    async fn relist(&self, position: &mut Option<(Listing, String)>) -> Result<Outcome> {
        self.store.begin_listing();
        *position = self.list().await?;
        self.store.end_listing();
        let (contact, outcome) = match position {
            Some(_) => (Contact::At(Instant::now()), Outcome::Listed),
            None => (Contact::NotServed(Instant::now()), Outcome::NotServed),
        };
        self.note_contact(contact);
        Ok(outcome)
    }

    /// Adds the objects to the store. Returns the request and version to watch from, or `None` if the resource is not
    /// served.
    pub async fn list(&self) -> Result<Option<(Listing, String)>> {
        let Some(resource) = self.served().await? else {
            return Ok(None);
        };
        let field_selector = self
            .name
            .as_ref()
            .map(|name| format!("metadata.name={name}"))
            .or(self.resource.fields.map(String::from));
        let listing = Listing {
            api: client::api(&self.client, &resource, &self.namespace),
            params: ListParams {
                field_selector,
                ..ListParams::default()
            },
            metadata_only: self.resource.metadata_only,
        };
        let mut identified = Ok(());
        let version = listing.for_each(|json| {
            if let Err(error) = self.put(json) {
                identified = Err(error);
            }
        });
        let version = version.await?;
        identified.map(|()| Some((listing, version)))
    }

    async fn served(&self) -> Result<Option<ApiResource>> {
        let wanted = self.resource;
        if !wanted.discovered {
            return Ok(Some(client::resource_of(wanted)));
        }
        match kube::discovery::group(&self.client, group_of(wanted.api_version)).await {
            Ok(group) => Ok(group
                .resources_by_stability()
                .into_iter()
                .map(|(found, _)| found)
                .find(|found| found.kind == wanted.kind)),
            Err(Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn follow(&self, listing: &Listing, version: &mut String) -> Result<Outcome> {
        let field_selector = listing.params.field_selector.clone();
        let params = WatchParams {
            field_selector,
            ..WatchParams::default()
        }
        .timeout(WATCH_SECONDS);
        let requests = Request::new(listing.api.resource_url());
        let request = if listing.metadata_only {
            requests.watch_metadata(&params, version)
        } else {
            requests.watch(&params, version)
        };
        let opened = Instant::now();
        let events = self
            .client
            .request_events::<Box<RawValue>>(request.map_err(Error::BuildRequest)?)
            .await?;
        let mut events = std::pin::pin!(events);
        let mut max_silence = FIRST_MOMENTS;
        loop {
            match timeout(max_silence, events.try_next()).await {
                Ok(event) => match event? {
                    Some(event) => *version = self.apply(event)?,
                    None => break,
                },
                Err(_) if max_silence == FIRST_MOMENTS => {}
                Err(silence) => return Err(Error::Service(silence.into())),
            }
            self.note_contact(Contact::At(Instant::now()));
            max_silence = Duration::from_secs((WATCH_SECONDS + 5).into());
        }
        if opened.elapsed() >= FIRST_MOMENTS {
            self.note_contact(Contact::At(Instant::now()));
        }
        Ok(Outcome::Ended(opened.elapsed()))
    }

    /// Applies an event to the store, and returns its resourceVersion.
    fn apply(&self, event: WatchEvent<Box<RawValue>>) -> Result<String> {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                Ok(self.put(object.get())?.1)
            }
            WatchEvent::Deleted(object) => {
                // Listeners get the final state first, since it may be the only record of how the object ended.
                let (key, version) = self.put(object.get())?;
                self.store.remove(&key);
                Ok(version)
            }
            WatchEvent::Bookmark(bookmark) => Ok(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => Err(Error::Api(status)),
        }
    }

    fn put(&self, json: &str) -> Result<(Key, String)> {
        let Identified { metadata } = serde_json::from_str(json).map_err(Error::SerdeError)?;
        let key = (metadata.namespace, metadata.name);
        if let Err(error) = self.store.put(&key, json) {
            let (namespace, name) = (key.0.as_str(), key.1.as_str());
            tracing::warn!(resource = %self.resource, namespace, name, %error, "ignoring an object");
        }
        Ok((key, metadata.resource_version.into()))
    }

    fn note_contact(&self, contact: Contact) {
        if self.store.health().problem.is_some() {
            tracing::info!(resource = %self.resource, "watching again");
        }
        self.store.set_health(Health {
            contact,
            problem: None,
        });
    }

    pub fn note_failure(&self, error: &Error) -> Outcome {
        let Health {
            mut contact,
            problem: before,
        } = self.store.health();
        let problem = Some(ReadError {
            is_forbidden: error.is_forbidden(),
            message: error.describe(),
        });
        // Any status but 404 suggests that the resource is served after all, so the empty store cannot be trusted.
        if matches!(contact, Contact::NotServed(_)) && error.code().is_some_and(|code| code != 404)
        {
            contact = Contact::Never;
        }
        if error.code() != Some(410) {
            if problem != before {
                tracing::warn!(resource = %self.resource, error = error.describe(), "cannot watch; trying again");
            }
            self.store.set_health(Health { contact, problem });
        }
        match error {
            Error::Api(status) => Outcome::Refused(status.code),
            Error::SerdeError(_) => Outcome::Unreadable,
            _ => Outcome::Unreachable,
        }
    }
}
