//! Judging one namespace's workloads as if applied one after another, each taking its share of the quotas.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::autoscaled::Minimums;
use super::custom;
use super::report::CheckReport;
use super::source::ClusterSource;
use super::stranded::input::WorkloadName;
use super::update::{self, LiveUpdate};
use crate::cache::kinds::quotas::Quotas;
use crate::fit::inputs::quota_usage::{NamespaceWorkloads, QuotaUsage};
use crate::fit::recheck::{FreshData, Recheck, RecheckReader, WantedData};
use crate::fit::{self, CheckInputs, Found, JudgedObject, Previous, Verdict, defaults};
use crate::input::manifest::Manifest;
use crate::model::Str;
use crate::model::k8s::release::Release;
use crate::model::workload::hook::HELM_HOOK;
use crate::model::workload::{Kind, PodSet, Workload};
use crate::policy::{Action, Policy};

/// The input, seen from one namespace.
pub struct NamespaceInput<'a> {
    pub cluster: &'a ClusterSource,
    pub namespace: &'a str,
    /// The manifests of all namespaces.
    pub manifests: &'a [Manifest],
    pub workloads: &'a [(&'a Manifest, Workload)],
    /// One of those workloads, other than a hook, is in the cluster already.
    pub is_installed: bool,
    pub policy: &'a Policy,
}

impl NamespaceInput<'_> {
    /// The manifests that are in this namespace, or are cluster-scoped.
    pub fn own<'a>(&self, manifests: &'a [Manifest]) -> impl Iterator<Item = &'a Manifest> {
        manifests.iter().filter(|manifest| {
            let is_global = matches!(
                manifest.kind.as_str(),
                "StorageClass" | "PersistentVolume" | "ClusterRole" | "Namespace"
            );
            is_global || manifest.namespace(&self.cluster.namespace) == self.namespace
        })
    }

    pub fn ignores(&self, check: &str) -> bool {
        let labels = self.cluster.cache.namespace_labels(self.namespace);
        self.policy.action_in(&labels, check) == Some(Action::Ignore)
    }

    /// Rules on further findings about a workload that has been judged, and adds them to the report.
    pub fn report(
        &self,
        (manifest, workload): &(&Manifest, Workload),
        set: &PodSet,
        found: Vec<Found>,
        report: &mut CheckReport,
    ) {
        let verdict = fit::rule_on(
            workload,
            set,
            found,
            &self.cluster.cache.inputs(),
            self.policy,
        );
        report.add_findings(workload.into(), Some(manifest), &verdict);
    }

    /// Adds findings about an object of any kind as warnings.
    pub fn warn(
        &self,
        object: JudgedObject<'_>,
        manifest: Option<&Manifest>,
        found: Vec<Found>,
        report: &mut CheckReport,
    ) {
        if !found.is_empty() {
            let verdict = fit::warn_of(
                object.clone(),
                found,
                &self.cluster.cache.inputs(),
                self.policy,
            );
            report.add_findings(object, manifest, &verdict);
        }
    }
}

/// How an input relates to the workloads that exist.
#[derive(Default)]
pub struct InputChanges {
    /// The workloads that the input creates, or gives another template or number of replicas.
    pub changed: HashSet<WorkloadName>,
    /// The namespaces in which one of its workloads, other than a hook, exists already.
    pub installed_in: HashSet<Str>,
}

struct Planned<'a> {
    manifest: &'a Manifest,
    workload: Workload,
    update: Option<LiveUpdate>,
}

/// Pairs each workload with the object that it replaces, in the order in which they take up quota.
async fn plan<'a>(
    cluster: &ClusterSource,
    namespace: &str,
    workloads: Vec<(&'a Manifest, Workload)>,
    report: &mut CheckReport,
) -> Vec<Planned<'a>> {
    let kinds: BTreeSet<Kind> = workloads
        .iter()
        .map(|(_, workload)| workload.kind)
        .collect();
    let mut existing = cluster.existing(namespace, &kinds, report).await;
    let minimums = Minimums::of(&cluster.cache.stores, namespace);
    let mut planned = Vec::new();
    for (manifest, mut workload) in workloads {
        let old = existing.remove(&(workload.kind, workload.meta.name.clone()));
        let update = match workload.kind {
            Kind::Custom if !manifest.name().is_empty() => {
                custom::update(cluster, manifest, &mut workload, report).await
            }
            _ => old.map(|old| update::align(&mut workload, &manifest.json(namespace), old)),
        };
        minimums.raise(&mut workload, report);
        planned.push(Planned {
            manifest,
            workload,
            update,
        });
    }
    // Unchanged workloads come first, then those that change or grow, and then new ones.
    planned.sort_by_key(
        |Planned {
             workload, update, ..
         }| {
            update.as_ref().map_or(2, |update| {
                u8::from(update.changes_template || workload.replicas() > update.old.replicas())
            })
        },
    );
    planned
}

