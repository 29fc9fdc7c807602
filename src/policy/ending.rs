//! The `diagnose` keys: when a deploy is ended, and how.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::strict;
use crate::model::cause::Cause;
use crate::model::duration::Duration;
use crate::model::patience::Patience;

/// What the watcher does about a doomed deploy, besides reporting it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map"
)]
pub struct Diagnose {
    /// Whether deploys are ended at all.
    pub stall: bool,
    /// How long a failure that nothing visible is curing is put up with.
    pub patience: Patiences,
    /// The conditions that end a deploy.
    pub signals: Vec<Signal>,
    /// Ends a deploy once a cause has lasted this long, whatever its outlook.
    #[serde(deserialize_with = "strict::named_keys")]
    pub stall_after: BTreeMap<Cause, Duration>,
    /// How long the signals stand.
    pub stall_for: Duration,
    /// Whether a Job is failed where a Deployment would be stalled.
    pub fail_jobs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a map with update and install"
)]
pub struct Patiences {
    /// When an earlier revision works, or did until this rollout.
    pub update: Patience,
    pub install: Patience,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Signal {
    Stalled,
    ProgressDeadlineExceeded,
}

impl Default for Diagnose {
    fn default() -> Self {
        Self {
            stall: true,
            patience: Patiences::default(),
            signals: vec![Signal::Stalled, Signal::ProgressDeadlineExceeded],
            stall_after: BTreeMap::new(),
            stall_for: Duration::seconds(120),
            fail_jobs: false,
        }
    }
}

impl Default for Patiences {
    fn default() -> Self {
        Self {
            update: Patience::For(Duration::seconds(90)),
            install: Patience::Never,
        }
    }
}

/// The keys of `diagnose`, for some namespaces.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map"
)]
pub struct DiagnoseOverride {
    stall: Option<bool>,
    patience: PatiencesOverride,
    signals: Option<Vec<Signal>>,
    #[serde(deserialize_with = "strict::named_keys")]
    stall_after: BTreeMap<Cause, Duration>,
    stall_for: Option<Duration>,
    pub(super) fail_jobs: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a map with update and install"
)]
struct PatiencesOverride {
    update: Option<Patience>,
    install: Option<Patience>,
}

impl DiagnoseOverride {
    pub(super) fn apply(&self, base: &mut Diagnose) {
        base.stall = self.stall.unwrap_or(base.stall);
        base.patience.update = self.patience.update.unwrap_or(base.patience.update);
        base.patience.install = self.patience.install.unwrap_or(base.patience.install);
        base.signals = self.signals.as_ref().unwrap_or(&base.signals).clone();
        base.stall_after.extend(&self.stall_after);
        base.stall_for = self.stall_for.unwrap_or(base.stall_for);
        base.fail_jobs = self.fail_jobs.unwrap_or(base.fail_jobs);
    }
}
