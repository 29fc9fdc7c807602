//! One workload that is waited for: its state, and how that is shown.

use anstream::println;
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use crate::cli::logs::{self, Evidence};
use crate::cli::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use crate::cli::targets::Target;
use crate::diagnose::clock::Clock;
use crate::diagnose::{Assessment, PodGroup, Prospect, Trouble};
use crate::model::cause::{Cause, Impact};
use crate::model::container::WRONG_ARCHITECTURE;
use crate::model::duration::Duration;
use crate::model::patience::Patience;
use crate::model::workload::Kind;
use crate::policy::{Diagnose, Patiences};

const LOG_INTERVAL: Duration = Duration::seconds(5);

#[derive(clap::Args)]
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
    pub assessment: Assessment,
    pub state: State,
    done_since: Option<Timestamp>,
    clock: Option<Clock>,
    /// What the failing container's log showed, and when.
    log: Option<(Evidence, Timestamp)>,
    /// The last line that was shown for it.
    pub shown: String,
}

impl Awaited {
    pub fn new(target: Target) -> Self {
        Self {
            target,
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
        (self.done_since, self.clock) = (None, None);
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

    /// `seen` is `None` if the workload is gone.
    pub fn advance(
        &mut self,
        seen: Option<(PodGroup, Assessment)>,
        limits: &Limits,
        policy: &Diagnose,
        now: Timestamp,
    ) {
        let Some((group, assessment)) = seen else {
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
        let trouble = self
            .assessment
            .trouble
            .as_ref()
            .filter(|_| !self.assessment.done);
        self.clock = Clock::next(self.clock, trouble, now);
        self.done_since = self.assessment.done.then(|| self.done_since.unwrap_or(now));

        let grace = Patience::For(limits.grace);
        let terms = Diagnose {
            patience: Patiences {
                update: grace,
                install: grace,
            },
            ..policy.clone()
        };
        let has_failed = trouble.zip(self.clock).is_some_and(|(trouble, clock)| {
            // A Job that is only slowed, as by a quota, is still getting there.
            let is_slowed = trouble.impact != Impact::Blocked && group.kind() == Kind::Job;
            trouble.is_final
                || trouble.prospect == Prospect::Meant
                || (!is_slowed && clock.is_due(trouble, &terms, now))
        });
        let has_ended = group.kind() == Kind::Job || group.pods.iter().all(|pod| pod.is_finished());
        self.state = match self.done_since {
            Some(since) if has_ended || limits.settle.has_passed(since, now) => State::Done,
            Some(_) => State::Settling,
            None if has_failed => State::Failed,
            None => State::Progressing,
        };
    }

    pub fn line(&self) -> String {
        let what = match (self.state, &self.assessment.trouble) {
            (State::Done, _) => paint(
                GOOD,
                if self.target.kind == Kind::Job {
                    "complete"
                } else {
                    "ready"
                },
            ),
            (State::Settling, _) => format!("{}, settling", self.assessment.progress()),
            (State::Deleted, _) => paint(BAD, "deleted while it was awaited"),
            (State::Failed, Some(trouble)) => paint(BAD, format!("failed: {}", trouble.cause)),
            (State::TimedOut, _) => {
                format!(
                    "{} with {}",
                    paint(BAD, "timed out"),
                    self.assessment.progress()
                )
            }
            (_, Some(trouble)) => format!(
                "{}, {}: {}{}",
                self.assessment.progress(),
                paint(DOUBTFUL, format!("{} ({})", trouble.impact, trouble.cause)),
                safe(&trouble.message),
                trouble
                    .awaiting()
                    .map(|what| safe(&format!("; awaiting {what}")))
                    .unwrap_or_default()
            ),
            (_, None) => self.assessment.progress(),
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
            "kind": self.target.kind.name(),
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
            "hint": evidence.and_then(|evidence| evidence.hint.as_ref()),
            "log": evidence.map(|evidence| &evidence.lines),
        }));
    }
}
