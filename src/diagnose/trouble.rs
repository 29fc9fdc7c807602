//! What an assessment concludes.

use jiff::Timestamp;

use crate::model::Str;
use crate::model::cause::{Cause, Impact};
use crate::model::duration::Duration;
use crate::model::text::count;
use crate::policy::Diagnose;

/// How long a failure that has passed still makes a workload `Intermittent`.
pub const INTERMITTENT_FOR: Duration = Duration::seconds(600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub trouble: Option<Trouble>,
    /// Every pod that is wanted now is working.
    pub serving: bool,
    /// Rolled out, or run to completion.
    pub done: bool,
    pub working: i64,
    pub desired: i64,
}

impl Assessment {
    /// `2 of 3 pods working`.
    pub fn progress(&self) -> String {
        format!("{} of {} working", self.working, count(self.desired, "pod"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub impact: Impact,
    pub cause: Cause,
    pub message: String,
    pub fix: String,
    pub affected_pods: i64,
    /// Only a person can cure it.
    pub conclusive: bool,
    /// A Job or a bare pod that will not be tried again.
    pub is_final: bool,
    /// The pods that showed the cause are gone, so an earlier diagnosis knows more.
    pub is_vague: bool,
    pub last_failure: Option<Timestamp>,
    pub generation: i64,
    pub log_source: Option<LogSource>,
}

impl Trouble {
    /// Whether it is time to end the deploy that waits for a workload in this trouble since `since`.
    pub fn ends_the_wait(&self, since: Timestamp, policy: &Diagnose, now: Timestamp) -> bool {
        policy
            .stall_after
            .get(&self.cause)
            .map_or(self.conclusive, |delay| delay.has_passed(since, now))
    }

    /// The cause and its fix as one text.
    pub fn advice(&self) -> String {
        if self.fix.is_empty() {
            self.message.clone()
        } else {
            format!("{}. Fix: {}", self.message, self.fix)
        }
    }
}

/// Where to read the log.
#[derive(Clone, Debug, PartialEq)]
pub struct LogSource {
    pub pod: Str,
    pub container: Str,
    /// The run that matters is the one before the current one.
    pub previous: bool,
    pub probed_port: Option<i32>,
    /// It got SIGKILL, and nothing says from whom.
    pub unexplained_kill: bool,
}
