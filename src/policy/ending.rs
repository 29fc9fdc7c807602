//! The `diagnose` keys: when a deploy is ended, and how.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::strict;
use crate::model::api::cause::Cause;
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;

pub const USUAL_PATIENCE: Duration = Duration::seconds(90);

/// Whether, when and how the watcher ends a failing deploy.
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
    /// How long a problem may last before the deploy is ended, given evidence that the deploy caused it.
    pub patience: Patiences,
    /// The status conditions that are set to end a deploy.
    pub signals: Vec<Signal>,
    /// Ends a deploy once a cause has lasted this long, whatever its outlook.
    #[serde(deserialize_with = "strict::named_keys")]
    pub stall_after: BTreeMap<Cause, Duration>,
    /// How long the signals stay set after the deploy's other workloads are ready or have failed.
    pub stall_for: Duration,
    /// Whether the watcher fails a Helm or Argo CD hook Job none of whose containers has started.
    pub fail_hooks: bool,
    /// Whether the watcher also fails every other Job, by the rules by which it ends other deploys.
    pub fail_jobs: bool,
    /// How many of the last lines of a failed run's log a Diagnosis and a signal may hold.
    pub log_lines: LogLines,
}

/// The most lines that the watcher reads of a log.
pub const MOST_LOG_LINES: u8 = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "u32")]
#[cfg_attr(test, schemars(inline, !try_from))]
pub struct LogLines(#[cfg_attr(test, schemars(range(max = 50)))] pub u8);

impl TryFrom<u32> for LogLines {
    type Error = String;

    fn try_from(lines: u32) -> Result<Self, String> {
        let allowed = u8::try_from(lines)
            .ok()
            .filter(|lines| *lines <= MOST_LOG_LINES);
        allowed
            .map(Self)
            .ok_or_else(|| format!("{lines} is not a number of lines from 0 to {MOST_LOG_LINES}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a map with update and install"
)]
pub struct Patiences {
    /// The patience when an earlier revision works, or worked until this rollout.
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
            stall_for: Duration::seconds(15),
            fail_hooks: true,
            fail_jobs: false,
            log_lines: LogLines(0),
        }
    }
}

impl Default for Patiences {
    fn default() -> Self {
        Self {
            update: Patience::For(USUAL_PATIENCE),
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
    pub(super) stall_for: Option<Duration>,
    fail_hooks: Option<bool>,
    pub(super) fail_jobs: Option<bool>,
    pub(super) log_lines: Option<LogLines>,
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
        base.fail_hooks = self.fail_hooks.unwrap_or(base.fail_hooks);
        base.fail_jobs = self.fail_jobs.unwrap_or(base.fail_jobs);
        base.log_lines = self.log_lines.unwrap_or(base.log_lines);
    }
}
