//! What a workload is judged against, and what each check is given. `CheckInputs` is the cluster:
//! the stores, the index of nodes, and what a recheck has read. A check receives a `Case` for one
//! pod set, a `GangCase` for a gang, or a `JudgedObject`.

pub mod gang;
pub mod object;
pub mod pod_changes;
pub mod quota_usage;
pub mod rollback;
pub mod trace;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use self::quota_usage::QuotaUsage;
use self::rollback::Rollback;
use super::nodes::candidates::Candidates;
use super::nodes::capacity::Capacity;
use crate::cache::kinds::cluster::namespaces::Namespaces;
use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::{Store, Stores, Watched, WatchedKind, watched};
use crate::model::Str;
use crate::model::k8s::pod::PodObject;
use crate::model::map::Labels;
use crate::model::resources::demand::{EffectivePod, Footprint};
use crate::model::resources::quota::Quota;
use crate::model::workload::{PodSet, Workload};
use crate::policy::Policy;

#[derive(Clone)]
pub struct CheckInputs<'a> {
    pub stores: &'a Stores,
    /// `None` when nothing is known about nodes.
    pub capacity: Option<Arc<Capacity>>,
    /// How much of the quotas other workloads hold. The webhook fills this in only in a recheck.
    pub usage: Option<Arc<QuotaUsage>>,
    /// A running pod of the workload, which shows what other webhooks change. Read in a recheck.
    pub sample_pod: Option<&'a PodObject>,
    /// Whether an update returns to an earlier pod template. Read in a recheck.
    pub rollback: Rollback,
    /// In a dry run, the other objects of the same apply are never stored.
    pub is_dry_run: bool,
    /// The recheck could not read its data.
    pub is_unconfirmed: bool,
    /// The workload is already running, so a quota's usage includes it and is ignored.
    pub is_audit: bool,
    pub now: Instant,
}

impl<'a> CheckInputs<'a> {
    pub fn new(stores: &'a Stores, capacity: Option<Arc<Capacity>>, now: Instant) -> Self {
        Self {
            stores,
            capacity,
            usage: None,
            sample_pod: None,
            rollback: Rollback::No,
            is_dry_run: false,
            is_unconfirmed: false,
            is_audit: false,
            now,
        }
    }

    /// The namespace's quotas, without those of which it cannot be told whether they cover the pod.
    pub fn quotas_for(&self, namespace: &str, pod: &EffectivePod<'_>) -> Vec<Arc<Quota>> {
        let mut quotas = self.stores.get::<Quotas>().in_namespace(namespace);
        // The pod may get a default PriorityClass that Plimsoll cannot see.
        if pod.footprint.priority_class.is_empty() {
            quotas.retain(|quota| {
                !quota.has_scope("PriorityClass")
                    || self.stores.get::<PriorityClasses>().is_complete()
            });
        }
        if self.is_audit {
            for quota in &mut quotas {
                Arc::make_mut(quota).used = Default::default();
            }
        }
        quotas
    }
}

pub fn namespace_labels(stores: &Stores, namespace: &str) -> Arc<Labels> {
    // The API server puts this label on every namespace, also on one too new to be seen yet.
    let usual = || {
        Arc::new(Labels::from_iter([(
            "kubernetes.io/metadata.name",
            namespace.into(),
        )]))
    };
    stores
        .get::<Namespaces>()
        .get("", namespace)
        .map_or_else(usual, |row| row.labels.clone())
}

/// What an update replaces.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    pub workload: &'a Workload,
    /// The update comes through the `scale` subresource, so it is not part of an apply.
    pub is_scaled: bool,
    /// Whether the templates differ in a field that `Workload` does not keep. It is slow to compute.
    pub differs_otherwise: &'a (dyn Fn() -> bool + Sync),
}

/// What a check that runs on a pod set is given.
pub struct Case<'a> {
    pub workload: &'a Workload,
    pub set: &'a PodSet,
    pub pod: &'a EffectivePod<'a>,
    /// How many pods are wanted at once. For a DaemonSet, the number of its nodes.
    pub replicas: i64,
    /// The size and number of the set's pods before an update. Set only if there is a quota.
    pub running: Option<(&'a Footprint, i64)>,
    /// The workload and the set as they were before an update.
    pub previous: Option<(&'a Workload, &'a PodSet)>,
    /// An apply changes a workload that exists.
    pub is_update: bool,
    pub rolls_out: &'a dyn Fn() -> bool,
    pub nodes: Option<&'a Candidates<'a>>,
    pub quotas: &'a [Arc<Quota>],
    pub inputs: &'a CheckInputs<'a>,
    pub policy: &'a Policy,
    /// The `needs` of the check that is running.
    pub needs: &'static [WatchedKind],
    /// Caches the answer of `pod_changes::may_supply`.
    pub is_mutated: OnceCell<bool>,
}

impl Case<'_> {
    /// The claims that the pod template names, each with the path of its volume.
    pub fn named_claims(&self) -> impl Iterator<Item = (&Str, String)> {
        let templates = self
            .workload
            .claims
            .iter()
            .flat_map(|claims| &claims.templates);
        // A claim template replaces the volume of its name.
        let replaced: HashSet<&Str> = templates.map(|template| &template.name).collect();
        let volumes = self.pod.spec.volumes.iter().enumerate();
        volumes.filter_map(move |(index, volume)| {
            let claim = volume
                .persistent_volume_claim
                .as_ref()
                .filter(|_| !replaced.contains(&volume.name))?;
            Some((&claim.name, self.path(&format!("volumes[{index}]"))))
        })
    }
    pub fn store<K: Watched>(&self) -> &Store<K> {
        debug_assert!(
            self.needs.contains(&watched::<K>()),
            "list {} in the check's needs",
            K::RESOURCE
        );
        self.inputs.stores.get()
    }
}
