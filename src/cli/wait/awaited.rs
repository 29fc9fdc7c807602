//! One workload that is waited for: its state, and how that is shown.

use anstream::println;
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use super::select::Role;
use super::sight::{Sight, Statement, Weight};
use crate::cli::logs::{self, Evidence};
use crate::cli::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use crate::cli::targets::Target;
use crate::diagnose::clock::Clock;
use crate::diagnose::{Assessment, Prospect, Trouble};
use crate::model::cause::{Cause, Impact};
use crate::model::container::WRONG_ARCHITECTURE;
use crate::model::duration::Duration;
use crate::model::patience::Patience;
use crate::model::workload::Kind;
use crate::policy::{Diagnose, Patiences};

const LOG_INTERVAL: Duration = Duration::seconds(5);

#[derive(Clone, Copy, clap::Args)]
pub struct Limits {
    /// How long a failure may last that nothing visible is curing
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    pub grace: Duration,
    /// How long a rollout must stay ready
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    pub settle: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum State {
    Progressing,
    Settling,
    Done,
    Failed,
    Deleted,
    TimedOut,
}

pub struct Awaited {
    pub target: Target,
    pub role: Role,
    /// It exists, and is being judged.
    pub is_seen: bool,
    pub assessment: Assessment,
    pub state: State,
    /// What an object of another kind says of itself, and since when it has said as much.
    statement: Option<(Statement, Timestamp)>,
    done_since: Option<Timestamp>,
    clock: Option<Clock>,
    /// What the failing container's log showed, and when.
    log: Option<(Evidence, Timestamp)>,
    /// The last line that was shown for it.
    pub shown: String,
}

impl Awaited {
    pub fn new(target: Target, role: Role) -> Self {
        Self {
            target,
            role,
            is_seen: false,
            statement: None,
            assessment: Assessment::default(),
            state: State::Progressing,
            done_since: None,
            clock: None,
            log: None,
            shown: String::new(),
        }
    }

    /// What was not seen counts neither for it nor against it.
    pub fn lose_sight(&mut self) {
        (self.done_since, self.clock, self.statement) = (None, None, None);
        if self.state == State::Failed {
            self.state = State::Progressing;
        }
    }

    /// For a workload that is absent, or that the deploy has not come to yet.
    pub fn set_aside(&mut self) {
        if self.is_seen {
            *self = Self::new(self.target.clone(), self.role);
        }
    }

    /// Reads the log again if it could change the outlook. The watcher may not, but the user mostly may.
    pub async fn read_log(&mut self, client: &Client, now: Timestamp) {
        let could_tell = |trouble: &&Trouble| {
            let source = trouble.log_source.as_ref();
            source.is_some_and(|source| {
                source.probed_port.is_some() || source.only_architecture.is_some()
            })
        };
        match self.assessment.trouble.as_ref().filter(could_tell) {
            None => self.log = None,
            Some(trouble)
                if self
                    .log
                    .as_ref()
                    .is_none_or(|(_, at)| LOG_INTERVAL.has_passed(*at, now)) =>
            {
                self.log = Some((
                    logs::gather(client, &self.target.namespace, trouble).await,
                    now,
                ));
            }
            Some(_) => {}
        }
    }

    fn heed_log(&mut self) {
        let Some((trouble, (log, _))) = self.assessment.trouble.as_mut().zip(self.log.as_ref())
        else {
            return;
        };
        let architecture = trouble
            .log_source
            .as_ref()
            .and_then(|source| source.only_architecture.as_ref());
        if let ([line], Some(name)) = (&log.lines[..], architecture)
            && line.starts_with("exec ")
            && line.ends_with(WRONG_ARCHITECTURE)
        {
            trouble.fix = format!("build the image for {name}, or start its script with #!");
            trouble.prospect = Prospect::NeedsChange;
        } else if log.names_another_port
            && trouble.cause == Cause::NeverReady
            && matches!(trouble.prospect, Prospect::Starting(_))
            && self.target.kind != Kind::Job
        {
            trouble.prospect = Prospect::Quiet;
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed | State::Deleted)
    }

    /// Whether it is worth ending a deploy for. A paused Deployment holds up no deploy tool for good.
    pub fn is_doomed(&self) -> bool {
        let trouble = self.assessment.trouble.as_ref();
        self.state == State::Failed
            && trouble.is_none_or(|trouble| trouble.prospect != Prospect::Meant)
    }

