//! The cache that `diagnose` reads: controllers, pods and Events, joined by owner references.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::cluster::ClusterCache;
use super::lookups::Lookups;
use super::ownership::Ownership;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::cache::kinds::workloads::controllers::{
    DaemonSets, Deployments, Jobs, ReplicaSets, ReplicationControllers, StatefulSets,
};
use crate::cache::kinds::workloads::events::Events;
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::{Health, Shares, Store, Stores, Watched, WatchedKind, watched};
use crate::diagnose::ending::rollouts;
use crate::diagnose::revision::history::History;
use crate::diagnose::siblings::Sibling;
use crate::diagnose::{self, PodGroup};
use crate::fit;
use crate::fit::nodes::signs;
use crate::model::Str;
use crate::model::clock::Clock;
use crate::model::workload::{Kind, Workload};
use crate::report::watched::Reports;

/// The most bytes that one namespace may use: about 100,000 healthy pods, and half of the watcher's memory limit.
const NAMESPACE_SHARE: usize = 256 << 20;

/// The kinds that Plimsoll writes, and reads back for its decisions.
const RECORDS: [WatchedKind; 2] = [watched::<Diagnoses>(), watched::<Reports>()];

/// The siblings in each namespace, with the time at which they were computed.
type Siblings = HashMap<Str, (Timestamp, Arc<[Sibling]>)>;

pub struct WorkloadCache {
    pub cluster: Arc<ClusterCache>,
    pub lookups: Lookups,
    pub(super) ownership: Arc<Mutex<Ownership>>,
    pub(super) history: Arc<Mutex<History>>,
    pub(super) siblings: Mutex<Siblings>,
}

type GroupUpdate<T> = fn(&mut Ownership, Option<&Arc<T>>, Option<&Arc<T>>);

impl WorkloadCache {
    pub const NEEDS: [WatchedKind; 8] = [
        watched::<Deployments>(),
        watched::<ReplicaSets>(),
        watched::<ReplicationControllers>(),
        watched::<StatefulSets>(),
        watched::<DaemonSets>(),
        watched::<Jobs>(),
        watched::<Pods>(),
        watched::<Events>(),
    ];

    /// Creates a store for each kind that diagnosis reads, and for each of `more`.
    pub fn new(own_namespace: &str, more: &[WatchedKind], clock: Clock) -> Self {
        let cluster = ClusterCache::sharing(
            Shares::of(NAMESPACE_SHARE),
            own_namespace,
            [&Self::NEEDS[..], &diagnose::NEEDS, &RECORDS, more].concat(),
            clock.clone(),
        );
        let cache = Self {
            cluster,
            lookups: Lookups::default(),
            history: Arc::new(Mutex::new(History::new(clock.now()))),
            ownership: Arc::new(Mutex::new(Ownership::new(clock))),
            siblings: Mutex::default(),
        };
        cache.follow::<Deployments>(Ownership::controller);
        cache.follow::<ReplicaSets>(Ownership::controller);
        cache.follow::<ReplicationControllers>(Ownership::controller);
        cache.follow::<StatefulSets>(Ownership::controller);
        cache.follow::<DaemonSets>(Ownership::controller);
        cache.follow::<Jobs>(Ownership::controller);
        cache.follow::<Pods>(Ownership::pod);
        cache.follow::<Events>(Ownership::event);
        cache.keep_history::<Deployments>();
        cache.keep_history::<StatefulSets>();
        cache.keep_history::<DaemonSets>();
        let cluster = Arc::downgrade(&cache.cluster);
        cache.store::<Events>().listen(move |_, event| {
            let sign = event.and_then(|event| Some((signs::of_event(event)?, event.last)));
            if let Some((cluster, (autoscaler, at))) = cluster.upgrade().zip(sign) {
                cluster.note_sign(autoscaler, at.min(cluster.clock.now()));
            }
        });
        cache
    }

