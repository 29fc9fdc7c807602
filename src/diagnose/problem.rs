//! The result of an assessment.

use jiff::Timestamp;

use super::log::{self, LogSource};
use crate::model::api::cause::{Cause, Impact, Outlook};
use crate::model::api::diagnosis::{Deploy, PassingFailure};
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

/// What is wrong with a workload. `assess` builds it, and `ending::decide` reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub impact: Impact,
    pub cause: Cause,
    pub message: String,
    pub fix: String,
    pub affected_pods: i64,
    pub outlook: OutlookDetail,
    pub tries: Tries,
    /// The last change in the cluster that could have fixed the problem.
    pub last_change: Option<Timestamp>,
    /// The workload's `plimsoll.dev/patience` annotation.
    pub own_patience: Option<Patience>,
    /// An earlier revision works, or did until this rollout.
    pub is_update: bool,
    /// A deploy tool may be waiting for the workload, and the problem keeps it waiting.
    pub holds_up_a_deploy: bool,
    pub is_of_a_job: bool,
    /// It is a hook Job none of whose containers has ever started.
    pub is_of_an_unstarted_hook: bool,
    /// How the template differs from the last good revision, with the likeliest culprit first.
    pub changes: Vec<String>,
    pub evidence: Evidence,
    pub decision: Decision,
    /// A Job or a bare pod that will not be tried again.
    pub is_final: bool,
    /// The pods that showed the cause are gone, so an earlier Diagnosis knows more.
    pub has_lost_its_pods: bool,
    pub last_failure: Option<Timestamp>,
    /// The latest failure of each pod, if the impact is `Intermittent`.
    pub failures: Vec<PassingFailure>,
    pub seen_revision: SeenRevision,
    pub log_source: Option<LogSource>,
    /// The last run's log could change the evidence, and has not been read.
    pub has_unread_log: bool,
    pub has_unread_revisions: bool,
    /// The policy sets `diagnose.logLines`, so the log is read even if it decides nothing.
    pub wants_log_lines: bool,
    /// The log lines that may be stored.
    pub log: Vec<String>,
    /// The state that the Diagnosis keeps for the next leader.
    pub deploy: Option<Deploy>,
}

/// The version of a workload in which a problem was seen.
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

    /// Whether this is the same deploy as `earlier`. Scaling raises the generation, but is not a deploy.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.generation == earlier.generation
            || (self.is_scaled
                && self.template == earlier.template
                && self.replicas != earlier.replicas)
    }
}

/// Whether the deploy itself caused the problem.
#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// `is_of_absence` means that something is missing, and may still be created.
    Found {
        sentence: String,
        is_of_absence: bool,
    },
    /// Why there is no evidence.
    Doubt(String),
}

impl Evidence {
    pub fn evidence(&self) -> Option<&str> {
        match self {
            Self::Found { sentence, .. } => Some(sentence),
            Self::Doubt(_) => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// The earliest time at which the deploy is ended, or `None` if it will not be.
    pub ends_at: Option<Timestamp>,
    /// `ends_at` has passed, and a recent enough attempt has failed too.
    pub is_due: bool,
    pub evidence: Option<String>,
    pub not_ended_because: Option<String>,
    /// Ending is due, except that nothing has been attempted since `Waiter::since`.
    pub awaits_attempt: bool,
    pub needs_log: bool,
}

/// An `Outlook`, with the distinctions that `ending::decide` needs.
#[derive(Clone, Debug, PartialEq)]
pub enum OutlookDetail {
    NeedsChange,
    /// The problem depends on another object, which the same apply may still create or change.
    NeedsOtherChange,
    /// Someone chose this state, for example by pausing the Deployment.
    Intended,
    /// Something else is working on the problem. The patience restarts when that stops.
    Awaiting(String),
    /// A part of the cluster, such as a registry, is failing. Like `Awaiting`, except that a patience annotation or
    /// `--grace` keeps counting.
    Outage(String),
    /// The pod is still starting. The patience keeps counting.
    Starting(String),
    Quiet,
}

impl OutlookDetail {
    pub fn outlook(&self) -> Outlook {
        match self {
            Self::NeedsChange | Self::NeedsOtherChange | Self::Intended => Outlook::NeedsChange,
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
    /// A fix would show within seconds.
    Continual,
    /// Kubernetes retries every few seconds, and does not say when.
    Frequent,
    /// Kubernetes backs off, and its last attempt began at this time.
    Last(Timestamp),
    /// Like `Last`, but Plimsoll cannot see a fix (such as a Secret), so only another attempt can show one.
    LastBlind(Timestamp),
    /// Kubernetes backs off, and no Event says when it last tried.
    Unrecorded,
    /// An attempt is under way, or there have been too few to judge.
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
            is_of_an_unstarted_hook: false,
            changes: Vec::new(),
            evidence: Evidence::Doubt("nothing shows that the deploy caused the problem".into()),
            decision: Decision::default(),
            is_final: false,
            has_lost_its_pods: false,
            last_failure: None,
            failures: Vec::new(),
            seen_revision: SeenRevision::default(),
            log_source: None,
            has_unread_log: false,
            has_unread_revisions: false,
            wants_log_lines: false,
            log: Vec::new(),
            deploy: None,
        }
    }

    /// An intermittent problem has passed and a risk has not struck yet, so they have no outlook.
    pub fn outlook(&self) -> Option<Outlook> {
        (self.impact < Impact::Intermittent).then(|| self.outlook.outlook())
    }

    /// Whether `changes` is about to be filled in.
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

/// Joins the parts into one text of at most `room` bytes without cutting into the fix. The message is shortened
/// first. Then the changes are left out, and then the evidence.
pub fn advice(
    message: &str,
    changes: &[String],
    evidence: Option<&str>,
    fix: &str,
    room: usize,
) -> String {
    const LEAST_MESSAGE: usize = 80;
    let part = |label: &str, text: &str| match text {
        "" => String::new(),
        _ => format!(". {label}: {text}"),
    };
    let changes = one_line(&changes[..changes.len().min(3)].join(", "), 200);
    let evidence = part("Evidence", evidence.unwrap_or_default());
    let fix = part("Fix", fix);
    let endings = [
        part("Changed", &changes) + &evidence + &fix,
        evidence + &fix,
        fix,
    ];
    let fits = |ending: &String| ending.len() + message.len().min(LEAST_MESSAGE) <= room;
    let ending = endings.into_iter().find(fits);
    let ending = ending.unwrap_or_else(|| part("Fix", "see plimsoll why"));
    one_line(message, room.saturating_sub(ending.len())) + &ending
}
