//! The webhook's two writes besides its certificate: remembered shapes, and Events about a bad policy.

use std::sync::Arc;

use serde_json::json;

use super::Webhook;
use crate::cluster::api::{ApiError, Patch};
use crate::cluster::resource::CONFIG_MAPS;
use crate::fit::remembered;
use crate::model::duration::Duration;
use crate::model::names;
use crate::service::events::{self, Notice};

pub async fn store_shapes(webhook: Arc<Webhook>) {
    let views = &webhook.views;
    let mut indexed = views.indexed.subscribe();
    while indexed.changed().await.is_ok() {
        let stored = views
            .settings
            .shapes
            .get(&webhook.home, names::SHAPES_CONFIG_MAP);
        let slack =
            Duration::seconds((views.policy().capacity.remember.as_secs() / 10).clamp(1, 3600));
        let json = {
            // What is stored is taken in first, so that this write loses none of another replica's.
            let known = views.settings.current.stored_shapes.load();
            let memory = views.recall(&known);
            memory.is_ahead_of(&known, slack).then(|| memory.to_json())
        };
        let Some(json) = json.filter(|_| views.settings.shapes.health.is_filled()) else {
            continue;
        };
        let version = stored
            .as_ref()
            .map(|map| map.metadata.resource_version.as_str());
        if let Some(error) = write(&webhook, version, json)
            .await
            .err()
            .filter(|error| !error.is_overtaken())
        {
            tracing::warn!(%error, "cannot store the remembered node shapes");
            tokio::time::sleep(std::time::Duration::from_secs(10)).await;
            indexed.mark_changed();
        }
    }
}

async fn write(
    webhook: &Webhook,
    version: Option<&str>,
    json: String,
) -> Result<Vec<u8>, ApiError> {
    let path = CONFIG_MAPS.object(&webhook.home, names::SHAPES_CONFIG_MAP);
    match version {
        Some(version) => webhook
            .api
            .patch(
                &path,
                Patch::Merge,
                &json!({"metadata": {"resourceVersion": version}, "data": {remembered::KEY: json}}),
            )
            .await,
        // Seeing the empty ConfigMap appear brings the loop round again.
        None => {
            let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": names::SHAPES_CONFIG_MAP}});
            webhook.api.patch(&path, Patch::Apply, &empty).await
        }
    }
}

pub async fn report_bad_policies(webhook: Arc<Webhook>) {
    let current = &webhook.views.settings.current;
    let mut rejections = current.rejection.subscribe();
    rejections.mark_changed();
    while rejections.changed().await.is_ok() {
        let Some(rejection) = rejections.borrow_and_update().clone() else {
            continue;
        };
        webhook.metrics.policy_errors.inc();
        let message = format!("This policy is not in force: {}", rejection.error);
        let (about, namespace) = (&rejection.config_map, webhook.home.as_str());
        let notice = Notice {
            about,
            namespace,
            is_warning: true,
            reason: "InvalidPolicy",
            message: &message,
            occasion: &rejection.version,
        };
        events::publish(&webhook.api, notice).await;
    }
}
