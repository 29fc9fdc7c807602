//! One workload that is waited for: its state, and how that is shown.

use anstream::println;
use jiff::Timestamp;
use serde_json::json;

use crate::cli::logs::Evidence;
use crate::cli::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use crate::cli::targets::Target;
use crate::diagnose::{Assessment, PodGroup};
use crate::model::cause::Impact;
use crate::model::duration::Duration;
use crate::model::workload::Kind;
use crate::policy::Diagnose;

#[derive(clap::Args)]
pub struct Patience {
    /// How long a blocking cause that is not conclusive may last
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
    /// With the generation that was blocked.
    blocked_since: Option<(i64, Timestamp)>,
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
            blocked_since: None,
            shown: String::new(),
        }
    }

    /// What was not seen counts neither for it nor against it.
    pub fn lose_sight(&mut self) {
        (self.done_since, self.blocked_since) = (None, None);
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed | State::Deleted)
    }

    /// `seen` is `None` if the workload is gone.
    pub fn advance(
        &mut self,
        seen: Option<(PodGroup, Assessment)>,
        args: &Patience,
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
        self.assessment = assessment;
        let has_ended = group.kind() == Kind::Job || group.pods.iter().all(|pod| pod.is_finished());
        let blocking = self
            .assessment
            .trouble
            .as_ref()
            .filter(|trouble| trouble.impact <= Impact::Degraded && !self.assessment.done);
        // A Job that is only slowed, as by a quota, is still getting there.
        let blocking = blocking
            .filter(|trouble| trouble.impact == Impact::Blocked || group.kind() != Kind::Job);
        self.done_since = self.assessment.done.then(|| self.done_since.unwrap_or(now));
        self.blocked_since = blocking.map(|trouble| {
            self.blocked_since
                .filter(|(of, _)| *of == trouble.generation)
                .unwrap_or((trouble.generation, now))
        });

        self.state = match (self.done_since, blocking.zip(self.blocked_since)) {
            (Some(since), _) if has_ended || args.settle.has_passed(since, now) => State::Done,
            (Some(_), _) => State::Settling,
            (_, Some((trouble, (_, since))))
                if trouble.is_final
                    || trouble.ends_the_wait(since, policy, now)
                    || args.grace.has_passed(since, now) =>
            {
                State::Failed
            }
            _ => State::Progressing,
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
                "{}, {}: {}",
                self.assessment.progress(),
                paint(DOUBTFUL, format!("{} ({})", trouble.impact, trouble.cause)),
                safe(&trouble.message)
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
            "message": trouble.map(|trouble| &trouble.message),
            "fix": trouble.map(|trouble| &trouble.fix),
            "hint": evidence.and_then(|evidence| evidence.hint.as_ref()),
            "log": evidence.map(|evidence| &evidence.lines),
        }));
    }
}
