//! The parsed contents of Plimsoll's ConfigMaps: the policy, the custom kinds and the remembered node shapes.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::sync::watch;

use crate::cache::Stores;
use crate::cache::kinds::settings::{ConfigMap, CustomKindsMap, PolicyMap, ShapesMap};
use crate::fit::checks;
use crate::fit::nodes::remembered::{self, RememberedShapes};
use crate::fit::nodes::signs::{self, RememberedSigns};
use crate::input::custom_kinds;
use crate::model::k8s::meta::Reference;
use crate::model::workload::custom::CustomKind;
use crate::policy::Policy;
use crate::policy::load::{self, PolicyError};

/// A version of the policy ConfigMap that is invalid, and so not in force.
#[derive(Clone)]
pub struct Rejection {
    pub config_map: Reference,
    pub version: String,
    pub error: PolicyError,
}

#[derive(Default)]
pub struct Settings {
    /// The last valid policy. It is cleared when the ConfigMap is deleted.
    pub policy: ArcSwapOption<Policy>,
    pub rejection: watch::Sender<Option<Rejection>>,
    /// The configured custom kinds and the built-in ones.
    pub custom_kinds: ArcSwap<Vec<CustomKind>>,
    pub stored_shapes: ArcSwap<RememberedShapes>,
    pub stored_signs: ArcSwap<RememberedSigns>,
}

impl Settings {
    pub fn following(stores: &Stores) -> Arc<Self> {
        let settings = Arc::new(Self::default());
        let for_policy = settings.clone();
        stores
            .get::<PolicyMap>()
            .listen(move |_, map| for_policy.set_policy(map.map(Arc::as_ref)));
        settings
            .custom_kinds
            .store(Arc::new(custom_kinds::in_force(&[])));
        let for_kinds = settings.clone();
        stores.get::<CustomKindsMap>().listen(move |_, map| {
            let configured: Arc<Vec<_>> =
                read(map, "kinds.json", |json| serde_json::from_str(json));
            for_kinds
                .custom_kinds
                .store(Arc::new(custom_kinds::in_force(&configured)));
        });
        let for_shapes = settings.clone();
        stores.get::<ShapesMap>().listen(move |_, map| {
            for_shapes
                .stored_shapes
                .store(read(map, remembered::KEY, RememberedShapes::from_json));
            for_shapes
                .stored_signs
                .store(read(map, signs::KEY, |json| serde_json::from_str(json)));
        });
        settings
    }

    fn set_policy(&self, config_map: Option<&ConfigMap>) {
        let Some(ConfigMap { metadata, data, .. }) = config_map else {
            self.policy.store(None);
            self.rejection.send_replace(None);
            return;
        };
        match load::from_config_map(data, &checks::names()) {
            Ok(policy) => {
                if self.policy.load().as_deref() != Some(&policy) {
                    tracing::info!(mode = ?policy.mode, "a new policy is in force");
                    for slip in &policy.slips {
                        tracing::warn!(%slip, "a setting of the policy does not do what it says");
                    }
                }
                self.policy.store(Some(Arc::new(policy)));
                self.rejection.send_replace(None);
            }
            Err(error) => {
                let instead = if self.policy.load().is_some() {
                    "the last valid policy stays in force"
                } else {
                    "running in warn mode"
                };
                tracing::error!(%error, "the policy is not valid; {instead}");
                self.rejection.send_replace(Some(Rejection {
                    config_map: Reference::new("v1", "ConfigMap", &metadata.name, &metadata.uid),
                    version: metadata.resource_version.to_string(),
                    error,
                }));
            }
        }
    }
}

fn read<T: Default>(
    map: Option<&Arc<ConfigMap>>,
    key: &str,
    parse: impl Fn(&str) -> serde_json::Result<T>,
) -> Arc<T> {
    let Some(json) = map.and_then(|map| map.data.get(key)) else {
        return Arc::default();
    };
    Arc::new(parse(json).unwrap_or_else(|error| {
        tracing::warn!(key, %error, "ignoring a ConfigMap key that cannot be parsed");
        T::default()
    }))
}
