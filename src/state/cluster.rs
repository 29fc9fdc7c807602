//! The stores of one process, with the policy in force and the index of nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use kube::Client;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::settings::Settings;
use crate::cache::kinds::autoscaling::autoscaler_status::AutoscalerStatus;
use crate::cache::kinds::cluster::devices::ResourceSlices;
use crate::cache::kinds::cluster::namespaces::Namespaces;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::settings::{CustomKindsMap, PolicyMap};
use crate::cache::kinds::workloads::daemon_sets::{DaemonTemplates, UnplacedDaemons};
use crate::cache::{Health, Shares, Stores, WatchedKind, watched};
use crate::fit::nodes::capacity::Capacity;
use crate::fit::nodes::growth;
use crate::fit::nodes::remembered::RememberedShapes;
use crate::fit::nodes::signs::{CLUSTER_AUTOSCALER, RememberedSigns};
use crate::fit::{self, CheckInputs, defaults, risk};
use crate::model::clock::Clock;
use crate::model::map::Labels;
use crate::policy::Policy;
use crate::reflector::Live;
use crate::tasks::Tasks;

/// How often the index is rebuilt when nothing changes, so that remembered node shapes are renewed or expire.
const REFRESH: Duration = Duration::from_secs(60);
/// How long startup waits for the first list of an optional kind.
const OPTIONAL_WAIT: Duration = Duration::from_secs(5);

pub struct ClusterCache {
    pub own_namespace: String,
    pub clock: Clock,
    pub stores: Stores,
    pub settings: Arc<Settings>,
    /// Notified each time that the nodes have been indexed.
    pub indexed: watch::Sender<()>,
    capacity: ArcSwapOption<Capacity>,
    remembered: Mutex<RememberedShapes>,
    signs: Mutex<RememberedSigns>,
    outdated: Arc<Notify>,
    created: Instant,
}

impl ClusterCache {
    /// Creates a store for each kind that the checks read, and for each of `more`.
    pub fn new(own_namespace: &str, more: impl IntoIterator<Item = WatchedKind>) -> Arc<Self> {
        Self::sharing(Shares::default(), own_namespace, more, Clock::default())
    }

    pub fn sharing(
        shares: Shares,
        own_namespace: &str,
        more: impl IntoIterator<Item = WatchedKind>,
        clock: Clock,
    ) -> Arc<Self> {
        let kinds = fit::needs().chain([watched::<CustomKindsMap>()]);
        let stores = Stores::sharing(shares, kinds.chain(more));
        Arc::new(Self {
            own_namespace: own_namespace.into(),
            clock,
            settings: Settings::following(&stores),
            stores,
            indexed: watch::Sender::default(),
            capacity: ArcSwapOption::empty(),
            remembered: Mutex::default(),
            signs: Mutex::default(),
            outdated: Arc::default(),
            created: Instant::now(),
        })
    }

    /// Starts the watches. Workloads are watched in `namespace`, or everywhere if it is empty.
    pub fn watch(self: &Arc<Self>, client: &Client, namespace: &str, tasks: &mut Tasks) {
        self.live(client).watch(&self.stores, namespace, tasks);
        let indexing = self.clone().keep_indexed(client.clone());
        tasks.spawn("the index of nodes", indexing);
    }

    pub fn live<'a>(&'a self, client: &'a Client) -> Live<'a> {
        Live {
            client,
            own_namespace: &self.own_namespace,
        }
    }

    /// A kind that startup still waits for. Forbidden kinds, and slow or failing optional ones, do not count.
    pub fn unsettled(&self) -> Option<(WatchedKind, Health)> {
        self.stores.healths().find(|(kind, health)| {
            let is_given_up = kind.resource.optional
                && (health.has_failed() || self.created.elapsed() > OPTIONAL_WAIT);
            !(health.is_known() || health.is_forbidden() || is_given_up)
        })
    }

    /// Whether every readable kind has been listed, and the nodes have been indexed.
    pub fn is_settled(&self) -> bool {
        self.unsettled().is_none()
            && (self.capacity().is_some() || !self.stores.get::<Nodes>().health().is_known())
    }

    /// The policy in force, or `None` if it cannot be read, or if it has overrides and namespaces cannot be read.
    pub fn known_policy(&self) -> Option<Arc<Policy>> {
        match self.settings.policy.load_full() {
            Some(policy) => {
                let lacks_labels = !policy.overrides.is_empty()
                    && self.stores.get::<Namespaces>().health().has_failed();
                (!lacks_labels).then_some(policy)
            }
            None => {
                let store = self.stores.get::<PolicyMap>();
                (store.is_complete() && store.all().is_empty()).then(Arc::default)
            }
        }
    }

    /// The policy for a server. If the policy is unknown, the server denies and ends nothing.
    pub fn policy(&self) -> Arc<Policy> {
        self.known_policy()
            .unwrap_or_else(|| Arc::new(Policy::cautious()))
    }

