//! What an assessment concludes.

use jiff::Timestamp;

use crate::model::Str;
use crate::model::cause::{Cause, Impact, Outlook};
use crate::model::duration::Duration;
use crate::model::patience::Patience;
use crate::model::text::count;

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
    pub prospect: Prospect,
    pub tries: Tries,
    /// The last change around it that could have cured it.
    pub last_change: Option<Timestamp>,
    /// What the workload's author has set.
    pub own_patience: Option<Patience>,
    /// An earlier revision works, or did until this rollout.
    pub is_update: bool,
    /// A deploy may be waiting for the workload in vain.
    pub holds_up_a_deploy: bool,
    /// When the watcher will end that deploy, if it will.
    pub ends_at: Option<Timestamp>,
    /// A Job or a bare pod that will not be tried again.
    pub is_final: bool,
    /// The pods that showed the cause are gone, so an earlier diagnosis knows more.
    pub is_vague: bool,
    pub last_failure: Option<Timestamp>,
    pub generation: i64,
    pub log_source: Option<LogSource>,
}

/// An `Outlook`, with what it takes to act on it.
#[derive(Clone, Debug, PartialEq)]
pub enum Prospect {
    NeedsChange,
    /// It rests on another object, which the same apply may yet bring or change.
    NeedsOtherChange,
    /// Only a person can cure it, and a person wants it so.
    Meant,
    /// Something else is at work. Patience starts anew when that stops.
    Awaiting(String),
    /// The pod's own start is under way, and uses up its patience meanwhile.
    Starting(String),
    Quiet,
}

impl Prospect {
    pub fn outlook(&self) -> Outlook {
        match self {
            Self::NeedsChange | Self::NeedsOtherChange | Self::Meant => Outlook::NeedsChange,
            Self::Awaiting(_) | Self::Starting(_) => Outlook::Awaiting,
            Self::Quiet => Outlook::Quiet,
        }
    }

    pub fn awaiting(&self) -> Option<&str> {
        match self {
            Self::Awaiting(what) | Self::Starting(what) => Some(what),
            _ => None,
        }
    }
}

/// How recently Kubernetes has tried and failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tries {
    /// It would show a cure within seconds.
    Continual,
    /// It backs off, and the last attempt began then.
    Last(Timestamp),
    /// The same, and what would cure it cannot be seen, so only an attempt can tell.
    LastBlind(Timestamp),
    /// An attempt is under way, or too few have been made to go by.
    Undecided,
}

impl Trouble {
    pub fn new(impact: Impact, cause: Cause, message: String, fix: String) -> Self {
        Self {
            impact,
            cause,
            message,
            fix,
            affected_pods: 0,
            prospect: Prospect::Quiet,
            tries: Tries::Continual,
            last_change: None,
            own_patience: None,
            is_update: false,
            holds_up_a_deploy: false,
            ends_at: None,
            is_final: false,
            is_vague: false,
            last_failure: None,
            generation: 0,
            log_source: None,
        }
    }

    /// What has passed needs no cure.
    pub fn outlook(&self) -> Option<Outlook> {
        (self.impact != Impact::Intermittent).then(|| self.prospect.outlook())
    }

    pub fn awaiting(&self) -> Option<&str> {
        self.outlook().and(self.prospect.awaiting())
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
    /// For a crash: the one architecture of all the nodes that the pod could get.
    pub only_architecture: Option<Str>,
}
