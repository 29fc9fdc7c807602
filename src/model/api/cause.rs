//! Why a workload is in trouble, and how badly.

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
}

impl Cause {
    /// Whether it is a failure of a container that has started. One such failure shows as any of
    /// these causes, from run to run.
    pub fn is_of_a_run(self) -> bool {
        matches!(self, Self::CrashLoop | Self::OOMKilled | Self::NeverReady)
    }

    pub fn is_like(self, other: Self) -> bool {
        self == other || (self.is_of_a_run() && other.is_of_a_run())
    }
}

/// What could still cure a trouble.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Outlook {
    /// Only a person.
    NeedsChange,
    /// Something visible that is under way.
    Awaiting,
    /// Time might, but nothing visible is at work.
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

/// A name in a stored object, which a later release may have written.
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
