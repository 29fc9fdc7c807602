//! The webhook's two writes besides its certificate: remembered shapes, and Events about a bad policy.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Patch;
use serde_json::{Value, json};

use super::state::Webhook;
use crate::cache::kinds::settings::ShapesMap;
use crate::client::events::{self, Notice};
use crate::client::{Failure, Object};
use crate::fit::remembered;
use crate::model::duration::Duration;
use crate::model::names;
use crate::state::ClusterCache;

pub async fn store_shapes(webhook: Arc<Webhook>) {
    let cache = &webhook.cache;
    let map = Object::of::<ConfigMap>(
        &webhook.client,
        &cache.own_namespace,
        names::SHAPES_CONFIG_MAP,
    );
    let mut indexed = cache.indexed.subscribe();
    while indexed.changed().await.is_ok() {
        if let Some(patch) = plan_shapes(cache)
            && let Err(error) = map.patch(patch).await
            && !error.is_routine()
        {
            tracing::warn!(
                error = error.describe(),
                "cannot store the remembered node shapes"
            );
            tokio::time::sleep(std::time::Duration::from_secs(10)).await;
            indexed.mark_changed();
        }
    }
}

fn plan_shapes(cache: &ClusterCache) -> Option<Patch<Value>> {
    let store = Some(cache.stores.get::<ShapesMap>()).filter(|store| store.is_complete())?;
    let stored = store.get(&cache.own_namespace, names::SHAPES_CONFIG_MAP);
    // What is stored is taken in first, so that this write loses none of another replica's.
    let known = cache.settings.stored_shapes.load();
    let shapes = cache.recall(&known);
    let slack = Duration::seconds((cache.policy().capacity.remember.as_secs() / 10).clamp(1, 3600));
    shapes.is_ahead_of(&known, slack).then(|| match stored {
        Some(map) => Patch::Merge(json!({
            "metadata": {"resourceVersion": map.metadata.resource_version},
            "data": {remembered::KEY: shapes.to_json()},
        })),
        // Seeing the empty ConfigMap appear brings the loop round again.
        None => Patch::Apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": names::SHAPES_CONFIG_MAP}})),
    })
}

pub async fn report_bad_policies(webhook: Arc<Webhook>) {
    let mut rejections = webhook.cache.settings.rejection.subscribe();
    rejections.mark_changed();
    while rejections.changed().await.is_ok() {
        let Some(rejection) = rejections.borrow_and_update().clone() else {
            continue;
        };
        webhook.metrics.policy_errors.inc();
        let message = format!("This policy is not in force: {}", rejection.error);
        let notice = Notice {
            about: &rejection.config_map,
            namespace: &webhook.cache.own_namespace,
            is_warning: true,
            reason: "InvalidPolicy",
            message: &message,
            occasion: &rejection.version,
        };
        events::publish(&webhook.client, notice).await;
    }
}
