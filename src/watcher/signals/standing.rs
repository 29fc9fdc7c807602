//! The objects that may have a signal set, and how to remove their signals without trusting the cache.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;

use crate::cache::Key;
use crate::cache::kinds::cluster::storage::{Claims, VolumeClaim};
use crate::client::Object;
use crate::diagnose::ending::conditions;
use crate::model::Str;
use crate::model::k8s::meta::Conditioned;
use crate::model::workload::Workload;
use crate::watcher::state::Watcher;
use crate::watcher::writer::Writer;

#[derive(Default)]
pub struct StandingSignals {
    /// By uid.
    pub workloads: HashMap<Str, Arc<Workload>>,
    pub claims: HashSet<Key>,
}

pub fn workload_object(watcher: &Watcher, Workload { kind, meta, .. }: &Workload) -> Object {
    watcher.object(*kind, &meta.namespace, &meta.name)
}

pub fn claim_object(watcher: &Watcher, (namespace, name): &Key) -> Object {
    Object::of::<PersistentVolumeClaim>(&watcher.client, namespace, name)
}

impl StandingSignals {
    pub fn in_cache(watcher: &Watcher) -> Self {
        let mut standing = Self::default();
        standing.add_from_cache(watcher);
        standing
    }

    pub fn add(&mut self, workload: Arc<Workload>) {
        self.workloads.insert(workload.meta.uid.clone(), workload);
    }

    pub fn add_from_cache(&mut self, watcher: &Watcher) {
        for workload in watcher.cache.signalled() {
            self.add(workload);
        }
        let claims = watcher.cache.store::<Claims>();
        let has_signal = |claim: &VolumeClaim| {
            claim
                .detail
                .as_ref()
                .is_some_and(|it| it.conditions.has_signal())
        };
        for namespace in claims.namespaces_with(has_signal) {
            claims.for_each_in(&namespace, |name, claim| {
                self.claims
                    .extend(has_signal(claim).then(|| (namespace.clone(), name.into())));
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.claims.is_empty()
    }

    /// Reads each object from the API server, and removes its signal. An object is kept until a read shows none.
    pub async fn remove_uncached(&mut self, writer: &Writer) {
        let watcher = &writer.watcher;
        for workload in std::mem::take(&mut self.workloads).into_values() {
            if !clear(writer, "unstall", &workload_object(watcher, &workload)).await {
                self.add(workload);
            }
        }
        for key in std::mem::take(&mut self.claims) {
            if !clear(writer, "unstall-claim", &claim_object(watcher, &key)).await {
                self.claims.insert(key);
            }
        }
    }
}

/// Returns whether the object was seen to have no signal.
async fn clear(writer: &Writer, action: &str, object: &Object) -> bool {
    let Some(found) = writer.read(&object.path(), object.get_opt()).await else {
        return false;
    };
    let Conditioned { metadata, status } = found.unwrap_or_default();
    let Some(patch) = conditions::removal(&metadata.resource_version, &status.conditions) else {
        return true;
    };
    write_conditions(writer, action, object, patch).await;
    false
}

/// Returns whether the write succeeded.
pub async fn write_conditions(
    writer: &Writer,
    action: &str,
    object: &Object,
    patch: Value,
) -> bool {
    let path = object.path() + "/status";
    let is_done = writer
        .write(&path, object.patch_status(patch))
        .await
        .is_done();
    if is_done {
        tracing::info!(action, path, "changed an object's conditions");
        writer.watcher.metrics.count_action(action);
    }
    is_done
}
