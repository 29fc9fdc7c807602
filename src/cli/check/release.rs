//! Judging one namespace's workloads as if applied one after another, each taking its share of the quotas.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::report::Report;
use super::source::ClusterSource;
use super::update::{self, Update};
use crate::cache::kinds::quotas::Quotas;
use crate::cli::manifests::Manifest;
use crate::fit::quota_usage::{self, QuotaUsage};
use crate::fit::{self, CheckInputs, Previous, defaults};
use crate::model::Str;
use crate::model::workload::{Kind, Workload};
use crate::policy::Policy;

struct Planned<'a> {
    manifest: &'a Manifest,
    workload: Workload,
    update: Option<Update>,
}

pub async fn judge(
    cluster: &ClusterSource,
    namespace: &str,
    workloads: Vec<(&Manifest, Workload)>,
    policy: &Policy,
    report: &mut Report,
) {
    let kinds: BTreeSet<Kind> = workloads
        .iter()
        .map(|(_, workload)| workload.kind)
        .collect();
    let mut existing = cluster.existing(namespace, &kinds, report).await;
    let mut planned = Vec::new();
    for (manifest, mut workload) in workloads {
        let old = existing.remove(&(workload.kind, workload.meta.name.clone()));
        let update = old.map(|old| update::align(&mut workload, &manifest.json(namespace), old));
        planned.push(Planned {
            manifest,
            workload,
            update,
        });
    }
    // What is there already holds its share before anything new asks.
    planned.sort_by_key(
        |Planned {
             workload, update, ..
         }| {
            update.as_ref().map_or(2, |update| {
                u8::from(update.changes_template || workload.replicas() > update.old.replicas())
            })
        },
    );

    let stores = &cluster.cache.stores;
    let quotas = stores.get::<Quotas>().in_namespace(namespace);
    let mut usage = Arc::default();
    if !quotas.is_empty() {
        usage = Arc::new(held_by_others(cluster, namespace, &planned, report).await);
    }
    let mut counted = HashSet::new();
    for Planned {
        manifest,
        workload,
        update,
    } in &planned
    {
        // A folder may hold the same workload twice, for two environments.
        let is_first = counted.insert((workload.kind, &workload.meta.name));
        let differs_otherwise = || {
            update
                .as_ref()
                .is_some_and(|update| update.changes_template)
        };
        let previous = update.as_ref().map(|update| Previous {
            workload: &update.old,
            differs_otherwise: &differs_otherwise,
        });
        let inputs = CheckInputs {
            usage: Some(if is_first {
                usage.clone()
            } else {
                Arc::default()
            }),
            ..cluster.cache.inputs()
        };
        let verdict = fit::judge(workload, previous, &inputs, policy);
        drop(inputs);
        let is_lasting = workload.kind.is_long_running() && workload.kind != Kind::DaemonSet;
        if is_first && is_lasting && !quotas.is_empty() && verdict.fatal().next().is_none() {
            for set in workload
                .pod_sets
                .iter()
                .filter(|set| workload.dormancy(set).is_none())
            {
                let pod = defaults::footprint(stores, namespace, &set.template.spec);
                Arc::make_mut(&mut usage).add(&quotas, &workload.label(), &|quota, key| {
                    quota.usage(&pod, key) * set.count
                });
            }
        }
        report.add(workload, Some(manifest), verdict);
    }
}

/// What is held by the workloads that the input neither replaces nor may remove.
async fn held_by_others(
    cluster: &ClusterSource,
    namespace: &str,
    planned: &[Planned<'_>],
    report: &mut Report,
) -> QuotaUsage {
    let workloads = || planned.iter().map(|planned| &planned.workload);
    let names: HashSet<(Kind, &Str)> = workloads()
        .map(|workload| (workload.kind, &workload.meta.name))
        .collect();
    let releases: HashSet<(&str, &str)> = workloads()
        .flat_map(|workload| quota_usage::releases(&workload.meta))
        .collect();
    let has_custom = workloads().any(|workload| workload.kind == Kind::Custom);
    let is_related = |other: &Workload| {
        names.contains(&(other.kind, &other.meta.name))
            || quota_usage::releases(&other.meta).any(|mark| releases.contains(&mark))
            || (has_custom && other.meta.owner().is_some())
    };
    QuotaUsage::new(
        &cluster.cache.stores,
        namespace,
        &cluster.present(namespace, report).await,
        &is_related,
    )
}
