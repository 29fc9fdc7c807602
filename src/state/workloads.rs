//! Everything that `diagnose` needs to know: controllers, pods and events, joined by ownership.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::cluster::ClusterCache;
use super::ownership::Ownership;
use crate::cache::kinds::controllers::{
    DaemonSets, Deployments, Jobs, ReplicaSets, ReplicationControllers, StatefulSets,
};
use crate::cache::kinds::events::Events;
use crate::cache::kinds::node_claims::NodeClaims;
use crate::cache::kinds::nodes::Nodes;
use crate::cache::kinds::pods::Pods;
use crate::cache::{Store, Stores, Watched, WatchedKind, watched};
use crate::diagnose::nodes::AbsentNode;
use crate::diagnose::{self, Assessment, Context, PodGroup};
use crate::fit;
use crate::model::Str;
use crate::model::workload::{Kind, Workload};
use crate::policy::{Growth, Policy};

pub struct WorkloadCache {
    pub cluster: Arc<ClusterCache>,
    ownership: Arc<Mutex<Ownership>>,
}

type Update<T> = fn(&mut Ownership, Option<&Arc<T>>, Option<&Arc<T>>);

impl WorkloadCache {
    pub const NEEDS: [WatchedKind; 9] = [
        watched::<Deployments>(),
        watched::<ReplicaSets>(),
        watched::<ReplicationControllers>(),
        watched::<StatefulSets>(),
        watched::<DaemonSets>(),
        watched::<Jobs>(),
        watched::<Pods>(),
        watched::<Events>(),
        watched::<NodeClaims>(),
    ];

    /// It holds what diagnosis needs, and `more`.
    pub fn new(own_namespace: &str, more: &[WatchedKind]) -> Self {
        let cluster = ClusterCache::new(own_namespace, Self::NEEDS.iter().chain(more).copied());
        let cache = Self {
            cluster,
            ownership: Arc::default(),
        };
        cache.follow::<Deployments>(Ownership::controller);
        cache.follow::<ReplicaSets>(Ownership::controller);
        cache.follow::<ReplicationControllers>(Ownership::controller);
        cache.follow::<StatefulSets>(Ownership::controller);
        cache.follow::<DaemonSets>(Ownership::controller);
        cache.follow::<Jobs>(Ownership::controller);
        cache.follow::<Pods>(Ownership::pod);
        cache.follow::<Events>(Ownership::event);
        cache
    }

    fn follow<K: Watched>(&self, update: Update<K::Row>) {
        let ownership = self.ownership.clone();
        self.store::<K>()
            .listen(move |old, new| update(&mut ownership.lock(), old, new));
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

    /// The workloads that carry a condition of Plimsoll's.
    pub fn stalled(&self) -> Vec<Arc<Workload>> {
        let is_stalled = |workload: &Workload| workload.status.conditions.our_stall().is_some();
        let mut stalled = self.store::<Deployments>().filter(is_stalled);
        stalled.extend(self.store::<StatefulSets>().filter(is_stalled));
        stalled.extend(self.store::<DaemonSets>().filter(is_stalled));
        stalled
    }

    /// The uids of the groups that something has happened to since the last call.
    pub fn take_changed(&self) -> HashSet<Str> {
        self.ownership.lock().take_changed()
    }

    pub fn group_uids(&self) -> HashSet<Str> {
        self.ownership.lock().group_uids()
    }

    pub fn group(&self, uid: &str) -> Option<PodGroup> {
        self.ownership.lock().group(uid, Timestamp::now())
    }

    /// Whether a uid that gives no group yet may give one with no further change.
    pub fn is_pending(&self, uid: &str) -> bool {
        self.ownership.lock().is_pending(uid)
    }

    pub fn absent_nodes(&self, policy: &Policy) -> Vec<AbsentNode> {
        let (timeout, now) = (policy.nodes.join_timeout, Timestamp::now());
        let (nodes, claims) = (
            self.store::<Nodes>().filter(|node| node.silent),
            self.store::<NodeClaims>().all(),
        );
        let of_nodes = nodes
            .iter()
            .filter_map(|node| AbsentNode::of_node(node, timeout, now));
        of_nodes
            .chain(
                claims
                    .iter()
                    .filter_map(|claim| AbsentNode::of_claim(claim, timeout, now)),
            )
            .collect()
    }

    pub fn assess(
        &self,
        group: &PodGroup,
        absent_nodes: &[AbsentNode],
        policy: &Policy,
    ) -> Assessment {
        let inputs = self.cluster.inputs();
        let context = Context {
            events: &|uid| self.ownership.lock().events(uid),
            judge: &|workload| fit::judge(workload, None, &inputs, policy),
            can_grow: match policy.capacity.growth {
                Growth::Auto => inputs
                    .capacity
                    .as_ref()
                    .is_some_and(|capacity| capacity.can_grow()),
                Growth::Fixed => false,
                Growth::Elastic => true,
            },
            absent_nodes,
            join_timeout: policy.nodes.join_timeout,
            now: Timestamp::now(),
        };
        diagnose::assess(group, &context)
    }
}
