//! What an assessment concludes.

use jiff::Timestamp;

use super::log::{self, LogSource};
use crate::model::api::cause::{Cause, Impact, Outlook};
use crate::model::api::diagnosis::Deploy;
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;
use crate::model::text::{count, one_line};
use crate::model::workload::Workload;
use crate::model::workload::fingerprint::Fingerprint;

/// How long a failure that has passed still makes a workload `Intermittent`.
pub const INTERMITTENT_FOR: Duration = Duration::seconds(600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub problem: Option<Problem>,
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
pub struct Problem {
    pub impact: Impact,
    pub cause: Cause,
    pub message: String,
    pub fix: String,
    pub affected_pods: i64,
    pub outlook: OutlookDetail,
    pub tries: Tries,
    /// The last change around it that could have cured it.
    pub last_change: Option<Timestamp>,
    /// What the workload's author has set.
    pub own_patience: Option<Patience>,
    /// An earlier revision works, or did until this rollout.
    pub is_update: bool,
    /// A deploy may be waiting for the workload in vain.
    pub holds_up_a_deploy: bool,
    pub is_of_a_job: bool,
    /// How its template differs from the last good one, the likeliest culprit first.
    pub changes: Vec<String>,
    pub evidence: Evidence,
    /// What `ending::decide` has made of it.
    pub decision: Decision,
    /// A Job or a bare pod that will not be tried again.
    pub is_final: bool,
    /// The pods that showed the cause are gone, so an earlier diagnosis knows more.
    pub is_vague: bool,
    pub last_failure: Option<Timestamp>,
    pub seen_revision: SeenRevision,
    pub log_source: Option<LogSource>,
    /// Its log could change the grounds, and the last run's has not been read.
    pub has_unread_log: bool,
    /// Its earlier revisions are needed, and have not been read.
    pub has_unread_revisions: bool,
    /// The policy asks for lines of its log, so that is read even where it decides nothing.
    pub wants_log_lines: bool,
    /// The lines of its log that may be stored.
    pub log: Vec<String>,
    /// What its Diagnosis keeps for the next leader.
    pub deploy: Option<Deploy>,
}

/// The version of a workload that a trouble was seen in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SeenRevision {
    pub generation: i64,
    pub template: Option<Fingerprint>,
    pub replicas: i64,
    /// Only an autoscaler or `kubectl scale` sets its replicas.
    pub is_scaled: bool,
}

impl SeenRevision {
    pub fn of(workload: &Workload) -> Self {
        Self {
            generation: workload.meta.generation,
            template: workload.fingerprint,
            replicas: workload.replicas(),
            is_scaled: workload.meta.is_scaled,
        }
    }

    /// Whether it is the same deploy as `earlier`. Scaling makes a new generation, and no new deploy.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.generation == earlier.generation
            || (self.is_scaled
                && self.template == earlier.template
                && self.replicas != earlier.replicas)
    }
}

/// Whether the deploy itself can be shown to be wrong.
#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// `is_of_absence`: something is missing, which may yet come.
    Evidence {
        sentence: String,
        is_of_absence: bool,
    },
    /// It cannot, for this reason.
    Doubt(String),
}

