//! The Secrets, ConfigMaps, keys, claims and StorageClasses that the input's workloads use.

use std::collections::HashMap;

use serde_json::Value;

use super::inventory;
use super::release::NamespaceInput;
use super::report::CheckReport;
use crate::cache::kinds::cluster::storage::{Binding, Claims};
use crate::fit::checks::references;
use crate::input::manifest::Manifest;
use crate::model::workload::hook::HelmHook;
use crate::model::workload::uses::{self, Use, Used};
use crate::model::workload::{PodSet, Workload};

pub async fn check(release: &NamespaceInput<'_>, report: &mut CheckReport) {
    if release.ignores(references::CHECK.name) {
        return;
    }
    let claims = release
        .own(release.manifests)
        .filter(|each| each.kind == "PersistentVolumeClaim");
    let claims = claims.map(|claim| (claim.name(), claim)).collect();
    let mut sets = Vec::new();
    for each @ (manifest, workload) in release.workloads {
        let object = manifest.json(release.namespace);
        for set in &workload.pod_sets {
            sets.push((each, set, uses_of(release, &object, workload, set, &claims)));
        }
    }
    let all: Vec<&Use> = sets.iter().flat_map(|(.., uses)| uses).collect();
    if all.is_empty() {
        return;
    }
    let catalog = inventory::catalog(release, &all, report).await;
    for (each @ (_, workload), set, uses) in &sets {
        let hook = HelmHook::of(&workload.meta.annotations);
        release.report(each, set, catalog.lacks(uses, hook.as_ref()), report);
    }
}

fn uses_of(
    release: &NamespaceInput<'_>,
    object: &Value,
    workload: &Workload,
    set: &PodSet,
    claims: &HashMap<&str, &Manifest>,
) -> Vec<Use> {
    let templates = uses::items(&object["spec"], "volumeClaimTemplates", "spec");
    let mut uses = uses::of_pod(object, set.spec_in(object), &set.spec_path);
    if HelmHook::of(&workload.meta.annotations).is_none() {
        uses.retain(|used| used.kind != Used::ServiceAccount);
    }

    // A claim that is bound no longer needs its class.
    let stored = release.cluster.cache.stores.get::<Claims>();
    let is_bound = |name: &str| {
        stored
            .get(release.namespace, name)
            .is_some_and(|claim| matches!(claim.binding, Binding::Bound(_)))
    };
    let mut first_claims = workload
        .claims
        .iter()
        .flat_map(|claims| claims.names(&workload.meta.name, 1));
    if !first_claims.any(|name| is_bound(&name)) {
        uses.extend(
            templates
                .iter()
                .filter_map(|(template, at)| uses::of_claim(template, at)),
        );
    }
    let mounted = uses
        .iter()
        .filter(|used| used.kind == Used::PersistentVolumeClaim);
    let classes = mounted.filter_map(|used| {
        let claim = claims.get(used.name.as_str())?.json(release.namespace);
        Some(Use {
            at: used.at.clone(),
            ..uses::of_claim(&claim, "")?
        })
    });
    let classes: Vec<Use> = classes.collect();
    [uses, classes].concat()
}
