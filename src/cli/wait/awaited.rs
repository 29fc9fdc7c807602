//! One workload that is waited for: its state, and how that is shown.

use anstream::println;
use jiff::Timestamp;
use serde_json::json;

use super::select::TargetRole;
use super::snapshot::{Snapshot, Statement, Weight};
use crate::cli::logs::Excerpt;
use crate::cli::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use crate::cli::targets::Target;
use crate::diagnose::ending::{Terms, Timer, Waiter, advance};
use crate::diagnose::{Assessment, OutlookDetail, Problem};
use crate::model::duration::Duration;
use crate::model::workload::Kind;
use crate::policy::Diagnose;

#[derive(Clone, Copy, clap::Args)]
pub struct Limits {
    /// Fail once a failure that nothing visible is curing has lasted this long [default: after 90s, and only with evidence that the deploy is at fault]
    #[arg(long, value_name = "DURATION")]
    pub grace: Option<Duration>,
    /// How long a rollout must stay ready
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    pub settle: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum WaitState {
    Progressing,
    Settling,
    Done,
    Failed,
    Deleted,
    TimedOut,
}

pub struct Awaited {
    pub target: Target,
    pub role: TargetRole,
    /// It exists, and is being judged.
    pub is_seen: bool,
    /// That of the last look.
    pub seen_revision: String,
    pub assessment: Assessment,
    pub state: WaitState,
    /// What an object of another kind says of itself, and since when it has said as much.
    statement: Option<(Statement, Timestamp)>,
    done_since: Option<Timestamp>,
    timer: Option<Timer>,
    /// The last line that was shown for it.
    pub shown: String,
}

fn awaited_by(problem: &Problem) -> Option<&str> {
    let attempt =
        "its next attempt, since the last was made before this wait or its command's last change";
    problem
        .awaiting()
        .or(problem.decision.awaits_attempt.then_some(attempt))
}

impl Awaited {
    pub fn new(target: Target, role: TargetRole) -> Self {
        Self {
            target,
            role,
            is_seen: false,
            seen_revision: String::new(),
            statement: None,
            assessment: Assessment::default(),
            state: WaitState::Progressing,
            done_since: None,
            timer: None,
            shown: String::new(),
        }
    }

    /// For showing a failure that is past.
    pub fn failed(target: Target, assessment: Assessment) -> Self {
        Self {
            assessment,
            state: WaitState::Failed,
            ..Self::new(target, TargetRole::Member)
        }
    }

    /// What was not seen counts neither for it nor against it.
    pub fn lose_contact(&mut self) {
        (self.done_since, self.timer, self.statement) = (None, None, None);
        if self.state == WaitState::Failed {
            self.state = WaitState::Progressing;
        }
    }

    /// For a workload that is absent, or that the deploy has not come to yet.
    pub fn set_aside(&mut self) {
        if self.is_seen {
            *self = Self::new(self.target.clone(), self.role);
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, WaitState::Settling | WaitState::Done)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, WaitState::Failed | WaitState::Deleted)
    }

    /// Whether it is worth ending a deploy for. A paused Deployment holds up no deploy tool for good.
    pub fn is_doomed(&self) -> bool {
        let problem = self.assessment.problem.as_ref();
        self.state == WaitState::Failed
            && problem.is_none_or(|problem| problem.outlook != OutlookDetail::Meant)
    }

    /// `seen` is `None` if the workload is gone. `policy` is `None` while something that a decision
    /// reads is out of date, and nothing is decided then. Only attempts after `since` are judged.
    pub fn advance(
        &mut self,
        seen: Option<Snapshot>,
        limits: &Limits,
        policy: Option<&Diagnose>,
        since: Timestamp,
        now: Timestamp,
    ) {
        self.is_seen = true;
        let Some(Snapshot {
            assessment,
            has_ended,
            statement,
            seen_revision,
            ..
        }) = seen
        else {
            // A finished Job may be cleaned up while others are still awaited.
            if self.state != WaitState::Done {
                self.state = WaitState::Deleted;
            }
            return;
        };
        (self.assessment, self.seen_revision) = (assessment, seen_revision);
        let earlier = self.statement.take();
        self.statement = statement.map(|new| {
            let same = earlier.filter(|(old, _)| old.weight == new.weight);
            (new, same.map_or(now, |(_, since)| since))
        });
        self.timer = if self.assessment.done {
            None
        } else {
            let grace = limits.grace;
            let terms = policy.map(|policy| Terms::Wait(policy, Waiter { grace, since }));
            advance(self.timer, &mut self.assessment, terms, now)
        };
        let problem = self.assessment.problem.as_ref();
        let is_due = problem.is_some_and(|problem| problem.decision.is_due);
        self.done_since = self.assessment.done.then(|| self.done_since.unwrap_or(now));
        self.state = match self.done_since {
            Some(since) if has_ended || limits.settle.has_passed(since, now) => WaitState::Done,
            Some(_) => WaitState::Settling,
            None if is_due || self.has_given_up(limits, now) => WaitState::Failed,
            None => WaitState::Progressing,
        };
    }

