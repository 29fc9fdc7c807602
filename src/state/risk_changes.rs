//! Collects the changes that can put a workload at risk, so that the watcher judges only what they can affect. Most
//! writes in a cluster are not among them: a node's status, a quota's usage within its limits, a ConfigMap's contents.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cache::kinds::autoscaling::vertical::VerticalAutoscalers;
use crate::cache::kinds::cluster::namespaces::Namespaces;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::cache::kinds::cluster::runtime_classes::RuntimeClasses;
use crate::cache::kinds::cluster::storage::Claims;
use crate::cache::kinds::config_maps::ConfigMapNames;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::kinds::service_accounts::ServiceAccounts;
use crate::cache::kinds::workloads::controllers::{
    self, Controller, CronJobs, DaemonSets, Deployments, Jobs, ReplicaSets, ReplicationControllers,
    StatefulSets,
};
use crate::cache::kinds::workloads::events::Events;
use crate::cache::{Key, Stores, Watched, WatchedKind, watched};
use crate::diagnose;
use crate::fit::risk::nodes::{self, NodeLosses};
use crate::model::Str;
use crate::model::k8s::node::Node;
use crate::model::workload::Workload;

/// The kinds that only the search for risks reads.
pub const NEEDS: [WatchedKind; 2] = [watched::<CronJobs>(), watched::<ConfigMapNames>()];

#[derive(Default)]
pub struct RiskChanges {
    pub affects_everything: bool,
    /// By uid. A workload that has been deleted is `None`.
    workloads: HashMap<Str, Option<Arc<Workload>>>,
    /// The namespaces in which any workload may be affected, as by a quota.
    namespaces: HashSet<Str>,
    /// By namespace: the names of the ConfigMaps, service accounts and claims that have come or gone.
    names: HashMap<Str, HashSet<Str>>,
    /// The names of PriorityClasses and RuntimeClasses.
    classes: HashSet<Str>,
    pub nodes: NodeLosses,
    /// The namespaces in which a kubelet has reported a missing Secret or a refused pull.
    pub warned: HashSet<Str>,
}

impl RiskChanges {
    pub fn add(&mut self, workload: &Arc<Workload>) {
        let uid = workload.meta.uid.clone();
        self.workloads
            .entry(uid)
            .or_insert_with(|| Some(workload.clone()));
    }

    pub fn add_namespace(&mut self, namespace: &Str) {
        self.namespaces.insert(namespace.clone());
    }

    /// The workloads to judge again, by uid. One that has been deleted is `None`.
    pub fn affected(mut self, stores: &Stores) -> HashMap<Str, Option<Arc<Workload>>> {
        let within = |namespace: &str| {
            let mut all = controllers::all(stores, namespace);
            all.retain(|workload| !workload.is_made_by_kubernetes());
            all
        };
        let mut affected = Vec::new();
        if self.affects_everything {
            affected = within("");
        }
        affected.extend(
            self.namespaces
                .iter()
                .flat_map(|namespace| within(namespace)),
        );
        for (namespace, names) in &self.names {
            let uses_one = |it: &Arc<Workload>| {
                it.uses
                    .iter()
                    .any(|used| names.contains(used.name.as_str()))
            };
            affected.extend(within(namespace).into_iter().filter(uses_one));
        }
        if !self.classes.is_empty() {
            let names_one = |it: &Arc<Workload>| {
                let pod = it.pod();
                self.classes.contains(&pod.priority_class_name)
                    || self.classes.contains(&pod.runtime_class_name)
            };
            affected.extend(within("").into_iter().filter(names_one));
        }
        if !self.nodes.is_empty() {
            let remaining = stores.get::<Nodes>().all();
            let remaining = Vec::from_iter(remaining.iter().map(|node| node.shape.clone()));
            let mut all = within("");
            self.nodes.keep_affected(&remaining, &mut all);
            affected.extend(all);
        }
        for workload in &affected {
            self.add(workload);
        }
        self.workloads
    }

    fn node(&mut self, old: &Node, new: Option<&Node>) {
        let old = &old.shape;
        match new.map(|node| &node.shape) {
            _ if old.allocatable.is_empty() => {}
            Some(new) if nodes::has_only_gained(old, new) => {
                self.nodes.has_new_labels |= new.labels.iter().count() > old.labels.iter().count();
            }
            _ => self.nodes.shapes.push(old.clone()),
        }
    }
}

