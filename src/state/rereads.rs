//! The API calls behind the webhook's rechecks. Concurrent reviews share them, so the load on the
//! API server does not grow with the number of requests. One namespace never waits for another's
//! reads.

use std::any::TypeId;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::listings::{read_digests, read_pods};
use super::shared_reads::SharedReads;
use crate::cache::kinds::workloads::controllers::{
    DaemonSets, Deployments, ReplicaSets, ReplicationControllers, StatefulSets,
};
use crate::cache::kinds::workloads::held_pods::HeldPods;
use crate::cache::{Stores, Watched, WatchedKind, watched};
use crate::client::ApiFailure;
use crate::fit::inputs::quota_usage::NamespaceWorkloads;
use crate::fit::inputs::rollback::{Digest, Rollback, TemplateChange};
use crate::model::Str;
use crate::model::k8s::pod::PodObject;
use crate::model::resources::held_pod::Holder;
use crate::model::workload::Workload;
use crate::reflector::Live;
use crate::tasks::Tasks;

const MOST_WATCHED: usize = 8;
const WATCHED_FOR: Duration = Duration::from_secs(300);

/// One pod or none.
type SamplePod = Result<Arc<[PodObject]>, String>;

type Digests = Result<Arc<[Digest]>, String>;

/// A watch on the pods of a namespace that has recently been short of quota.
struct PodWatch {
    stores: Stores,
    last_used: Instant,
    _running: Tasks,
}

pub struct Rereads {
    client: Client,
    /// By namespace and kind.
    kinds: SharedReads<(Str, TypeId), Stores>,
    /// By namespace and the workload's uid.
    sample_pods: SharedReads<(Str, Str), SamplePod>,
    revisions: SharedReads<(Str, Str), Digests>,
    pods: Mutex<HashMap<Str, PodWatch>>,
}

impl Rereads {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            kinds: SharedReads::default(),
            sample_pods: SharedReads::default(),
            revisions: SharedReads::default(),
            pods: Mutex::default(),
        }
    }

    fn live(&self) -> Live<'_> {
        Live {
            client: &self.client,
            own_namespace: "",
        }
    }

    /// A namespace's objects of these kinds, as they were at some time after `arrival`.
    pub async fn stores(
        &self,
        namespace: &str,
        kinds: impl IntoIterator<Item = WatchedKind>,
        arrival: Instant,
    ) -> Result<Stores, String> {
        let read = |kind: WatchedKind| {
            self.kinds
                .since((namespace.into(), kind.id), arrival, async move {
                    let stores = Stores::new([kind]);
                    self.live().list(&stores, &[namespace]).await;
                    stores
                })
        };
        let each = futures::future::join_all(kinds.into_iter().map(read)).await;
        let all = each.iter().fold(Stores::default(), Stores::over);
        let problem = all.healths().find_map(|(_, health)| health.problem);
        problem.map_or(Ok(all), |problem| Err(problem.message))
    }

    pub async fn sample_pod(&self, workload: &Workload, arrival: Instant) -> SamplePod {
        let key = (workload.meta.namespace.clone(), workload.meta.uid.clone());
        let read = async {
            let pods = read_pods(&self.client, workload).await;
            pods.map(Arc::from).map_err(|error| error.describe())
        };
        self.sample_pods.since(key, arrival, read).await
    }

    pub async fn rollback(
        &self,
        change: &TemplateChange,
        arrival: Instant,
    ) -> Result<Rollback, String> {
        let key = (change.namespace.clone(), change.uid.clone());
        let read = async {
            let digests = read_digests(&self.client, change).await;
            digests.map(Arc::from).map_err(|error| error.describe())
        };
        Ok(change.among(&self.revisions.since(key, arrival, read).await?))
    }

    /// What runs in a namespace. The pods come from a watch, but their controllers are read again,
    /// since one may just have been scaled down.
    pub async fn workloads(
        &self,
        namespace: &str,
        arrival: Instant,
    ) -> Result<NamespaceWorkloads, String> {
        let pods = self.filled_watch(namespace).await?.get::<HeldPods>().all();
        let owners = pods.iter().filter_map(|pod| match &pod.holder {
            Some(Holder::Owner(owner)) => Some(owner.kind.as_str()),
            _ => None,
        });
        let owners: BTreeSet<&str> = owners.collect();
        let (a, b, c, d, e) = tokio::try_join!(
            self.holders::<Deployments>(owners.contains("ReplicaSet"), namespace, arrival),
            self.holders::<ReplicaSets>(owners.contains("ReplicaSet"), namespace, arrival),
            self.holders::<StatefulSets>(owners.contains("StatefulSet"), namespace, arrival),
            self.holders::<DaemonSets>(owners.contains("DaemonSet"), namespace, arrival),
            self.holders::<ReplicationControllers>(
                owners.contains("ReplicationController"),
                namespace,
                arrival
            ),
        )?;
        Ok(NamespaceWorkloads {
            workloads: [a, b, c, d, e].concat(),
            pods: Some(pods),
        })
    }

    async fn holders<K: Watched<Row = Workload>>(
        &self,
        has_pods: bool,
        namespace: &str,
        arrival: Instant,
    ) -> Result<Vec<Arc<Workload>>, String> {
        if !has_pods {
            return Ok(Vec::new());
        }
        let stores = self.stores(namespace, [watched::<K>()], arrival).await?;
        Ok(stores.get::<K>().all())
    }

    async fn filled_watch(&self, namespace: &str) -> Result<Stores, String> {
        let stores = self.watch(namespace);
        loop {
            let health = stores.get::<HeldPods>().health();
            match health.problem {
                Some(problem) => return Err(problem.message),
                None if health.is_current(std::time::Instant::now()) => return Ok(stores),
                None => sleep(Duration::from_millis(5)).await,
            }
        }
    }

    fn watch(&self, namespace: &str) -> Stores {
        let mut watches = self.pods.lock();
        if watches.len() >= MOST_WATCHED && !watches.contains_key(namespace) {
            let oldest = watches.values().map(|watch| watch.last_used).min();
            watches.retain(|_, watch| Some(watch.last_used) != oldest);
        }
        let watch = watches.entry(namespace.into()).or_insert_with(|| {
            let (stores, mut running) = (Stores::new([watched::<HeldPods>()]), Tasks::default());
            self.live().watch(&stores, namespace, &mut running);
            PodWatch {
                stores,
                last_used: Instant::now(),
                _running: running,
            }
        });
        watch.last_used = Instant::now();
        watch.stores.clone()
    }

    /// Keeps dropping the results and watches that no review uses any more.
    pub async fn keep_swept(self: Arc<Self>) {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.kinds.sweep();
            self.sample_pods.sweep();
            self.revisions.sweep();
            self.pods
                .lock()
                .retain(|_, watch| watch.last_used.elapsed() < WATCHED_FOR);
        }
    }
}