    /// By its own word. An error that is being retried counts only with `--grace`, and where its
    /// pods tell nothing better.
    fn has_given_up(&self, limits: &Limits, now: Timestamp) -> bool {
        self.statement
            .as_ref()
            .is_some_and(|(statement, since)| match statement.weight {
                Weight::Remark => false,
                Weight::Failing => {
                    self.assessment.problem.is_none()
                        && limits
                            .grace
                            .is_some_and(|grace| grace.has_passed(*since, now))
                }
                Weight::Failed(delay) => delay.has_passed(*since, now),
            })
    }

    fn words(&self) -> Option<&str> {
        self.statement
            .as_ref()
            .map(|(statement, _)| statement.words.as_str())
    }

    fn progress(&self) -> String {
        match self.words() {
            Some(words) => safe(words),
            None if self.target.other.is_some() => "ready".into(),
            None => self.assessment.progress(),
        }
    }

    pub fn line(&self) -> String {
        let what = match (self.state, &self.assessment.problem) {
            (WaitState::Done | WaitState::Settling, _) if self.statement.is_some() => {
                self.progress()
            }
            (WaitState::Failed, _)
                if self
                    .statement
                    .as_ref()
                    .is_some_and(|(statement, _)| statement.weight != Weight::Remark) =>
            {
                paint(BAD, format!("failed: {}", self.progress()))
            }
            (WaitState::Done, _) => paint(
                GOOD,
                if self.target.kind == Kind::Job {
                    "complete"
                } else {
                    "ready"
                },
            ),
            (WaitState::Settling, _) => format!("{}, settling", self.progress()),
            (WaitState::Deleted, _) => paint(BAD, "deleted while it was awaited"),
            (WaitState::Failed, Some(problem)) => paint(BAD, format!("failed: {}", problem.cause)),
            (WaitState::TimedOut, _) => {
                format!("{} with {}", paint(BAD, "timed out"), self.progress())
            }
            (_, Some(problem)) => format!(
                "{}, {}: {}{}",
                self.progress(),
                paint(DOUBTFUL, format!("{} ({})", problem.impact, problem.cause)),
                safe(&problem.message),
                awaited_by(problem)
                    .map(|what| safe(&format!("; awaiting {what}")))
                    .unwrap_or_default()
            ),
            (_, None) => self.progress(),
        };
        format!("{}: {what}", safe(&self.target.to_string()))
    }

    pub fn show(&self, format: Format, excerpt: Option<&Excerpt>) {
        let problem = self
            .assessment
            .problem
            .as_ref()
            .filter(|_| !matches!(self.state, WaitState::Done | WaitState::Deleted));
        if format == Format::Text {
            println!("{}", self.line());
            if let Some((excerpt, problem)) = excerpt.zip(problem) {
                excerpt.print(problem);
            }
            return;
        }
        output::json(json!({
            "time": format!("{:.3}", Timestamp::now()),
            "namespace": self.target.namespace,
            "kind": self.target.kind_name(),
            "name": self.target.name,
            "state": self.state,
            "working": self.assessment.working,
            "desired": self.assessment.desired,
            "impact": problem.map(|problem| problem.impact),
            "cause": problem.map(|problem| problem.cause),
            "outlook": problem.and_then(Problem::outlook),
            "awaiting": problem.and_then(awaited_by),
            "message": problem.map(|problem| &problem.message),
            "fix": problem.map(|problem| &problem.fix),
            "changes": problem.map(|problem| &problem.changes),
            "evidence": problem.map(|problem| &problem.decision.evidence),
            "notEndedBecause": problem.map(|problem| &problem.decision.not_ended_because),
            "reported": self.words(),
            "hint": excerpt.and_then(|excerpt| excerpt.hint.as_ref()),
            "log": excerpt.map(|excerpt| &excerpt.lines),
        }));
    }
}
