//! The running workloads that the input's quotas, LimitRanges, ConfigMaps and Secrets would strand.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::imagined::ImaginedCluster;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::{Stores, offline, watched};
use crate::cli::check::report::{CheckReport, CheckedObject};
use crate::cli::check::source::ClusterSource;
use crate::cli::running::RunningWorkloads;
use crate::fit::inputs::quota_usage::QuotaUsage;
use crate::fit::risk::Risk;
use crate::input::manifest::Manifest;
use crate::model::Str;
use crate::model::workload::uses::{Used, keys_of};
use crate::model::workload::{Kind, Workload};
use crate::policy::Policy;

/// A workload's namespace, kind and name.
pub type WorkloadName = (Str, Kind, Str);

/// The cluster's own quotas and LimitRanges. This must be called before the input's are put into the stores.
pub fn rules_of(cluster: &ClusterSource) -> Stores {
    cluster
        .cache
        .stores
        .copy([watched::<Quotas>(), watched::<LimitRanges>()])
}

pub struct StrandingInput<'a> {
    pub cluster: &'a ClusterSource,
    pub manifests: &'a [Manifest],
    /// From `rules_of`.
    pub rules_before: Stores,
    /// The workloads to which the input gives a new template or size. They have been judged as they will be.
    pub changed: HashSet<WorkloadName>,
    pub policy: &'a Policy,
}

fn is_rule(manifest: &Manifest) -> bool {
    manifest.api_version == "v1" && matches!(manifest.kind.as_str(), "ResourceQuota" | "LimitRange")
}

/// The kind and the keys of a ConfigMap or a Secret. One that has no keys is there for a controller to fill.
fn keys(manifest: &Manifest) -> Option<(Used, BTreeSet<String>)> {
    let kind = [Used::ConfigMap, Used::Secret]
        .into_iter()
        .find(|kind| kind.names().0 == manifest.kind)?;
    Some((kind, keys_of(&manifest.json("")))).filter(|(_, keys)| !keys.is_empty())
}

impl StrandingInput<'_> {
    pub async fn check(&self, report: &mut CheckReport) {
        let cluster = self.cluster;
        let namespace_of =
            |manifest: &'_ Manifest| Str::from(manifest.namespace(&cluster.namespace));
        let keyed: HashMap<(Str, Used, &str), BTreeSet<String>> = (self.manifests.iter())
            .filter_map(|it| {
                keys(it).map(|(kind, keys)| ((namespace_of(it), kind, it.name()), keys))
            })
            .collect();
        let ruled: BTreeSet<Str> = self
            .manifests
            .iter()
            .filter(|it| is_rule(it))
            .map(namespace_of)
            .collect();
        let namespaces: BTreeSet<&str> = keyed
            .keys()
            .map(|key| &key.0)
            .chain(&ruled)
            .map(Str::as_str)
            .collect();

        let mut running = RunningWorkloads::read(
            cluster.running_source(),
            &cluster.cache,
            &Vec::from_iter(namespaces),
        )
        .await;
        let is_changed = |it: &Arc<Workload>| {
            self.changed
                .contains(&(it.meta.namespace.clone(), it.kind, it.meta.name.clone()))
        };
        let leaving = Vec::from_iter(running.workloads.extract_if(.., |it| is_changed(it)));
        let contents = running.contents(|namespace, used| {
            used.key.is_some() && keyed.contains_key(&(namespace.into(), used.kind, &used.name))
        });
        let mut before = ImaginedCluster {
            contents: contents.await,
            stores: self.rules_before.clone().over(&cluster.cache.stores),
            capacity: cluster.cache.dependable_capacity(self.policy),
            policy: self.policy.clone(),
            usage: HashMap::new(),
        };
        let mut after = ImaginedCluster {
            stores: self.rules_after().over(&cluster.cache.stores),
            ..before.clone()
        };
        for ((namespace, kind, name), keys) in &keyed {
            after
                .contents
                .set(namespace, *kind, name, Some(keys.clone()));
        }
        for namespace in ruled.iter().filter(|name| {
            running
                .workloads
                .iter()
                .any(|it| it.meta.namespace == **name)
        }) {
            let present = cluster.present(namespace, report).await;
            let leaving = Vec::from_iter(
                leaving
                    .iter()
                    .filter(|it| it.meta.namespace == *namespace)
                    .cloned(),
            );
            for state in [&mut before, &mut after] {
                let usage = QuotaUsage::of_pods(&state.stores, namespace, &present, &leaving);
                state.usage.insert(namespace.clone(), Arc::new(usage));
            }
        }

        for workload in &running.workloads {
            let risks = after.new_risks(&before, &running, workload).await;
            for risk in &risks {
                let culprit = self.culprit(workload, risk);
                let ruling = risk.ruling(workload, "after this apply");
                report.remark(
                    &CheckedObject::of((&**workload).into(), culprit),
                    culprit,
                    (&ruling).into(),
                );
            }
            if !risks.is_empty() || ruled.contains(&workload.meta.namespace) {
                report.count_running(workload);
            }
        }
        report.notes.extend(running.unread.notes());
    }

    /// The status of a quota in the input is that of the quota that it replaces, so it is left out.
    fn rules_after(&self) -> Stores {
        let after = rules_of(self.cluster);
        for manifest in self.manifests.iter().filter(|it| is_rule(it)) {
            let mut object = manifest.json(&self.cluster.namespace);
            object["status"] = serde_json::json!({});
            // A mistake in it has been reported as an input error.
            let _ = offline::apply(&after, "", &object);
        }
        after
    }

    /// The manifest at which to report a risk: the one that its message names, or else the first rule.
    fn culprit(&self, workload: &Workload, risk: &Risk) -> Option<&Manifest> {
        let mut own = self
            .manifests
            .iter()
            .filter(|it| it.namespace(&self.cluster.namespace) == workload.meta.namespace);
        let is_named = |it: &&Manifest| {
            risk.found
                .finding
                .message
                .contains(&format!("{} \"{}\"", it.kind, it.name()))
        };
        own.clone()
            .find(is_named)
            .or_else(|| own.find(|it| is_rule(it)))
    }
}
