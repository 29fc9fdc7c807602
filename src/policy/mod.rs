//! The admin's settings, from the ConfigMap `plimsoll-policy`. `load` merges the ConfigMap's keys over the defaults
//! into one `Policy`. Its methods named `*_in` apply the `overrides` that match a Namespace's labels. The doc comments
//! of the policy's types are published in `docs/policy.schema.json`, so they are written for admins.

mod ending;
pub mod load;
mod protection;
#[cfg(test)]
mod schema;
mod slips;
mod strict;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use self::ending::DiagnoseOverride;
pub use self::ending::{Diagnose, MOST_LOG_LINES, Signal, USUAL_PATIENCE};
pub use self::protection::{Preset, Protection, ProtectionRule};
use self::protection::{ProtectionOverride, SAFE_TO_EVICT};
use self::strict::{Amounts, NodeShape, StrictSelector};
use crate::model::Str;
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
    /// The action of each check when it has proved a finding.
    pub checks: BTreeMap<String, Action>,
    /// Whether the annotation `plimsoll.dev/skip` is honoured.
    pub allow_skip: bool,
    pub exempt: Exempt,
    pub capacity: CapacityPolicy,
    pub protect: Protection,
    pub diagnose: Diagnose,
    pub nodes: NodesPolicy,
    /// Settings for some namespaces. Every entry that matches a namespace applies, in order.
    pub overrides: Vec<Override>,
    /// Whether the admin wrote `SAFE_TO_EVICT` in `protect.annotations`, rather than getting it by default.
    #[serde(skip)]
    pub names_safe_to_evict: bool,
    #[serde(skip)]
    pub slips: Vec<Slip>,
}

/// A setting that is well-formed, and yet cannot do what its author meant.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{at}: {cause}")]
pub struct Slip {
    at: String,
    cause: String,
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
            slips: Vec::new(),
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
    /// Denies even a finding that the same apply or another webhook might fix.
    Strict,
    Deny,
    Warn,
    Ignore,
}

/// Requests that are not judged. In each name, `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a map")]
pub struct Exempt {
    pub namespaces: Vec<String>,
    pub users: Vec<String>,
    pub groups: Vec<String>,
}

/// Which nodes the cluster could get.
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
    /// How long the shape of a removed node, or a sign of an autoscaler, is remembered.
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

/// How the watcher handles nodes that never come up, and nodes that should be retired.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map"
)]
pub struct NodesPolicy {
    /// How long a node may take to come up before it is reported.
    pub join_timeout: Duration,
    /// Whether the Node object of a node that never came up is deleted.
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
    /// A node that is not drained after this long stops counting towards `maxConcurrent`.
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
    /// The policy that is used while the admin's is not known. It denies nothing and ends no deploy.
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

    /// The action that the admin set for a check, or `None` if the check's default applies.
    pub fn action_in(&self, namespace: &Labels, check: &str) -> Option<Action> {
        let overrides = self.overrides_for(namespace).rev();
        let mut layers = overrides.map(|entry| &entry.checks).chain([&self.checks]);
        layers.find_map(|checks| checks.get(check).copied())
    }

    pub fn protection_in(&self, namespace: &Labels, is_gke_autopilot: bool) -> Cow<'_, Protection> {
        let mut protection = Cow::Borrowed(&self.protect);
        if is_gke_autopilot && !self.names_safe_to_evict {
            let annotations = &mut protection.to_mut().annotations;
            annotations.retain(|key, _| key.0 != SAFE_TO_EVICT);
        }
        let overrides = self.overrides_for(namespace);
        for change in overrides.filter_map(|entry| entry.protect.as_ref()) {
            change.apply(protection.to_mut());
        }
        protection
    }

    pub fn diagnose_in(&self, namespace: &Labels) -> Cow<'_, Diagnose> {
        let mut diagnose = Cow::Borrowed(&self.diagnose);
        let overrides = self.overrides_for(namespace);
        for change in overrides.filter_map(|entry| entry.diagnose.as_ref()) {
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

    /// The presets and the rules of the whole cluster and of every override.
    pub fn protected_anywhere(&self) -> (BTreeSet<Preset>, Vec<&ProtectionRule>) {
        let changes = || self.overrides.iter().flat_map(|entry| &entry.protect);
        let presets = changes()
            .flat_map(|it| &it.presets)
            .chain([&self.protect.presets]);
        let rules = changes()
            .flat_map(|it| &it.rules)
            .chain([&self.protect.rules]);
        (
            presets.flatten().copied().collect(),
            rules.flatten().collect(),
        )
    }

    pub fn blocks_drains_anywhere(&self) -> bool {
        let mut changes = self.overrides.iter().flat_map(|entry| &entry.protect);
        self.protect.block_drain || changes.any(|change| change.block_drain == Some(true))
    }

    pub fn exempts_namespace(&self, namespace: &str) -> bool {
        lists(&self.exempt.namespaces, namespace)
    }

    pub fn exempts_user(&self, name: &str, groups: &[Str]) -> bool {
        lists(&self.exempt.users, name) || groups.iter().any(|it| lists(&self.exempt.groups, it))
    }
}

fn lists(patterns: &[String], name: &str) -> bool {
    let mut all = patterns.iter();
    all.any(|it| it == name || (it.contains('*') && WildMatch::new(it).matches(name)))
}