impl Evidence {
    pub fn evidence(&self) -> Option<&str> {
        match self {
            Self::Evidence { sentence, .. } => Some(sentence),
            Self::Doubt(_) => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// The earliest that the deploy is ended; `None` if, as things stand, it never is.
    pub ends_at: Option<Timestamp>,
    /// That time has come, and an attempt that could have shown a cure has failed too.
    pub is_due: bool,
    pub evidence: Option<String>,
    pub not_ended_because: Option<String>,
    /// It would be due, had an attempt been made since `plimsoll wait` began to count them.
    pub awaits_attempt: bool,
    /// The log could decide it, and is to be read.
    pub needs_log: bool,
}

/// An `Outlook`, with what it takes to act on it.
#[derive(Clone, Debug, PartialEq)]
pub enum OutlookDetail {
    NeedsChange,
    /// It rests on another object, which the same apply may yet bring or change.
    NeedsOtherChange,
    /// Only a person can cure it, and a person wants it so.
    Meant,
    /// Something else is at work. Patience starts anew when that stops.
    Awaiting(String),
    /// A part of the cluster is failing, such as a registry. It is awaited too, but a time that
    /// someone has set runs on meanwhile.
    Outage(String),
    /// The pod's own start is under way, and uses up its patience meanwhile.
    Starting(String),
    Quiet,
}

impl OutlookDetail {
    pub fn outlook(&self) -> Outlook {
        match self {
            Self::NeedsChange | Self::NeedsOtherChange | Self::Meant => Outlook::NeedsChange,
            Self::Awaiting(_) | Self::Outage(_) | Self::Starting(_) => Outlook::Awaiting,
            Self::Quiet => Outlook::Quiet,
        }
    }

    pub fn awaiting(&self) -> Option<&str> {
        match self {
            Self::Awaiting(what) | Self::Outage(what) | Self::Starting(what) => Some(what),
            _ => None,
        }
    }
}

/// How recently Kubernetes has tried and failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tries {
    /// It would show a cure within seconds.
    Continual,
    /// It tries every few seconds, and does not say when.
    Frequent,
    /// It backs off, and the last attempt began then.
    Last(Timestamp),
    /// The same, and what would cure it cannot be seen, so only an attempt can tell.
    LastBlind(Timestamp),
    /// It backs off, and no Event says when it last tried.
    Unrecorded,
    /// An attempt is under way, or too few have been made to go by.
    Undecided,
}

impl Problem {
    pub fn new(impact: Impact, cause: Cause, message: String, fix: String) -> Self {
        Self {
            impact,
            cause,
            message,
            fix,
            affected_pods: 0,
            outlook: OutlookDetail::Quiet,
            tries: Tries::Continual,
            last_change: None,
            own_patience: None,
            is_update: false,
            holds_up_a_deploy: false,
            is_of_a_job: false,
            changes: Vec::new(),
            evidence: Evidence::Doubt("nothing shows that the deploy is at fault".into()),
            decision: Decision::default(),
            is_final: false,
            is_vague: false,
            last_failure: None,
            seen_revision: SeenRevision::default(),
            log_source: None,
            has_unread_log: false,
            has_unread_revisions: false,
            wants_log_lines: false,
            log: Vec::new(),
            deploy: None,
        }
    }

    /// What has passed needs no cure.
    pub fn outlook(&self) -> Option<Outlook> {
        (self.impact != Impact::Intermittent).then(|| self.outlook.outlook())
    }

    /// Whether there will be a list of changes in a moment.
    pub fn expects_changes(&self) -> bool {
        self.is_update && self.has_unread_revisions
    }

    pub fn awaiting(&self) -> Option<&str> {
        self.outlook().and(self.outlook.awaiting())
    }

    /// The cause, what changed, the evidence and the fix as one text, which may outlive the pods.
    pub fn advice(&self) -> String {
        let evidence = self.decision.evidence.as_deref();
        advice(
            &self.message,
            &self.changes,
            evidence,
            &log::lasting_fix(&self.fix, !self.log.is_empty()),
            usize::MAX,
        )
    }
}

/// One text of about `room` bytes at most. The message gives way first, so that the fix is never cut off.
pub fn advice(
    message: &str,
    changes: &[String],
    evidence: Option<&str>,
    fix: &str,
    room: usize,
) -> String {
    let changes = one_line(&changes[..changes.len().min(3)].join(", "), 200);
    let parts = [
        ("Changed", changes.as_str()),
        ("Evidence", evidence.unwrap_or_default()),
        ("Fix", fix),
    ];
    let parts = parts.iter().filter(|(_, text)| !text.is_empty());
    let rest: String = parts
        .map(|(label, text)| format!(". {label}: {text}"))
        .collect();
    one_line(message, room.saturating_sub(rest.len()).max(80)) + &rest
}
