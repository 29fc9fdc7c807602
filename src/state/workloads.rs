//! Everything that `diagnose` needs to know: controllers, pods and events, joined by ownership.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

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
use crate::cache::{Shares, Store, Stores, Watched, WatchedKind, watched};
use crate::diagnose::history::History;
use crate::diagnose::nodes::{AbsentNode, NodeNews, SETTING_UP};
use crate::diagnose::siblings::Sibling;
use crate::diagnose::{self, Assessment, Context, PodGroup, outlook};
use crate::fit::signs;
use crate::model::Str;
use crate::model::cause::Impact;
use crate::model::pod::Pod;
use crate::model::workload::{Kind, Workload};
use crate::policy::Policy;

/// A namespace's workloads are gone through at most this often, however many of them are failing.
const SIBLINGS_KEPT: Duration = Duration::from_secs(1);

/// Room for about 100,000 healthy pods, and half of the watcher's limit.
const NAMESPACE_SHARE: usize = 256 << 20;

type Siblings = Arc<[Sibling]>;

pub struct WorkloadCache {
    pub cluster: Arc<ClusterCache>,
    ownership: Arc<Mutex<Ownership>>,
    history: Arc<Mutex<History>>,
    siblings: Mutex<HashMap<Str, (Instant, Siblings)>>,
}

type Update<T> = fn(&mut Ownership, Option<&Arc<T>>, Option<&Arc<T>>);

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

    /// It holds what diagnosis needs, and `more`.
    pub fn new(own_namespace: &str, more: &[WatchedKind]) -> Self {
        let cluster = ClusterCache::sharing(
            Shares::of(NAMESPACE_SHARE),
            own_namespace,
            [&Self::NEEDS[..], &diagnose::NEEDS, more].concat(),
        );
        let cache = Self {
            cluster,
            ownership: Arc::default(),
            history: Arc::new(Mutex::new(History::new(Timestamp::now()))),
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
                cluster.note_sign(autoscaler, at.min(Timestamp::now()));
            }
        });
        cache
    }

    fn keep_history<K: Watched<Row = Workload>>(&self) {
        let history = self.history.clone();
        self.store::<K>().listen(move |old, new| {
            if let Some(old) = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid))
            {
                history.lock().forget(&old.meta.uid);
            }
            if let Some(new) = new {
                history.lock().note_status(new, Timestamp::now());
            }
        });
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
        let is_stalled = |workload: &Workload| workload.status.conditions.are_marked();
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

    pub fn node_news(&self, policy: &Policy) -> NodeNews {
        let (timeout, now, nodes) = (
            policy.nodes.join_timeout,
            Timestamp::now(),
            self.store::<Nodes>(),
        );
        let (silent, claims) = (
            nodes.filter(|node| node.silent),
            self.store::<NodeClaims>().all(),
        );
        let of_nodes = silent
            .iter()
            .filter_map(|node| AbsentNode::of_node(node, timeout, now));
        let of_claims = claims
            .iter()
            .filter_map(|claim| AbsentNode::of_claim(claim, timeout, now));
        NodeNews {
            absent: of_nodes.chain(of_claims).collect(),
            young: nodes.filter(|node| {
                !SETTING_UP.has_passed(node.created, now)
                    && AbsentNode::of_node(node, timeout, now).is_none()
            }),
        }
    }

    pub fn assess(&self, group: &PodGroup, nodes: &NodeNews, policy: &Policy) -> Assessment {
        let siblings = || self.siblings(&group.namespace, nodes, policy);
        let assessment = self.assess_among(&siblings, group, nodes, policy);
        if let Some(workload) = group
            .workload
            .as_deref()
            .filter(|workload| workload.kind != Kind::ReplicaSet)
        {
            let (mut history, now) = (self.history.lock(), Timestamp::now());
            if assessment.done && assessment.desired > 0 {
                let start = group
                    .pods
                    .iter()
                    .filter(|pod| pod.ready)
                    .map(|pod| pod.took)
                    .min();
                history.note_complete(workload, start, now);
            } else if assessment
                .trouble
                .as_ref()
                .is_some_and(|trouble| trouble.impact == Impact::Blocked)
            {
                history.note_blocked(workload, now);
            }
        }
        assessment
    }

    fn assess_among(
        &self,
        siblings: &dyn Fn() -> Siblings,
        group: &PodGroup,
        nodes: &NodeNews,
        policy: &Policy,
    ) -> Assessment {
        let now = Timestamp::now();
        let past = group
            .workload
            .as_ref()
            .map(|workload| self.history.lock().past(workload, now));
        let context = Context {
            events: &|uid| self.ownership.lock().events(uid),
            siblings,
            is_running: &|image| self.ownership.lock().is_running(image),
            past: past.unwrap_or_default(),
            nodes,
            inputs: &self.cluster.inputs(),
            policy,
            now,
        };
        diagnose::assess(group, &context)
    }

    fn siblings(&self, namespace: &Str, nodes: &NodeNews, policy: &Policy) -> Siblings {
        let mut known = self.siblings.lock();
        if let Some((_, siblings)) = known
            .get(namespace)
            .filter(|(at, _)| at.elapsed() < SIBLINGS_KEPT)
        {
            return siblings.clone();
        }
        known.retain(|_, (at, _)| at.elapsed() < SIBLINGS_KEPT);
        let now = Timestamp::now();
        // What has simply been well for a day has nothing to add.
        let is_news = |pod: &&Arc<Pod>| {
            pod.deleting
                || (pod.is_active() && (pod.runs_to_completion || !pod.ready))
                || now.as_second() - pod.created.time().as_second() < 86_400
        };
        let pods = self.store::<Pods>().in_namespace(namespace);
        let uids: BTreeSet<Str> = pods
            .iter()
            .filter(is_news)
            .map(|pod| self.ownership.lock().group_of(pod))
            .collect();
        let siblings: Siblings = uids
            .iter()
            .filter_map(|uid| self.group(uid))
            .map(|group| {
                outlook::as_sibling(
                    &group,
                    &self.assess_among(&Arc::default, &group, nodes, policy),
                    now,
                )
            })
            .filter(|sibling| {
                sibling.is_at_work || sibling.has_leaving_pods || sibling.done_at.is_some()
            })
            .collect();
        known.insert(namespace.clone(), (Instant::now(), siblings.clone()));
        siblings
    }
}
