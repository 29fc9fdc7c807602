//! Stores the remembered node shapes and signs of autoscalers in a ConfigMap, so that they survive a restart and reach
//! the other replicas.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::Patch;
use serde_json::{Map, Value, json};

use crate::cache::kinds::settings::ShapesMap;
use crate::client::{ApiFailure, Object};
use crate::fit::nodes::{remembered, signs};
use crate::model::duration::Duration;
use crate::model::names;
use crate::state::ClusterCache;

#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    ShapesAndSigns,
    /// The watcher stores signs, because only it watches the Events in which autoscalers show up.
    Signs,
}

pub async fn store(client: Client, cache: Arc<ClusterCache>, what: Stored) {
    let map = Object::of::<ConfigMap>(&client, &cache.own_namespace, names::SHAPES_CONFIG_MAP);
    let mut indexed = cache.indexed.subscribe();
    indexed.mark_changed();
    while indexed.changed().await.is_ok() {
        if let Some(patch) = plan(&cache, what)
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

fn plan(cache: &ClusterCache, what: Stored) -> Option<Patch<Value>> {
    let store = Some(cache.stores.get::<ShapesMap>()).filter(|store| store.is_complete())?;
    let stored = store.get(&cache.own_namespace, names::SHAPES_CONFIG_MAP);
    let slack = Duration::seconds((cache.policy().capacity.remember.as_secs() / 10).clamp(1, 3600));
    // The stored data is merged in first, so that this write loses nothing that another replica wrote.
    let (mut data, signs) = (Map::new(), cache.recall_signs());
    if signs.is_ahead_of(&cache.settings.stored_signs.load(), slack) {
        data.insert(signs::KEY.into(), json!(signs).to_string().into());
    }
    let known = cache.settings.stored_shapes.load();
    let shapes = cache.recall(&known);
    if what == Stored::ShapesAndSigns && shapes.is_ahead_of(&known, slack) {
        data.insert(remembered::KEY.into(), shapes.to_json().into());
    }
    (!data.is_empty()).then(|| match stored {
        Some(map) => Patch::Merge(json!({
            "metadata": {"resourceVersion": map.metadata.resource_version},
            "data": data,
        })),
        // Create the ConfigMap empty. Its watch event triggers the next pass, which fills it.
        None => Patch::Apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": names::SHAPES_CONFIG_MAP}})),
    })
}