    /// The policy for a CLI command, whose user often may not read the policy ConfigMap. The defaults then apply. The
    /// cluster's growth is unknown in that case, so they deny only workloads that could run under no policy.
    pub fn policy_for_commands(&self) -> Arc<Policy> {
        if self.stores.get::<PolicyMap>().all().is_empty() {
            Arc::default()
        } else {
            self.policy()
        }
    }

    /// The policy, if it and the namespaces are up to date. Ending a deploy or undoing protection needs this.
    pub fn fresh_policy(&self) -> Option<Arc<Policy>> {
        let kinds = [watched::<PolicyMap>(), watched::<Namespaces>()];
        let is_current = |kind| self.stores.health_of(kind).is_current(Instant::now());
        self.known_policy()
            .filter(|_| kinds.into_iter().all(is_current))
    }

    pub fn namespace_labels(&self, namespace: &str) -> Arc<Labels> {
        fit::namespace_labels(&self.stores, namespace)
    }

    pub fn capacity(&self) -> Option<Arc<Capacity>> {
        self.capacity.load_full()
    }

    /// The nodes that a running workload's next pod can count on, or `None` if that cannot be known. It builds a new
    /// index on each call.
    pub fn dependable_capacity(&self, policy: &Policy) -> Option<Arc<Capacity>> {
        let known = self.capacity()?;
        let is_bounded = risk::nodes::unknown_growth(&known, policy.capacity.growth).is_none();
        let build =
            || risk::nodes::dependable(&self.stores, &known, &self.recall_signs(), &|_| false);
        is_bounded.then(build).map(Arc::new)
    }

    pub fn inputs(&self) -> CheckInputs<'_> {
        CheckInputs::new(&self.stores, self.capacity(), Instant::now())
    }

    pub fn is_gke_autopilot(&self) -> bool {
        self.capacity()
            .is_some_and(|capacity| capacity.is_gke_autopilot)
    }

    async fn keep_indexed(self: Arc<Self>, client: Client) {
        let mut next_description = Instant::now();
        let kinds = [
            watched::<Nodes>(),
            watched::<DaemonTemplates>(),
            watched::<UnplacedDaemons>(),
            watched::<ResourceSlices>(),
        ];
        let kinds = kinds
            .into_iter()
            .chain(growth::NEEDS)
            .chain(defaults::NEEDS);
        self.stores.wake_on(kinds, &self.outdated);
        while self.unsettled().is_some() {
            sleep(Duration::from_millis(10)).await;
        }
        loop {
            let live = self.live(&client);
            if Instant::now() >= next_description
                && let Ok(Ok(())) = timeout(OPTIONAL_WAIT, live.describe_server(&self.stores)).await
            {
                next_description = Instant::now() + 5 * REFRESH;
            }
            let (started, cache) = (Instant::now(), self.clone());
            if let Err(error) = tokio::task::spawn_blocking(move || cache.index()).await {
                return tracing::error!(%error, "cannot index the nodes");
            }
            // However fast nodes change, indexing takes at most a fifth of a core.
            sleep((started.elapsed() * 4).min(Duration::from_secs(1))).await;
            let refresh =
                (self.policy().capacity.remember.std() / 4).clamp(Duration::from_secs(1), REFRESH);
            let _ = timeout(refresh, self.outdated.notified()).await;
        }
    }

    /// Merges `stored` into the node shapes that this replica remembers, and drops the expired ones.
    pub fn recall(&self, stored: &RememberedShapes) -> MutexGuard<'_, RememberedShapes> {
        let mut remembered = self.remembered.lock();
        remembered.absorb(stored);
        if let Some(policy) = self.known_policy() {
            remembered.forget(policy.capacity.remember, self.clock.now());
        }
        remembered
    }

    pub fn note_sign(&self, autoscaler: &str, at: Timestamp) {
        if self.signs.lock().note(autoscaler, at) {
            self.outdated.notify_one();
        }
    }

    /// The autoscalers that are visible now, or that this replica or the ConfigMap remembers.
    pub fn recall_signs(&self) -> RememberedSigns {
        let (mut signs, now) = (self.signs.lock(), self.clock.now());
        signs.absorb(&self.settings.stored_signs.load());
        if let Some(policy) = self.known_policy() {
            signs.forget(policy.capacity.remember, now);
        }
        if !self.stores.get::<AutoscalerStatus>().all().is_empty() {
            signs.note(CLUSTER_AUTOSCALER, now);
        }
        signs.clone()
    }

    pub fn index(&self) {
        let store = self.stores.get::<Nodes>();
        if !store.health().is_known() {
            return;
        }
        let nodes = store.all();
        let shapes: Vec<_> = nodes.iter().map(|node| node.shape.clone()).collect();
        let departed = {
            let present = RememberedShapes::of(&shapes, self.clock.now());
            let mut remembered = self.recall(&self.settings.stored_shapes.load());
            remembered.absorb(&present);
            remembered.beyond(&present)
        };
        let capacity = growth::capacity(&self.stores, &nodes, departed, &self.recall_signs());
        self.capacity.store(Some(Arc::new(capacity)));
        self.indexed.send_replace(());
    }
}
