//! The cause, impact and outlook of a workload's problem.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Cause {
    NodeNeverJoined,
    ImagePull,
    ConfigMissing,
    StartFailed,
    OOMKilled,
    CrashLoop,
    VolumeUnavailable,
    Unschedulable,
    QuotaExceeded,
    CreateRejected,
    NeverReady,
    Disrupted,
    SidecarLingers,
    Paused,
    RunsMissed,
}

impl Cause {
    /// Whether a container fails after it has started. From run to run, one bug can show as any of these causes.
    pub fn is_after_start(self) -> bool {
        matches!(self, Self::CrashLoop | Self::OOMKilled | Self::NeverReady)
    }

    pub fn is_like(self, other: Self) -> bool {
        self == other || (self.is_after_start() && other.is_after_start())
    }
}

/// What could still fix a problem.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Outlook {
    /// Someone has to change the workload or the cluster.
    NeedsChange,
    /// Something that may fix it is under way, such as a scale-up.
    Awaiting,
    /// It may go away in time, but nothing is seen to be fixing it.
    Quiet,
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub enum Impact {
    Blocked,
    Degraded,
    Waiting,
    Intermittent,
    /// The workload works, but its next pod could not run.
    AtRisk,
    Recovered,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Impact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// An enum's value in a stored object. It is `Unknown` if a later release added it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged)]
pub enum StoredName<T> {
    Known(T),
    Unknown(String),
}

impl<T: Copy> StoredName<T> {
    pub fn known(&self) -> Option<T> {
        match self {
            Self::Known(known) => Some(*known),
            Self::Unknown(_) => None,
        }
    }
}

impl<T: PartialEq + Copy> PartialEq<T> for StoredName<T> {
    fn eq(&self, other: &T) -> bool {
        self.known() == Some(*other)
    }
}

impl<T: fmt::Display> fmt::Display for StoredName<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(known) => known.fmt(f),
            Self::Unknown(name) => f.write_str(name),
        }
    }
}
