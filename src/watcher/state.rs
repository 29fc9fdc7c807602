//! What every reconciler can reach.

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
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::kinds::workloads::ray_jobs::RayJobs;
use crate::cache::{Key, watched};
use crate::client::rights::{Feature, Withheld};
use crate::model::clock::Clock;
use crate::report::Recorder;
use crate::service::admin::{self, Server};
use crate::state::{ClusterCache, WorkloadCache};

pub struct Watcher {
    pub client: Client,
    pub cache: WorkloadCache,
    pub assessments: Mutex<Assessments>,
    /// The pods that have changed; `None` while nothing is listening.
    pub changed_pods: Arc<Mutex<Option<HashSet<Key>>>>,
    pub leading: watch::Sender<bool>,
    pub metrics: WatcherMetrics,
    pub withheld: ArcSwap<Withheld>,
    pub recorder: Recorder,
}

impl Watcher {
    pub fn new(client: Client, own_namespace: &str, metrics: WatcherMetrics) -> Self {
        let cache = WorkloadCache::new(
            own_namespace,
            &[watched::<Budgets>(), watched::<RayJobs>()],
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
            cache,
            assessments: Mutex::default(),
            changed_pods,
            leading: watch::Sender::new(false),
            metrics,
            withheld: ArcSwap::default(),
            recorder: Recorder::default(),
        }
    }

    /// Whether it has the rights for a feature, as far as it knows.
    pub fn has(&self, feature: Feature) -> bool {
        !self.withheld.load().includes(feature)
    }

    pub fn cluster(&self) -> &Arc<ClusterCache> {
        &self.cache.cluster
    }

    /// A new leader starts by looking at everything.
    pub fn forget_work(&self) {
        self.cache.take_changed();
        self.cache.lookups.forget_all();
        *self.assessments.lock() = Assessments::default();
        *self.changed_pods.lock() = None;
    }

    /// Waits for a reconciler's next turn: `least`, or longer if its last pass over the caches was
    /// costly, and for as long as the view of pods is out of date.
    pub async fn rest(&self, least: Duration, cost: Duration) {
        sleep((cost * 30).min(Duration::from_secs(10)).max(least)).await;
        while !self
            .cache
            .store::<Pods>()
            .health()
            .is_current(Instant::now())
        {
            sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Server for Watcher {
    fn cache(&self) -> &ClusterCache {
        self.cluster()
    }

    async fn readiness(&self) -> Result<(), String> {
        self.cluster()
            .unsettled()
            .map(admin::unfilled)
            .map_or(Ok(()), Err)
    }

    fn refresh_metrics(&self) {
        self.metrics
            .refresh(self.cache.stores(), *self.leading.borrow());
    }
}
