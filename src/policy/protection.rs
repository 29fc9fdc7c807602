//! The `protect` keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::strict::{LabelKey, StrictSelector};
use crate::model::duration::Duration;

/// On GKE Autopilot, `"false"` asks for an extended-duration pod, which costs more and may never start.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Which pods are protected from autoscalers, and for how long.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map"
)]
pub struct Protection {
    pub presets: Vec<Preset>,
    pub rules: Vec<ProtectionRule>,
    /// Added to each protected pod. `null` leaves a default one out.
    pub annotations: BTreeMap<LabelKey, Option<String>>,
    /// A pod that cannot pull, cannot start or keeps crashing is released after this long.
    pub release_stuck_after: Duration,
    /// A pod is released once it has run this long.
    pub max_duration: Option<Duration>,
    /// Whether a PodDisruptionBudget makes drains wait too.
    pub block_drain: bool,
}

impl Default for Protection {
    fn default() -> Self {
        let annotations = [
            ("karpenter.sh/do-not-disrupt", "true"),
            (SAFE_TO_EVICT, "false"),
            ("descheduler.alpha.kubernetes.io/prefer-no-eviction", "true"),
        ];
        Self {
            presets: vec![
                Preset::Job,
                Preset::Tekton,
                Preset::ArgoWorkflows,
                Preset::RayJob,
                Preset::Jobset,
                Preset::Kubeflow,
                Preset::Volcano,
            ],
            rules: Vec::new(),
            annotations: annotations
                .map(|(key, value)| (LabelKey(key.into()), Some(value.into())))
                .into(),
            release_stuck_after: Duration::seconds(600),
            max_duration: None,
            block_drain: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    Job,
    Tekton,
    ArgoWorkflows,
    RayJob,
    Jobset,
    Kubeflow,
    Volcano,
    Spark,
    Airflow,
    GitlabRunner,
    Circleci,
    ActionsRunner,
}

/// Matches a pod when every part that is given matches.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct ProtectionRule {
    pub owner_kind: Option<String>,
    pub pod_selector: Option<StrictSelector>,
}

/// The keys of `protect`, for some namespaces.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map"
)]
pub struct ProtectionOverride {
    pub(super) presets: Option<Vec<Preset>>,
    pub rules: Option<Vec<ProtectionRule>>,
    annotations: BTreeMap<LabelKey, Option<String>>,
    release_stuck_after: Option<Duration>,
    /// `null` removes the cluster-wide limit.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub(super) max_duration: Option<Option<Duration>>,
    pub(super) block_drain: Option<bool>,
}

fn given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<Duration>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

impl ProtectionOverride {
    pub(super) fn apply(&self, base: &mut Protection) {
        base.presets = self.presets.as_ref().unwrap_or(&base.presets).clone();
        base.rules = self.rules.as_ref().unwrap_or(&base.rules).clone();
        base.annotations.extend(self.annotations.clone());
        base.release_stuck_after = self.release_stuck_after.unwrap_or(base.release_stuck_after);
        base.max_duration = self.max_duration.unwrap_or(base.max_duration);
        base.block_drain = self.block_drain.unwrap_or(base.block_drain);
    }
}