/// Whether a change to a workload, which is mostly one of its status, leaves its risks as they are.
fn has_same_risks(old: &Workload, new: &Workload) -> bool {
    let gist = |it: &Workload| (it.meta.generation, it.desired_pods(), it.is_in_service());
    gist(old) == gist(new)
        && (&old.meta.uid, &old.meta.annotations) == (&new.meta.uid, &new.meta.annotations)
}

/// Holds nothing before the first `take`, or after `stop`.
#[derive(Clone, Default)]
pub struct ChangeQueue(Arc<Mutex<Option<RiskChanges>>>);

type Change<'a, K> = (
    &'a Key,
    Option<&'a Arc<<K as Watched>::Row>>,
    Option<&'a Arc<<K as Watched>::Row>>,
);

impl ChangeQueue {
    pub fn following(stores: &Stores) -> Self {
        let queue = Self::default();
        queue.follow_workloads::<Deployments>(stores);
        queue.follow_workloads::<StatefulSets>(stores);
        queue.follow_workloads::<DaemonSets>(stores);
        queue.follow_workloads::<ReplicaSets>(stores);
        queue.follow_workloads::<ReplicationControllers>(stores);
        queue.follow_workloads::<Jobs>(stores);
        queue.follow_workloads::<CronJobs>(stores);
        queue.follow_names::<ConfigMapNames>(stores);
        queue.follow_names::<ServiceAccounts>(stores);
        queue.follow_names::<Claims>(stores);
        queue.follow::<Quotas>(stores, |changes, ((namespace, _), old, new)| {
            if old.zip(new).is_none_or(|(old, new)| !old.refuses_like(new)) {
                changes.add_namespace(namespace);
            }
        });
        queue.follow::<LimitRanges>(stores, |changes, (key, ..)| changes.add_namespace(&key.0));
        queue.follow::<VerticalAutoscalers>(stores, |changes, (key, ..)| {
            changes.add_namespace(&key.0)
        });
        queue.follow::<Namespaces>(stores, |changes, (key, ..)| changes.add_namespace(&key.1));
        queue.follow::<PriorityClasses>(stores, |changes, ((_, name), old, new)| {
            changes.affects_everything |=
                old.into_iter().chain(new).any(|class| class.global_default);
            changes.classes.insert(name.clone());
        });
        queue.follow::<RuntimeClasses>(stores, |changes, ((_, name), ..)| {
            changes.classes.insert(name.clone());
        });
        queue.follow::<Nodes>(stores, |changes, (_, old, new)| {
            if let Some(old) = old {
                changes.node(old, new.map(Arc::as_ref));
            }
        });
        queue.follow::<Events>(stores, |changes, ((namespace, _), _, new)| {
            if new.is_some_and(|event| diagnose::risk::may_warn(event)) {
                changes.warned.insert(namespace.clone());
            }
        });
        queue
    }

    fn follow<K: Watched>(&self, stores: &Stores, note: fn(&mut RiskChanges, Change<'_, K>)) {
        let queue = self.clone();
        stores.get::<K>().listen_with_key(move |key, old, new| {
            if let Some(changes) = &mut *queue.0.lock() {
                note(changes, (key, old, new));
            }
        });
    }

    fn follow_workloads<K: Controller>(&self, stores: &Stores) {
        self.follow::<K>(stores, |changes, (_, old, new)| {
            // A workload that is queued already is queued again, so that its newest version is judged.
            let is_queued = new.is_some_and(|new| changes.workloads.contains_key(&new.meta.uid));
            if is_queued
                || old
                    .zip(new)
                    .is_none_or(|(old, new)| !has_same_risks(old, new))
            {
                changes
                    .workloads
                    .extend(old.map(|old| (old.meta.uid.clone(), None)));
                changes
                    .workloads
                    .extend(new.map(|new| (new.meta.uid.clone(), Some(new.clone()))));
            }
        });
    }

    fn follow_names<K: Watched>(&self, stores: &Stores) {
        self.follow::<K>(stores, |changes, ((namespace, name), ..)| {
            let names = changes.names.entry(namespace.clone()).or_default();
            names.insert(name.clone());
        });
    }

    /// The changes since the last call. The first call says that everything has changed.
    pub fn take(&self) -> RiskChanges {
        let taken = self.0.lock().replace(RiskChanges::default());
        taken.unwrap_or_else(|| RiskChanges {
            affects_everything: true,
            ..RiskChanges::default()
        })
    }

    pub fn stop(&self) {
        *self.0.lock() = None;
    }
}
