//! The names of the checks, and what each does unless the policy says otherwise.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    NodeSize,
    Quota,
    QuotaRemaining,
    LimitRange,
    Units,
    Placement,
    DaemonOverhead,
    ReplicaFit,
    RolloutQuota,
    References,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Deny,
    Warn,
    Ignore,
}

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::NodeSize => "node-size",
            Self::Quota => "quota",
            Self::QuotaRemaining => "quota-remaining",
            Self::LimitRange => "limit-range",
            Self::Units => "units",
            Self::Placement => "placement",
            Self::DaemonOverhead => "daemon-overhead",
            Self::ReplicaFit => "replica-fit",
            Self::RolloutQuota => "rollout-quota",
            Self::References => "references",
        }
    }

    pub fn default_action(self) -> Action {
        match self {
            Self::NodeSize
            | Self::Quota
            | Self::QuotaRemaining
            | Self::LimitRange
            | Self::Units => Action::Deny,
            _ => Action::Warn,
        }
    }
}
