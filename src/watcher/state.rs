//! The state that all reconcilers share.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use super::assessments::Assessments;
use super::metrics::WatcherMetrics;
use crate::cache::kinds::budgets::Budgets;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::cache::kinds::workloads::events::Events;
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::kinds::workloads::ray_jobs::RayJobs;
use crate::cache::{Key, Scope, watched};
use crate::client::rights::{Feature, MissingRights};
use crate::client::{self, Object};
use crate::model::Str;
use crate::model::clock::Clock;
use crate::model::workload::Kind;
use crate::report::Recorder;
use crate::report::watched::Reports;
use crate::service::admin::{self, Server};
use crate::state::risk_changes::{self, ChangeQueue};
use crate::state::{ClusterCache, WorkloadCache};

pub struct Watcher {
    pub client: Client,
    pub cache: WorkloadCache,
    pub assessments: Mutex<Assessments>,
    /// The work queue of `protection`, or `None` while that reconciler is not running.
    pub changed_pods: Arc<Mutex<Option<HashSet<Key>>>>,
    /// The namespaces in which an object has changed that an assessment may read. `""` stands for all of them.
    pub changed_namespaces: Arc<Mutex<HashSet<Str>>>,
    /// Announces every change in the cache.
    pub changes: watch::Sender<()>,
    /// The work queue of `risks`.
    pub risk_changes: ChangeQueue,
    pub leading: watch::Sender<bool>,
    pub metrics: WatcherMetrics,
    pub withheld: ArcSwap<MissingRights>,
    pub recorder: Recorder,
}

impl Watcher {
    pub fn new(client: Client, own_namespace: &str, metrics: WatcherMetrics) -> Self {
        let cache = WorkloadCache::new(
            own_namespace,
            &[
                &[watched::<Budgets>(), watched::<RayJobs>()][..],
                &risk_changes::NEEDS,
            ]
            .concat(),
            Clock::default(),
        );
        let changed_pods: Arc<Mutex<Option<HashSet<Key>>>> = Arc::default();
        let inbox = changed_pods.clone();
        cache.store::<Pods>().listen(move |_, new| {
            if let (Some(changed), Some(pod)) = (&mut *inbox.lock(), new) {
                changed.insert((pod.namespace.clone(), pod.name.clone()));
            }
        });
        Self {
            client,
            recorder: Recorder::new(cache.cluster.clock.clone()),
            risk_changes: ChangeQueue::following(cache.stores()),
            changed_namespaces: follow_namespaces(&cache),
            changes: announce_changes(&cache),
            cache,
            assessments: Mutex::default(),
            changed_pods,
            leading: watch::Sender::new(false),
            metrics,
            withheld: ArcSwap::default(),
        }
    }

    /// Whether the watcher had the RBAC rights for a feature when it last checked.
    pub fn has(&self, feature: Feature) -> bool {
        !self.withheld.load().includes(feature)
    }

    pub fn cluster(&self) -> &Arc<ClusterCache> {
        &self.cache.cluster
    }

    /// Drops all queued work. Nothing is lost, because a replica that becomes the leader starts with a full pass.
    pub fn forget_work(&self) {
        self.cache.take_changed();
        self.cache.lookups.forget_all();
        *self.assessments.lock() = Assessments::default();
        *self.changed_pods.lock() = None;
        self.changed_namespaces.lock().clear();
        self.risk_changes.stop();
    }

    /// Has a group assessed again soon, although it has not changed.
    pub fn reassess(&self, uid: &Str) {
        self.cache.touch(uid);
        self.changes.send_replace(());
    }

    /// The same for every group that has a problem or is starting.
    pub fn reassess_all(&self) {
        self.changed_namespaces.lock().insert(Str::default());
    }

    pub fn object(&self, kind: Kind, namespace: &str, name: &str) -> Object {
        Object::new(client::workloads(&self.client, kind, namespace), name)
    }

    /// Waits between two passes of a reconciler: for `pause`, and then until the watch of pods is up to date.
    pub async fn rest(&self, pause: Duration) {
        sleep(pause).await;
        self.await_current_pods().await;
    }

    pub async fn await_current_pods(&self) {
        let pods = self.cache.store::<Pods>();
        while !pods.health().is_current(Instant::now()) {
            sleep(Duration::from_secs(1)).await;
        }
    }
}

/// A store calls its listeners in order. Add these last, so that the work queues are filled before anyone is woken.
fn announce_changes(cache: &WorkloadCache) -> watch::Sender<()> {
    let changes = watch::Sender::new(());
    for (_, store) in &cache.stores().all {
        let changes = changes.clone();
        store.on_change(Box::new(move |_| changes.send_replace(())));
    }
    changes
}

/// An Event wakes the group that it is about, and a Diagnosis or a Report only repeats what the watcher knows.
fn follow_namespaces(cache: &WorkloadCache) -> Arc<Mutex<HashSet<Str>>> {
    let changed: Arc<Mutex<HashSet<Str>>> = Arc::default();
    let left_out = [
        watched::<Events>(),
        watched::<Diagnoses>(),
        watched::<Reports>(),
    ];
    for (kind, store) in cache
        .stores()
        .all
        .iter()
        .filter(|(kind, _)| !left_out.contains(kind))
    {
        let (changed, is_local) = (changed.clone(), kind.resource.scope != Scope::OwnNamespace);
        store.on_change(Box::new(move |(namespace, _)| {
            changed.lock().insert(if is_local {
                namespace.clone()
            } else {
                Str::default()
            });
        }));
    }
    changed
}

impl Server for Watcher {
    fn cache(&self) -> &ClusterCache {
        self.cluster()
    }

    async fn readiness(&self) -> Result<(), String> {
        let unsettled = self.cluster().unsettled();
        unsettled.map(admin::why_not_ready).map_or(Ok(()), Err)
    }

    fn refresh_metrics(&self) {
        self.metrics.refresh(
            self.cache.stores(),
            *self.leading.borrow(),
            self.cache.now(),
        );
    }
}
