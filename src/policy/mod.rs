//! The policy: its keys, their defaults, and what applies in one namespace.
//!
//! `load` turns the ConfigMap's text into these types; `schema` (a test) turns them into JSON Schema.

mod ending;
pub mod load;
mod protection;
#[cfg(test)]
mod schema;
mod strict;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::ending::DiagnoseOverride;
pub use self::ending::{Diagnose, MOST_LOG_LINES, Signal, USUAL_PATIENCE};
pub use self::protection::{Preset, Protection};
use self::protection::{ProtectionOverride, SAFE_TO_EVICT};
use self::strict::{Amounts, NodeShape, StrictSelector};

use crate::model::duration::Duration;
use crate::model::map::Labels;

/// Plimsoll's policy. Every key is optional.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map of policy keys"
)]
pub struct Policy {
    /// `warn` turns every denial into a warning and ends no deploy, for a trial.
    pub mode: Mode,
    /// What each check does with a finding that it has proved.
    pub checks: BTreeMap<String, Action>,
    /// Whether the annotation `plimsoll.dev/skip` is honoured.
    pub allow_skip: bool,
    pub exempt: Exempt,
    pub capacity: CapacityPolicy,
    pub protect: Protection,
    pub diagnose: Diagnose,
    pub nodes: NodesPolicy,
    /// Changes for some namespaces. All that match apply, in order.
    pub overrides: Vec<Override>,
    /// The admin has written `SAFE_TO_EVICT` into `protect.annotations`, so it is not just a default.
    #[serde(skip)]
    pub names_safe_to_evict: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::Enforce,
            checks: BTreeMap::new(),
            allow_skip: true,
            exempt: Exempt::default(),
            capacity: CapacityPolicy::default(),
            protect: Protection::default(),
            diagnose: Diagnose::default(),
            nodes: NodesPolicy::default(),
            overrides: Vec::new(),
            names_safe_to_evict: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Enforce,
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Denies also what the same apply or another webhook might cure.
    Strict,
    Deny,
    Warn,
    Ignore,
}

/// Requests that are not judged.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a map")]
pub struct Exempt {
    pub namespaces: Vec<String>,
    pub users: Vec<String>,
    pub groups: Vec<String>,
}

/// What nodes the cluster could have.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map"
)]
pub struct CapacityPolicy {
    /// Whether nodes larger than the known ones can appear.
    pub growth: Growth,
    /// How long the shape of a departed node still counts.
    pub remember: Duration,
    /// No pod may request more than this, whatever nodes could appear.
    pub ceiling: Amounts,
    /// Nodes that could be added.
    pub node_shapes: Vec<NodeShape>,
}

impl Default for CapacityPolicy {
    fn default() -> Self {
        let ceiling = [("cpu", "4096"), ("memory", "64Ti")];
        Self {
            growth: Growth::Auto,
            remember: Duration::seconds(7 * 86_400),
            ceiling: Amounts(
                ceiling
                    .iter()
                    .filter_map(|(name, most)| Some((*name, most.parse().ok()?)))
                    .collect(),
            ),
            node_shapes: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Growth {
    Auto,
    Fixed,
    Elastic,
}

/// Nodes that never come up, and nodes that should go.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map"
)]
pub struct NodesPolicy {
    /// How long a new node has to report.
    pub join_timeout: Duration,
    /// Whether the Node object of one that never did is deleted.
    pub delete_never_joined: bool,
    pub retire: Retire,
}

impl Default for NodesPolicy {
    fn default() -> Self {
        Self {
            join_timeout: Duration::seconds(900),
            delete_never_joined: false,
            retire: Retire::default(),
        }
    }
}

/// Cordoning and draining a node once its protected pods are done.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map"
)]
pub struct Retire {
    pub enabled: bool,
    /// Nodes older than this are retired, besides those annotated `plimsoll.dev/retire`.
    pub max_age: Option<Duration>,
    pub max_concurrent: u32,
    /// A node that is still not drained after this long gives up its turn.
    pub give_way_after: Duration,
}

impl Default for Retire {
    fn default() -> Self {
        Self {
            enabled: false,
            max_age: None,
            max_concurrent: 1,
            give_way_after: Duration::seconds(86_400),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct Override {
    pub namespace_selector: StrictSelector,
    #[serde(default)]
    pub mode: Option<Mode>,
    #[serde(default)]
    pub checks: BTreeMap<String, Action>,
    #[serde(default)]
    pub protect: Option<ProtectionOverride>,
    #[serde(default)]
    pub diagnose: Option<DiagnoseOverride>,
}

impl Policy {
    /// What stands in while the admin's policy is not known: it denies and ends nothing.
    pub fn cautious() -> Self {
        Self {
            mode: Mode::Warn,
            ..Self::default()
        }
    }
    fn overrides_for<'a>(
        &'a self,
        namespace: &Labels,
    ) -> impl DoubleEndedIterator<Item = &'a Override> {
        self.overrides
            .iter()
            .filter(|entry| entry.namespace_selector.0.matches(namespace))
    }

    pub fn mode_in(&self, namespace: &Labels) -> Mode {
        self.overrides_for(namespace)
            .rev()
            .find_map(|entry| entry.mode)
            .unwrap_or(self.mode)
    }

    /// `None` leaves the check its own default.
    pub fn action_in(&self, namespace: &Labels, check: &str) -> Option<Action> {
        let mut layers = self
            .overrides_for(namespace)
            .rev()
            .map(|entry| &entry.checks)
            .chain([&self.checks]);
        layers.find_map(|checks| checks.get(check).copied())
    }

    pub fn protection_in(&self, namespace: &Labels, is_gke_autopilot: bool) -> Cow<'_, Protection> {
        let mut protection = Cow::Borrowed(&self.protect);
        if is_gke_autopilot && !self.names_safe_to_evict {
            let annotations = &mut protection.to_mut().annotations;
            annotations.retain(|key, _| key.0 != SAFE_TO_EVICT);
        }
        for change in self
            .overrides_for(namespace)
            .filter_map(|entry| entry.protect.as_ref())
        {
            change.apply(protection.to_mut());
        }
        protection
    }

    pub fn diagnose_in(&self, namespace: &Labels) -> Cow<'_, Diagnose> {
        let mut diagnose = Cow::Borrowed(&self.diagnose);
        for change in self
            .overrides_for(namespace)
            .filter_map(|entry| entry.diagnose.as_ref())
        {
            change.apply(diagnose.to_mut());
        }
        diagnose
    }

    pub fn fails_jobs_anywhere(&self) -> bool {
        let mut changes = self.overrides.iter().flat_map(|entry| &entry.diagnose);
        self.diagnose.fail_jobs || changes.any(|change| change.fail_jobs == Some(true))
    }

    pub fn keeps_logs_anywhere(&self) -> bool {
        let changes = self.overrides.iter().flat_map(|entry| &entry.diagnose);
        let mut all = changes.filter_map(|change| change.log_lines);
        self.diagnose.log_lines.0 > 0 || all.any(|lines| lines.0 > 0)
    }

    pub fn blocks_drains_anywhere(&self) -> bool {
        let mut changes = self.overrides.iter().flat_map(|entry| &entry.protect);
        self.protect.block_drain || changes.any(|change| change.block_drain == Some(true))
    }

    pub fn exempts_namespace(&self, namespace: &str) -> bool {
        self.exempt.namespaces.iter().any(|name| name == namespace)
    }
}
