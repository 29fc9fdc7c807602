//! What Plimsoll keeps in its own namespace: the policy, the custom kinds and the remembered shapes.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::api::Query;
use super::feed::Feed;
use super::resource::CONFIG_MAPS;
use super::rows;
pub use super::rows::ConfigMap;
use super::table::Table;
use crate::fit::remembered::{self, RememberedShapes};
use crate::model::meta::Reference;
use crate::model::names;
use crate::model::workload::CustomKind;
use crate::policy::load::{self, PolicyError};
use crate::policy::{Mode, Policy};

/// A version of the policy ConfigMap that is not in force.
#[derive(Clone)]
pub struct Rejection {
    pub config_map: Reference,
    pub version: String,
    pub error: PolicyError,
}

#[derive(Default)]
pub struct Current {
    pub policy: ArcSwap<Policy>,
    pub kinds: ArcSwap<Vec<CustomKind>>,
    pub stored_shapes: ArcSwap<RememberedShapes>,
    pub rejection: watch::Sender<Option<Rejection>>,
    /// Whether the ConfigMap has ever given a policy that could be used.
    has_been_good: Mutex<bool>,
}

pub struct Settings {
    pub current: Arc<Current>,
    pub feeds: Vec<Feed>,
    pub shapes: Arc<Table<ConfigMap>>,
}

impl Current {
    fn set_policy(&self, config_map: Option<&ConfigMap>) {
        let mut has_been_good = self.has_been_good.lock();
        match config_map.map_or_else(
            || Ok(Policy::default()),
            |map| load::from_config_map(&map.data),
        ) {
            Ok(policy) => {
                *has_been_good = true;
                if **self.policy.load() != policy {
                    tracing::info!(mode = ?policy.mode, "a new policy is in force");
                }
                self.policy.store(Arc::new(policy));
                self.rejection.send_replace(None);
            }
            Err(error) => {
                if !*has_been_good {
                    // What the admin meant is unknown, so nothing is denied or stalled.
                    let mut cautious = Policy {
                        mode: Mode::Warn,
                        ..Policy::default()
                    };
                    cautious.diagnose.stall = false;
                    self.policy.store(Arc::new(cautious));
                }
                tracing::error!(%error, "the policy is not valid; {}", if *has_been_good { "the last good one stays" } else { "running in warn mode" });
                self.rejection
                    .send_replace(config_map.map(|ConfigMap { metadata, .. }| Rejection {
                        config_map: Reference::new(
                            "v1",
                            "ConfigMap",
                            &metadata.name,
                            &metadata.uid,
                        ),
                        version: metadata.resource_version.to_string(),
                        error,
                    }));
            }
        }
    }

    /// Whether the policy in force is only a stand-in for one that cannot be read.
    pub fn is_guessing(&self) -> bool {
        !*self.has_been_good.lock() && self.rejection.borrow().is_some()
    }
}

impl Settings {
    /// `changed` is called after any of them changes.
    pub fn new(home: &str, changed: Arc<dyn Fn() + Send + Sync>) -> Self {
        let current = Arc::new(Current::default());
        let table = |apply: fn(&Current, Option<&ConfigMap>)| {
            let (current, changed) = (current.clone(), changed.clone());
            let listener = move |_: Option<&Arc<ConfigMap>>, new: Option<&Arc<ConfigMap>>| {
                apply(&current, new.map(Arc::as_ref));
                changed();
            };
            Table::new(rows::whole(), Box::new(listener))
        };
        let policy = table(Current::set_policy);
        let kinds = table(|current, map| {
            current
                .kinds
                .store(Arc::new(read(map, "kinds.json", |json| {
                    serde_json::from_str(json)
                })))
        });
        let shapes = table(|current, map| {
            current.stored_shapes.store(Arc::new(read(
                map,
                remembered::KEY,
                RememberedShapes::from_json,
            )))
        });
        let feeds = [
            (names::POLICY_CONFIG_MAP, policy),
            (names::KINDS_CONFIG_MAP, kinds),
            (names::SHAPES_CONFIG_MAP, shapes.clone()),
        ];
        let feeds = feeds
            .map(|(name, sink)| Feed {
                query: Query::named(CONFIG_MAPS, home, name),
                sink,
            })
            .into();
        Self {
            current,
            feeds,
            shapes,
        }
    }
}

fn read<T: Default>(
    map: Option<&ConfigMap>,
    key: &str,
    parse: impl Fn(&str) -> serde_json::Result<T>,
) -> T {
    let parsed = map
        .and_then(|map| map.data.get(key))
        .map(|json| parse(json));
    parsed
        .and_then(|parsed| {
            parsed
                .inspect_err(
                    |error| tracing::warn!(key, %error, "passing over a setting that cannot be read"),
                )
                .ok()
        })
        .unwrap_or_default()
}
