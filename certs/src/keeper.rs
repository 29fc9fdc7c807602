//! The loop that every replica runs. There is no leader: each write carries the resourceVersion that was
//! read, so only one of several concurrent writes succeeds.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::runtime::watcher;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::authority::Authority;
use crate::error::Error;
use crate::options::Options;
use crate::pair::{Pair, random_name};
use crate::registration::{self, Published, Registrations};
use crate::secret::{self, Slot};
use crate::shared::Shared;

/// Time for every API server to see a new `caBundle`.
const PROPAGATION: Duration = Duration::from_secs(2);
const AT_ONCE: Duration = Duration::from_millis(10);
const SOON: Duration = Duration::from_millis(500);
const IDLE: Duration = Duration::from_secs(30);

pub struct Keeper {
    client: kube::Client,
    secrets: Api<Secret>,
    registrations: [Api<DynamicObject>; 2],
    options: Options,
    shared: Arc<Shared>,
    replica: String,
    // When this replica first saw each CA in that state. Using local times means that clocks need not agree.
    published_since: HashMap<String, Instant>,
    unused_since: HashMap<String, Instant>,
}

impl Keeper {
    pub fn new(client: kube::Client, options: Options, shared: Arc<Shared>) -> Self {
        Self {
            secrets: Api::namespaced(client.clone(), &options.namespace),
            registrations: registration::apis(&client),
            client,
            options,
            shared,
            replica: random_name(),
            published_since: HashMap::new(),
            unused_since: HashMap::new(),
        }
    }

    pub async fn run(mut self) {
        let secrets = Api::namespaced_with(
            self.client.clone(),
            &self.options.namespace,
            &ApiResource::erase::<Secret>(&()),
        );
        let watched = self
            .registrations
            .clone()
            .map(|api| (api, &self.options.registration))
            .into_iter()
            .chain([(secrets, &self.options.secret)]);
        let watches = watched.map(|(api, name): (Api<DynamicObject>, _)| {
            let config = watcher::Config::default()
                .fields(&format!("metadata.name={name}"))
                .timeout(60);
            watcher(api, config)
                .then(|event| {
                    sleep(if event.is_ok() {
                        Duration::ZERO
                    } else {
                        PROPAGATION
                    })
                })
                .boxed()
        });
        let mut changes = futures::stream::select_all(watches).ready_chunks(32);
        let shared = self.shared.clone();
        loop {
            let outcome = timeout(Duration::from_secs(8), self.reconcile())
                .await
                .map_err(Error::during("reach the API server"));
            let (wait, problem) = outcome
                .flatten()
                .map_or_else(|error| (SOON * 2, Some(error)), |wait| (wait, None));
            let before = shared.problem.swap(problem.clone().map(Arc::new));
            if let Some(error) =
                problem.filter(|error| before.is_none_or(|before| before.0 != error.0))
            {
                tracing::warn!(%error, "cannot keep the certificate; trying again");
            }
            tokio::select! {
                () = shared.leaving.notified() => break,
                () = sleep(wait) => {}
                // The pause keeps two writers that disagree from spinning.
                _ = changes.next() => sleep(AT_ONCE * 2).await,
            }
        }
        if !self.options.external {
            let patch =
                json!({"metadata": {"annotations": {secret::claim_key(&self.replica): null}}});
            let _ = self
                .secrets
                .patch(
                    &self.options.secret,
                    &PatchParams::default(),
                    &Patch::Merge(patch),
                )
                .await;
        }
    }

