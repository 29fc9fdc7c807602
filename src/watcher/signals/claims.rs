//! Helm returns only when every object of a release is ready or has failed, and a claim that never binds is neither. So
//! while a workload has `Stalled`, each unbound claim of its release that it mounts has the same condition.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use crate::cache::kinds::cluster::storage::Claims;
use crate::cache::{Key, Store};
use crate::diagnose::ending::conditions;
use crate::model::k8s::release::Release;
use crate::model::workload::Workload;

pub struct ClaimWrite {
    pub action: &'static str,
    pub key: Key,
    pub patch: Value,
}

/// `marked` are the claims that may have a signal. Those that are about to get one are added.
pub fn plan(
    workloads: &[Arc<Workload>],
    claims: &Store<Claims>,
    marked: &mut HashSet<Key>,
) -> Vec<ClaimWrite> {
    let mut wanted = HashMap::new();
    for workload in workloads.iter().filter(|it| it.is_observed()) {
        let Some(stalled) = workload.status.conditions.set_by_plimsoll("Stalled") else {
            continue;
        };
        let volumes = workload.pod().volumes.iter();
        for claim in volumes.filter_map(|it| it.persistent_volume_claim.as_ref()) {
            let key = (workload.meta.namespace.clone(), claim.name.clone());
            let unbound = claims.get(&key.0, &key.1).filter(|it| !it.is_bound());
            let detail = unbound.as_ref().and_then(|it| it.detail.as_ref());
            if detail.is_some_and(|it| it.release.is(&Release::of(&workload.meta))) {
                // Of two workloads that share a claim, the same one is chosen in every pass.
                let chosen = wanted.entry(key).or_insert(stalled);
                if stalled.message < chosen.message {
                    *chosen = stalled;
                }
            }
        }
    }
    marked.extend(wanted.keys().cloned());
    let write = |key: &Key| {
        let claim = claims.get(&key.0, &key.1)?;
        let detail = claim.detail.as_ref()?;
        let (version, own) = (&detail.resource_version, &detail.conditions);
        let (action, patch) = match wanted.get(key) {
            Some(stalled) => ("stall-claim", conditions::repeating(stalled, version, own)?),
            None => ("unstall-claim", conditions::removal(version, own)?),
        };
        Some(ClaimWrite {
            action,
            key: key.clone(),
            patch,
        })
    };
    marked.iter().filter_map(write).collect()
}
