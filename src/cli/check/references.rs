//! The Secrets, ConfigMaps, keys, claims and StorageClasses that the input's workloads use, and the files that they
//! expect of their volumes.

use std::collections::HashMap;

use serde_json::Value;

use super::inventory;
use super::release::NamespaceInput;
use super::report::CheckReport;
use crate::fit::catalog::Catalog;
use crate::fit::checks::references;
use crate::fit::mounts::{self, ExpectedFile};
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
            let files = mounts::expected_files(set.spec_in(&object), &set.spec_path);
            sets.push((
                each,
                set,
                uses_of(release, &object, workload, set, &claims),
                files,
            ));
        }
    }
    let keys = sets
        .iter()
        .flat_map(|(.., files)| files)
        .filter_map(ExpectedFile::key);
    let all: Vec<&Use> = sets
        .iter()
        .flat_map(|(_, _, uses, _)| uses)
        .chain(keys)
        .collect();
    let catalog = if all.is_empty() {
        Catalog::default()
    } else {
        inventory::catalog(release, &all, report).await
    };
    for (each @ (_, workload), set, uses, files) in &sets {
        let hook = HelmHook::of(&workload.meta.annotations);
        let found = [
            catalog.lacks(uses, hook.as_ref()),
            mounts::absent(files, &catalog),
        ];
        release.report(each, set, found.concat(), report);
    }
}

fn uses_of(
    release: &NamespaceInput<'_>,
    object: &Value,
    workload: &Workload,
    set: &PodSet,
    claims: &HashMap<&str, &Manifest>,
) -> Vec<Use> {
    let mut uses = uses::of_pod(object, set.spec_in(object), &set.spec_path);
    // The part of the check that the webhook runs too reports whether these exist. Here, only a hook's order is left.
    let is_hook = HelmHook::of(&workload.meta.annotations).is_some();
    uses.retain(|used| {
        used.kind != Used::StorageClass && (is_hook || used.kind != Used::ServiceAccount)
    });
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