    /// Updates the Secret, the served certificate and the `caBundle`. Returns the time until the next run.
    async fn reconcile(&mut self) -> Result<Duration, Error> {
        // Read the registrations first, so that the Secret is at least as new as every CA in them.
        let registrations =
            Registrations::read(&self.registrations, &self.options.registration).await?;
        let published = registrations.published().map(Arc::new);
        self.shared.published.store(published.clone());
        let published = published.ok_or_else(|| {
            Error(format!(
                "the webhook registration \"{}\" does not exist",
                self.options.registration
            ))
        })?;
        track_since(
            &mut self.published_since,
            published.everywhere.iter().map(Authority::id).collect(),
        );

        let mut secret = self.read_secret().await?;
        if !self.options.external {
            let before = secret.clone();
            self.advance(&mut secret, &published)?;
            if secret != before {
                let written = self
                    .secrets
                    .replace(&self.options.secret, &PostParams::default(), &secret)
                    .await;
                return ignore_conflict(written)
                    .map(|_| AT_ONCE)
                    .map_err(Error::during("write the Secret"));
            }
        }

        let [current, next] = [Slot::Current, Slot::Next]
            .map(|slot| Pair::parse(&slot.read(&secret), &published.names).map(Arc::new));
        let next = next.ok().filter(|_| !self.options.external);
        let switched = current
            .as_ref()
            .is_ok_and(|current| self.serve(current, &published));
        let served = self.shared.served.load_full();
        let in_use = [current.as_ref().ok(), next.as_ref(), served.as_ref()];
        let in_use: BTreeSet<Authority> = in_use
            .into_iter()
            .flatten()
            .flat_map(|pair| pair.authorities.clone())
            .collect();
        let bundle = self.bundle(in_use, &published, &secret);
        let wrote = !bundle.is_empty()
            && ignore_conflict(registrations.publish(&bundle).await)
                .map_err(Error::during("write the caBundle"))?
                != Some(false);

        match current {
            _ if wrote || switched => Ok(AT_ONCE),
            Err(error) if self.options.external => Err(Error(format!(
                "the Secret \"{}\" cannot be served: {error}",
                self.options.secret
            ))),
            Ok(current)
                if next.is_none()
                    && self.unused_since.is_empty()
                    && served.is_some_and(|served| served.key.cert == current.key.cert) =>
            {
                Ok(if self.options.external {
                    IDLE
                } else {
                    current
                        .due_in(self.options.lifetime, Timestamp::now())
                        .clamp(SOON / 5, IDLE)
                })
            }
            _ => Ok((self.overlap() / 10)
                .max(SOON)
                .min(if self.shared.served.load().is_some() {
                    PROPAGATION
                } else {
                    SOON
                })),
        }
    }