pub async fn judge(
    cluster: &ClusterSource,
    namespace: &str,
    workloads: Vec<(&Manifest, Workload)>,
    policy: &Policy,
    changes: &mut InputChanges,
    report: &mut CheckReport,
) {
    let planned = plan(cluster, namespace, workloads, report).await;
    let stores = &cluster.cache.stores;
    let quotas = stores.get::<Quotas>().in_namespace(namespace);
    let mut usage = Arc::default();
    if !quotas.is_empty() {
        usage = Arc::new(held_by_others(cluster, namespace, &planned, report).await);
    }
    let mut counted = HashSet::new();
    for planned in &planned {
        let Planned {
            manifest, workload, ..
        } = planned;
        // A folder may hold the same workload twice, for two environments.
        let is_first = counted.insert((workload.kind, workload.label()));
        let held = if is_first {
            usage.clone()
        } else {
            Arc::default()
        };
        let verdict = verdict(cluster, planned, held, policy, report).await;
        let is_lasting = workload.is_long_running() && workload.kind != Kind::DaemonSet;
        if is_first && is_lasting && !quotas.is_empty() && verdict.fatal().next().is_none() {
            for set in workload
                .pod_sets
                .iter()
                .filter(|set| workload.inactive_reason(set).is_none())
            {
                let pod = defaults::footprint(stores, namespace, &set.template.spec);
                Arc::make_mut(&mut usage).add(&quotas, &workload.label(), &|quota, key| {
                    quota.usage(&pod, key) * set.count
                });
            }
        }
        report.add(workload.into(), Some(manifest), verdict);
    }
    let is_changed = |it: &&Planned<'_>| {
        let update = it.update.as_ref();
        update.is_none_or(|update| {
            update.changes_template || update.old.replicas() != it.workload.replicas()
        })
    };
    let name = |it: &Planned<'_>| {
        (
            namespace.into(),
            it.workload.kind,
            it.workload.meta.name.clone(),
        )
    };
    changes
        .changed
        .extend(planned.iter().filter(is_changed).map(name));
    let is_installed =
        |it: &Planned<'_>| it.update.is_some() && it.manifest.annotation(HELM_HOOK).is_none();
    if planned.iter().any(is_installed) {
        changes.installed_in.insert(namespace.into());
    }
}

async fn verdict(
    cluster: &ClusterSource,
    Planned {
        workload, update, ..
    }: &Planned<'_>,
    usage: Arc<QuotaUsage>,
    policy: &Policy,
    report: &mut CheckReport,
) -> Verdict {
    let differs_otherwise = || {
        update
            .as_ref()
            .is_some_and(|update| update.changes_template)
    };
    let old = update.as_ref().map(|update| &update.old);
    let recheck = Recheck {
        workload,
        previous: old.map(|workload| Previous {
            workload,
            is_scaled: false,
            differs_otherwise: &differs_otherwise,
        }),
        inputs: CheckInputs {
            usage: Some(usage),
            ..cluster.cache.inputs()
        },
        policy,
        change: &|| update.as_ref()?.change.clone(),
    };
    let namespace = &workload.meta.namespace;
    recheck
        .verdict(&mut SourceReader {
            cluster,
            namespace,
            report,
        })
        .await
}

/// Reads for a recheck with the user's rights. A read that fails becomes a note in the report.
struct SourceReader<'a> {
    cluster: &'a ClusterSource,
    namespace: &'a str,
    report: &'a mut CheckReport,
}

impl RecheckReader for SourceReader<'_> {
    async fn read(&mut self, wanted: &WantedData<'_>) -> Option<FreshData> {
        let mut fresh = FreshData {
            // The stores were listed a moment ago, and also hold the input's own quotas.
            stores: self.cluster.cache.stores.clone(),
            pods: Arc::default(),
            rollback: Default::default(),
        };
        if let Some(change) = &wanted.change {
            fresh.rollback = self.cluster.rollback(change, self.report).await;
        }
        if let Some(old) = wanted.pods_of {
            fresh.pods = self.cluster.pods_of(old, self.report).await.into();
        }
        Some(fresh)
    }

    async fn workloads(&mut self) -> Option<NamespaceWorkloads> {
        Some(self.cluster.present(self.namespace, self.report).await)
    }
}

/// The quota that is held by the workloads that the input neither replaces nor may remove.
async fn held_by_others(
    cluster: &ClusterSource,
    namespace: &str,
    planned: &[Planned<'_>],
    report: &mut CheckReport,
) -> QuotaUsage {
    let workloads = || planned.iter().map(|planned| &planned.workload);
    let names: HashSet<(Kind, &Str)> = workloads()
        .map(|workload| (workload.kind, &workload.meta.name))
        .collect();
    let mut releases = Release::default();
    for workload in workloads() {
        releases.include(Release::of(&workload.meta));
    }
    let has_custom = workloads().any(|workload| workload.kind == Kind::Custom);
    let is_related = |other: &Workload| {
        names.contains(&(other.kind, &other.meta.name))
            || Release::of(&other.meta).is(&releases)
            || (has_custom && other.meta.owner().is_some())
    };
    QuotaUsage::new(
        &cluster.cache.stores,
        namespace,
        &cluster.present(namespace, report).await,
        &is_related,
    )
}
