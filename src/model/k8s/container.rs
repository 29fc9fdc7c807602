//! The status of one container of a live Pod.

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::Str;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Str,
    pub ready: bool,
    pub started: Option<bool>,
    pub restart_count: i32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

impl ContainerStatus {
    /// The container's most recent termination.
    pub fn last_end(&self) -> Option<&Terminated> {
        self.state
            .terminated
            .as_deref()
            .or(self.last_state.terminated.as_deref())
    }

    pub fn ended_runs(&self) -> i32 {
        let is_between_runs = self.state.running.is_none() && self.last_end().is_some();
        self.restart_count.saturating_add(is_between_runs.into())
    }

    pub fn running_since(&self) -> Option<Timestamp> {
        self.state.running.as_ref()?.started_at
    }

    /// Whether the current run has lasted clearly longer than the previous one.
    pub fn is_steady(&self, now: Timestamp) -> bool {
        self.running_since().is_some_and(|since| {
            self.last_end()
                .is_none_or(|end| end.is_outlasted(since, now))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<Box<Waiting>>,
    pub running: Option<Running>,
    pub terminated: Option<Box<Terminated>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: Str,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    pub started_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    pub exit_code: i32,
    pub reason: Str,
    pub message: String,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

/// The error that Linux gives for a binary of another architecture.
pub const WRONG_ARCHITECTURE: &str = "exec format error";

/// On a busy node, a container can still be reported as running this many seconds after it has ended.
pub(super) const STATUS_LAG: i64 = 30;

impl Terminated {
    pub fn never_started(&self) -> bool {
        matches!(self.reason.as_str(), "StartError" | "ContainerCannotRun")
    }

    /// How long the run lasted, in seconds.
    pub fn lasted(&self) -> i64 {
        match (self.started_at, self.finished_at) {
            (Some(start), Some(end)) if !self.never_started() => {
                end.as_second() - start.as_second()
            }
            _ => 0,
        }
    }

    /// Whether the run was short enough to count as a failure to start.
    pub fn was_brief(&self) -> bool {
        self.lasted() <= 60
    }

    /// Whether a later run, begun at `since`, has lasted long enough to show that it will not end like this one.
    pub fn is_outlasted(&self, since: Timestamp, now: Timestamp) -> bool {
        let needed = if self.was_brief() {
            self.lasted() * 3 / 2 + STATUS_LAG
        } else {
            0
        };
        now.as_second() - since.as_second() >= needed
    }
}