    async fn read_secret(&self) -> Result<Secret, Error> {
        let name = &self.options.secret;
        match self
            .secrets
            .get_opt(name)
            .await
            .map_err(Error::during("read the Secret"))?
        {
            Some(secret) => Ok(secret),
            None if self.options.external => {
                Err(Error(format!("the Secret \"{name}\" does not exist")))
            }
            None => {
                // RBAC can limit an apply by name, but not a create. The Secret is empty, so a race is harmless.
                let empty = Patch::Apply(
                    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}),
                );
                self.secrets
                    .patch(name, &PatchParams::apply(env!("CARGO_PKG_NAME")), &empty)
                    .await
                    .map_err(Error::during("create the Secret"))
            }
        }
    }

    /// How long two CAs are trusted together, before a planned switch.
    fn overlap(&self) -> Duration {
        (self.options.lifetime / 100).clamp(PROPAGATION, Duration::from_secs(300))
    }

    fn is_published(&self, pair: &Pair, at_least: Duration) -> bool {
        pair.authorities
            .iter()
            .filter(|ca| ca.expires > Timestamp::now())
            .all(|ca| {
                self.published_since
                    .get(&ca.id())
                    .is_some_and(|since| since.elapsed() >= at_least)
            })
    }

    /// Takes the next step of a rotation in the Secret, and records which CA this replica serves from.
    fn advance(&self, secret: &mut Secret, published: &Published) -> Result<(), Error> {
        let [current, next] = [Slot::Current, Slot::Next]
            .map(|slot| Pair::parse(&slot.read(secret), &published.names).ok());
        let (lifetime, now) = (self.options.lifetime, Timestamp::now());
        match (&current, &next) {
            (_, Some(next)) => {
                let trusts_other_cas = published
                    .anywhere
                    .iter()
                    .any(|ca| ca.expires > now && !next.authorities.contains(ca));
                let wait = match &current {
                    Some(current) if current.remaining(now) > self.overlap() * 2 => self.overlap(),
                    _ if trusts_other_cas => PROPAGATION,
                    _ => Duration::ZERO,
                };
                if self.is_published(next, wait) {
                    let pair = Slot::Next.read(secret);
                    Slot::Current.write(secret, pair);
                    Slot::Next.clear(secret);
                }
            }
            (Some(current), None) if !current.due_in(lifetime, now).is_zero() => {
                Slot::Next.clear(secret)
            }
            (_, None) => {
                let pair = Pair::generate(&published.names, lifetime, now)
                    .map_err(Error::during("make a certificate"))?;
                Slot::Next.write(secret, pair);
            }
        }
        let served = self.shared.served.load_full();
        let claimed = served
            .as_deref()
            .and_then(|served| served.authorities.first())
            .filter(|ca| published.anywhere.contains(ca));
        secret::drop_claims(secret, |id| {
            !published.anywhere.is_empty() && !published.anywhere.iter().any(|ca| ca.id() == id)
        });
        if let Some(ca) = claimed {
            secret::claim(secret, &self.replica, ca.id());
        }
        Ok(())
    }

    /// Starts to serve `pair` if its CA is trusted or the old pair no longer works. Returns whether it did.
    fn serve(&self, pair: &Arc<Pair>, published: &Published) -> bool {
        let served = self.shared.served.load_full();
        let is_safe = served.as_ref().is_none_or(|old| {
            let still_works = old.expires > Timestamp::now()
                && old
                    .authorities
                    .iter()
                    .any(|ca| published.everywhere.contains(ca));
            old.key.cert != pair.key.cert
                && (!still_works || self.is_published(pair, PROPAGATION / 2))
        });
        if is_safe {
            tracing::info!(expires = %pair.expires, "serving a new certificate");
            self.shared.served.store(Some(pair.clone()));
        }
        is_safe
    }

    /// The CAs in use, and those already published that a replica may still serve from.
    fn bundle(
        &mut self,
        mut bundle: BTreeSet<Authority>,
        published: &Published,
        secret: &Secret,
    ) -> BTreeSet<Authority> {
        // Replicas cannot record claims in an external Secret, so an old CA then stays until it expires.
        let is_needed = |ca: &Authority| {
            bundle.contains(ca) || self.options.external || secret::is_claimed(secret, &ca.id())
        };
        let unused: Vec<String> = published
            .anywhere
            .iter()
            .filter(|ca| !is_needed(ca))
            .map(Authority::id)
            .collect();
        track_since(&mut self.unused_since, unused);
        let is_dropped = |ca: &&Authority| {
            self.unused_since
                .get(&ca.id())
                .is_some_and(|since| since.elapsed() >= PROPAGATION * 2)
        };
        bundle.extend(
            published
                .anywhere
                .iter()
                .filter(|ca| !is_dropped(ca))
                .cloned(),
        );
        bundle.retain(|ca| ca.expires > Timestamp::now());
        bundle
    }
}

/// Makes `ids` the keys of `since`. An id that is already there keeps its time, and a new one gets now.
fn track_since(since: &mut HashMap<String, Instant>, ids: Vec<String>) {
    *since = ids
        .into_iter()
        .map(|id| {
            let first_seen = since.get(&id).copied().unwrap_or_else(Instant::now);
            (id, first_seen)
        })
        .collect();
}

/// Returns `None` if another writer changed or deleted the object first, which is not an error.
fn ignore_conflict<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
        other => other.map(Some),
    }
}
