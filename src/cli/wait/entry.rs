//! One workload that is being waited for: its state, and how that state is printed.

use anstream::println;
use jiff::Timestamp;
use serde_json::json;

use super::snapshot::{Snapshot, StatusLevel, StatusMessage};
use crate::cli::logs::Excerpt;
use crate::cli::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use crate::cli::targets::{Target, TargetRole};
use crate::diagnose::ending::{Terms, Timer, Waiter, advance};
use crate::diagnose::{Assessment, OutlookDetail, Problem};
use crate::model::duration::Duration;
use crate::model::workload::Kind;
use crate::policy::Diagnose;

#[derive(Clone, Copy, clap::Args)]
pub struct Limits {
    /// Fail when a problem has lasted this long and nothing is seen to be fixing it [default: 90s, and only with
    /// evidence that the deploy caused the problem]
    #[arg(long, value_name = "DURATION")]
    pub grace: Option<Duration>,
    /// How long a workload must stay ready before it counts as done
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

pub struct WaitEntry {
    pub target: Target,
    pub role: TargetRole,
    /// The workload exists and is being judged.
    pub is_seen: bool,
    pub revision: String,
    pub assessment: Assessment,
    pub state: WaitState,
    /// The status of an object of another kind, and since when it has had that level.
    status: Option<(StatusMessage, Timestamp)>,
    done_since: Option<Timestamp>,
    timer: Option<Timer>,
    /// The last line that was printed.
    pub shown: String,
}

fn awaited_by(problem: &Problem) -> Option<&str> {
    let attempt = "its next attempt, because the last one was before this wait began or the command last changed something";
    problem
        .awaiting()
        .or(problem.decision.awaits_attempt.then_some(attempt))
}

impl WaitEntry {
    pub fn new(target: Target, role: TargetRole) -> Self {
        Self {
            target,
            role,
            is_seen: false,
            revision: String::new(),
            status: None,
            assessment: Assessment::default(),
            state: WaitState::Progressing,
            done_since: None,
            timer: None,
            shown: String::new(),
        }
    }

    /// For printing a past failure.
    pub fn failed(target: Target, assessment: Assessment) -> Self {
        Self {
            assessment,
            state: WaitState::Failed,
            ..Self::new(target, TargetRole::Member)
        }
    }

    /// Resets the timers, because time without contact counts neither for nor against the workload.
    pub fn lose_contact(&mut self) {
        (self.done_since, self.timer, self.status) = (None, None, None);
        if self.state == WaitState::Failed {
            self.state = WaitState::Progressing;
        }
    }

    /// Stops judging a workload that is absent, or that the deploy has not changed yet.
    pub fn stop_judging(&mut self) {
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

    /// Whether the deploy should be ended. A paused Deployment is no reason, since someone may resume it.
    pub fn is_doomed(&self) -> bool {
        let problem = self.assessment.problem.as_ref();
        self.state == WaitState::Failed
            && problem.is_none_or(|problem| problem.outlook != OutlookDetail::Intended)
    }

    /// Updates the state from a snapshot, which is `None` if the workload is gone. Only attempts after `since` are
    /// judged. `policy` is `None` while the cache is out of date, and the deploy is then not ended.
    pub fn advance(
        &mut self,
        seen: Option<Snapshot>,
        limits: &Limits,
        policy: Option<&Diagnose>,
        since: Timestamp,
        now: Timestamp,
    ) {
        self.is_seen = true;
        let Some(snapshot) = seen else {
            // A finished Job may be deleted while other workloads are still rolling out.
            if self.state != WaitState::Done {
                self.state = WaitState::Deleted;
            }
            return;
        };
        (self.assessment, self.revision) = (snapshot.assessment, snapshot.revision);
        let earlier = self.status.take();
        self.status = snapshot.status.map(|new| {
            let same = earlier.filter(|(old, _)| old.level == new.level);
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
            Some(since) if limits.settle.has_passed(since, now) => WaitState::Done,
            Some(_) if snapshot.is_finished => WaitState::Done,
            Some(_) => WaitState::Settling,
            None if is_due || self.has_given_up(limits, now) => WaitState::Failed,
            None => WaitState::Progressing,
        };
    }

    /// Whether the object's status reports a failure. An error that is being retried counts only with `--grace`, and
    /// only if the pods show no problem.
    fn has_given_up(&self, limits: &Limits, now: Timestamp) -> bool {
        let Some((status, since)) = &self.status else {
            return false;
        };
        let has_lasted = |limit: Duration| limit.has_passed(*since, now);
        match status.level {
            StatusLevel::Info => false,
            StatusLevel::Retrying => {
                self.assessment.problem.is_none() && limits.grace.is_some_and(has_lasted)
            }
            StatusLevel::Failed(delay) => has_lasted(delay),
        }
    }

    fn status_text(&self) -> Option<&str> {
        Some(&self.status.as_ref()?.0.text)
    }

    fn progress(&self) -> String {
        match self.status_text() {
            Some(text) => safe(text),
            None if self.target.other.is_some() => "ready".into(),
            None => self.assessment.progress(),
        }
    }

    pub fn line(&self) -> String {
        let level = self.status.as_ref().map(|(status, _)| status.level);
        let what = match (self.state, &self.assessment.problem) {
            (WaitState::Done | WaitState::Settling, _) if level.is_some() => self.progress(),
            (WaitState::Failed, _) if level.is_some_and(|level| level != StatusLevel::Info) => {
                paint(BAD, format!("failed: {}", self.progress()))
            }
            (WaitState::Done, _) if self.target.kind == Kind::Job => paint(GOOD, "complete"),
            (WaitState::Done, _) => paint(GOOD, "ready"),
            (WaitState::Settling, _) => format!("{}, settling", self.progress()),
            (WaitState::Deleted, _) => paint(BAD, "deleted during the wait"),
            (WaitState::Failed, Some(problem)) => paint(BAD, format!("failed: {}", problem.cause)),
            (WaitState::TimedOut, _) => {
                format!("{} with {}", paint(BAD, "timed out"), self.progress())
            }
            (_, Some(problem)) => {
                let impact = paint(DOUBTFUL, format!("{} ({})", problem.impact, problem.cause));
                let mut line = format!("{}, {impact}: {}", self.progress(), safe(&problem.message));
                line.extend(awaited_by(problem).map(|what| safe(&format!("; awaiting {what}"))));
                line
            }
            (_, None) => self.progress(),
        };
        format!("{}: {what}", safe(&self.target.to_string()))
    }

    pub fn show(&self, format: Format, excerpt: Option<&Excerpt>, now: Timestamp) {
        let is_over = matches!(self.state, WaitState::Done | WaitState::Deleted);
        let problem = self.assessment.problem.as_ref().filter(|_| !is_over);
        if format == Format::Text {
            println!("{}", self.line());
            if let Some((excerpt, problem)) = excerpt.zip(problem) {
                excerpt.print(problem);
            }
            return;
        }
        output::json(json!({
            "time": format!("{now:.3}"),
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
            "reported": self.status_text(),
            "hint": excerpt.and_then(|excerpt| excerpt.hint.as_ref()),
            "log": excerpt.map(|excerpt| &excerpt.lines),
        }));
    }
}