    fn keep_history<K: Watched<Row = Workload>>(&self) {
        let (history, clock) = (self.history.clone(), self.cluster.clock.clone());
        self.store::<K>().listen(move |old, new| {
            if let Some(old) = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid))
            {
                history.lock().forget(&old.meta.uid);
            }
            if let Some(new) = new {
                history.lock().note_status(new, clock.now());
            }
        });
    }

    fn follow<K: Watched>(&self, update: GroupUpdate<K::Row>) {
        let ownership = self.ownership.clone();
        self.store::<K>()
            .listen(move |old, new| update(&mut ownership.lock(), old, new));
    }

    pub fn now(&self) -> Timestamp {
        self.cluster.clock.now()
    }

    /// Whether every kind that a decision reads has a working watch. An optional kind that has never been read is
    /// ignored, and so is one for which `is_excused` holds, such as a kind that the CLI's user may not read.
    pub fn is_fresh(&self, is_excused: fn(&Health) -> bool) -> bool {
        let read = [&Self::NEEDS[..], &diagnose::NEEDS, &RECORDS].concat();
        read.into_iter().chain(fit::needs()).all(|kind| {
            let health = self.stores().health_of(kind);
            health.is_followed()
                || (kind.resource.optional && !health.is_known())
                || is_excused(&health)
        })
    }

    pub fn stores(&self) -> &Stores {
        &self.cluster.stores
    }

    pub fn store<K: Watched>(&self) -> &Store<K> {
        self.stores().get()
    }

    pub fn controller(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Workload>> {
        match kind {
            Kind::Deployment => self.store::<Deployments>().get(namespace, name),
            Kind::ReplicaSet => self.store::<ReplicaSets>().get(namespace, name),
            Kind::ReplicationController => {
                self.store::<ReplicationControllers>().get(namespace, name)
            }
            Kind::StatefulSet => self.store::<StatefulSets>().get(namespace, name),
            Kind::DaemonSet => self.store::<DaemonSets>().get(namespace, name),
            Kind::Job => self.store::<Jobs>().get(namespace, name),
            Kind::Pod | Kind::CronJob | Kind::Custom => None,
        }
    }

    /// The workloads that have one of Plimsoll's status conditions.
    pub fn signalled(&self) -> Vec<Arc<Workload>> {
        let has_signal = |workload: &Workload| workload.status.conditions.has_signal();
        let mut all = self.store::<Deployments>().filter(has_signal);
        all.extend(self.store::<StatefulSets>().filter(has_signal));
        all.extend(self.store::<DaemonSets>().filter(has_signal));
        all
    }

    /// The workloads of a namespace that a deploy tool may be waiting for.
    pub fn under_way(&self, namespace: &str) -> Vec<Arc<Workload>> {
        let mut all = self.store::<Deployments>().in_namespace(namespace);
        all.extend(self.store::<StatefulSets>().in_namespace(namespace));
        all.extend(self.store::<DaemonSets>().in_namespace(namespace));
        all.retain(|workload| rollouts::is_under_way(workload));
        all
    }

    /// The uids of the groups that have changed since the last call.
    pub fn take_changed(&self) -> HashSet<Str> {
        self.ownership.lock().take_changed()
    }

    /// Queues a group for `take_changed`.
    pub fn touch(&self, uid: &Str) {
        self.ownership.lock().touch(uid);
    }

    pub fn group_uids(&self) -> HashSet<Str> {
        self.ownership.lock().group_uids()
    }

    pub fn group(&self, uid: &str) -> Option<PodGroup> {
        self.ownership.lock().group(uid)
    }

    pub fn workload(&self, uid: &str) -> Option<Arc<Workload>> {
        self.ownership.lock().workload(uid)
    }

    /// Whether `group` may return a group for this uid later, merely because time has passed.
    pub fn is_pending(&self, uid: &str) -> bool {
        self.ownership.lock().is_pending(uid)
    }
}