    /// `seen` is `None` if the workload is gone.
    pub fn advance(
        &mut self,
        seen: Option<Sight>,
        limits: &Limits,
        policy: &Diagnose,
        now: Timestamp,
    ) {
        self.is_seen = true;
        let Some(Sight {
            assessment,
            has_ended,
            statement,
            ..
        }) = seen
        else {
            // A finished Job may be cleaned up while others are still awaited.
            if self.state != State::Done {
                self.state = State::Deleted;
            }
            return;
        };
        let generation = |assessment: &Assessment| {
            assessment
                .trouble
                .as_ref()
                .map(|trouble| trouble.generation)
        };
        if generation(&assessment) != generation(&self.assessment) {
            self.log = None;
        }
        self.assessment = assessment;
        self.heed_log();
        let earlier = self.statement.take();
        self.statement = statement.map(|new| {
            let same = earlier.filter(|(old, _)| old.weight == new.weight);
            (new, same.map_or(now, |(_, since)| since))
        });
        let trouble = self
            .assessment
            .trouble
            .as_ref()
            .filter(|_| !self.assessment.done);
        self.clock = Clock::next(self.clock, trouble, now);
        self.done_since = self.assessment.done.then(|| self.done_since.unwrap_or(now));
        self.state = match self.done_since {
            Some(since) if has_ended || limits.settle.has_passed(since, now) => State::Done,
            Some(_) => State::Settling,
            None if self.is_due(limits, policy, now) || self.has_given_up(limits, now) => {
                State::Failed
            }
            None => State::Progressing,
        };
    }

    fn is_due(&self, limits: &Limits, policy: &Diagnose, now: Timestamp) -> bool {
        let grace = Patience::For(limits.grace);
        let terms = Diagnose {
            patience: Patiences {
                update: grace,
                install: grace,
            },
            ..policy.clone()
        };
        self.assessment
            .trouble
            .as_ref()
            .zip(self.clock)
            .is_some_and(|(trouble, clock)| {
                // A Job that is only slowed, as by a quota, is still getting there.
                let is_slowed = trouble.impact != Impact::Blocked && self.target.kind == Kind::Job;
                trouble.is_final
                    || trouble.prospect == Prospect::Meant
                    || (!is_slowed && clock.is_due(trouble, &terms, now))
            })
    }

    /// By its own word. An error that is being retried counts only where its pods tell nothing better.
    fn has_given_up(&self, limits: &Limits, now: Timestamp) -> bool {
        self.statement
            .as_ref()
            .is_some_and(|(statement, since)| match statement.weight {
                Weight::Remark => false,
                Weight::Failing => {
                    self.assessment.trouble.is_none() && limits.grace.has_passed(*since, now)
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
        let what = match (self.state, &self.assessment.trouble) {
            (State::Done | State::Settling, _) if self.statement.is_some() => self.progress(),
            (State::Failed, _)
                if self
                    .statement
                    .as_ref()
                    .is_some_and(|(statement, _)| statement.weight != Weight::Remark) =>
            {
                paint(BAD, format!("failed: {}", self.progress()))
            }
            (State::Done, _) => paint(
                GOOD,
                if self.target.kind == Kind::Job {
                    "complete"
                } else {
                    "ready"
                },
            ),
            (State::Settling, _) => format!("{}, settling", self.progress()),
            (State::Deleted, _) => paint(BAD, "deleted while it was awaited"),
            (State::Failed, Some(trouble)) => paint(BAD, format!("failed: {}", trouble.cause)),
            (State::TimedOut, _) => {
                format!("{} with {}", paint(BAD, "timed out"), self.progress())
            }
            (_, Some(trouble)) => format!(
                "{}, {}: {}{}",
                self.progress(),
                paint(DOUBTFUL, format!("{} ({})", trouble.impact, trouble.cause)),
                safe(&trouble.message),
                trouble
                    .awaiting()
                    .map(|what| safe(&format!("; awaiting {what}")))
                    .unwrap_or_default()
            ),
            (_, None) => self.progress(),
        };
        format!("{}: {what}", safe(&self.target.to_string()))
    }

    pub fn show(&self, format: Format, evidence: Option<&Evidence>) {
        let trouble = self
            .assessment
            .trouble
            .as_ref()
            .filter(|_| !matches!(self.state, State::Done | State::Deleted));
        if format == Format::Text {
            println!("{}", self.line());
            if let Some((evidence, trouble)) = evidence.zip(trouble) {
                evidence.print(trouble);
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
            "impact": trouble.map(|trouble| trouble.impact),
            "cause": trouble.map(|trouble| trouble.cause),
            "outlook": trouble.and_then(Trouble::outlook),
            "awaiting": trouble.and_then(Trouble::awaiting),
            "message": trouble.map(|trouble| &trouble.message),
            "fix": trouble.map(|trouble| &trouble.fix),
            "reported": self.words(),
            "hint": evidence.and_then(|evidence| evidence.hint.as_ref()),
            "log": evidence.map(|evidence| &evidence.lines),
        }));
    }
}
