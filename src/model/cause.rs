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
