//! What is known of one workload, and how that is shown.

use anstream::println;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::logs::Excerpt;
use crate::cli::output::{BAD, DOUBTFUL, GOOD, paint, safe};
use crate::diagnose::Problem;
use crate::diagnose::ending::conditions::LEFT_BEHIND;
use crate::diagnose::record::Observation;
use crate::model::Str;
use crate::model::api::cause::{Cause, Impact, Outlook, StoredName};
use crate::model::api::diagnosis::DiagnosisStatus;

/// Namespace, kind and name.
pub type Name = (Str, Str, Str);

#[derive(Default)]
pub struct Explanation {
    pub seen: Observation,
    pub progress: Option<String>,
    /// What the watcher has recorded, if it is installed.
    pub recorded: Option<DiagnosisStatus>,
    pub excerpt: Excerpt,
    pub reported: Option<OwnStatus>,
    /// It carries a signal that should have been taken off.
    pub has_left_signal: bool,
}

/// What an object of another kind says of itself, in its controller's words.
pub enum OwnStatus {
    Failure(String),
    Unready(String),
}

impl OwnStatus {
    fn words(&self) -> &str {
        let (Self::Failure(words) | Self::Unready(words)) = self;
        words
    }
}

pub struct Gist<'a> {
    pub impact: StoredName<Impact>,
    pub cause: StoredName<Cause>,
    pub message: &'a str,
    fix: &'a str,
    pub outlook: Option<StoredName<Outlook>>,
    awaiting: Option<&'a str>,
    changes: &'a [String],
    evidence: Option<&'a str>,
    not_ended_because: Option<&'a str>,
    /// Only the watcher knows.
    ends_at: Option<Timestamp>,
}

impl Gist<'_> {
    /// `Quiet; the deploy is ended at ...`.
    fn prospects(&self) -> Option<String> {
        let awaited = self
            .awaiting
            .map(|what| format!(" {what}"))
            .unwrap_or_default();
        let ending = match self.ends_at {
            Some(at) if at > Timestamp::now() => {
                format!("; the deploy will be ended at {at}, or at the first failure after")
            }
            Some(at) => format!("; the deploy's time ran out at {at}"),
            None => String::new(),
        };
        Some(format!("{}{awaited}{ending}", self.outlook.as_ref()?))
    }
    pub fn is_down(&self) -> bool {
        matches!(
            self.impact.known(),
            Some(Impact::Blocked | Impact::Degraded)
        )
    }
}

impl Explanation {
    /// `why` ends nothing, so it shows what the watcher has decided. Where the watcher has not, it
    /// shows the evidence that it sees itself.
    pub fn take_decision(&mut self) {
        let Some(problem) = &mut self.seen.problem else {
            return;
        };
        let recorded = self.recorded.as_ref().filter(|old| {
            old.outlook == problem.outlook().map(StoredName::Known)
                && old.cause == problem.cause
                && old.workload_generation == problem.seen_revision.generation
        });
        let decision = &mut problem.decision;
        if let Some(old) = recorded {
            (decision.ends_at, decision.evidence) = (old.ends_at, old.evidence.clone());
            decision.not_ended_because = old.not_ended_because.clone();
            if problem.changes.is_empty() {
                problem.changes = old.changes.clone();
            }
        }
        if decision.not_ended_because.is_none()
            && decision.evidence.is_none()
            && problem.holds_up_a_deploy
        {
            decision.evidence = problem.evidence.evidence().map(Into::into);
        }
    }

    /// What is seen now, unless the watcher knows better: it saw pods that are gone, and nodes.
    fn live(&self) -> Option<&Problem> {
        let is_over = |problem: &Problem, old: &DiagnosisStatus| {
            old.impact == Impact::Recovered
                && problem.impact == Impact::Intermittent
                && problem.last_failure <= Some(old.since)
        };
        self.seen.problem.as_ref().filter(|problem| {
            self.recorded
                .as_ref()
                .is_none_or(|old| !problem.is_vague && !is_over(problem, old))
        })
    }

    pub fn is_down(&self) -> bool {
        matches!(self.reported, Some(OwnStatus::Failure(_)))
            || self.gist().is_some_and(|gist| gist.is_down())
    }

    pub fn gist(&self) -> Option<Gist<'_>> {
        if let Some(problem) = self.live() {
            return Some(Gist {
                impact: StoredName::Known(problem.impact),
                cause: StoredName::Known(problem.cause),
                message: &problem.message,
                fix: &problem.fix,
                outlook: problem.outlook().map(StoredName::Known),
                awaiting: problem.awaiting(),
                changes: &problem.changes,
                evidence: problem.decision.evidence.as_deref(),
                not_ended_because: problem.decision.not_ended_because.as_deref(),
                ends_at: problem.decision.ends_at,
            });
        }
        let recorded @ DiagnosisStatus {
            impact,
            cause,
            message,
            fix,
            ..
        } = self.recorded.as_ref()?;
        // What would be seen here and is not, is over.
        let would_be_seen = impact
            .known()
            .is_some_and(|impact| impact < Impact::Intermittent)
            && cause
                .known()
                .is_some_and(|cause| cause != Cause::NodeNeverJoined);
        (!would_be_seen || self.seen.problem.is_some()).then(|| Gist {
            impact: impact.clone(),
            cause: cause.clone(),
            message,
            fix,
            outlook: recorded.outlook.clone(),
            awaiting: recorded.awaiting.as_deref(),
            changes: &recorded.changes,
            evidence: recorded.evidence.as_deref(),
            not_ended_because: recorded.not_ended_because.as_deref(),
            ends_at: recorded.ends_at,
        })
    }

    pub fn explain(&self, (_, kind, name): &Name) {
        let who = safe(&format!("{kind} \"{name}\""));
        let progress = self
            .progress
            .as_ref()
            .map(|progress| format!(", {progress}"))
            .unwrap_or_default();
        if let Some(gist) = self.gist() {
            let style = if gist.is_down() {
                BAD
            } else if gist.impact == Impact::Recovered {
                GOOD
            } else {
                DOUBTFUL
            };
            let recorded = self
                .recorded
                .as_ref()
                .filter(|old| old.impact == gist.impact);
            let since = recorded
                .map(|old| format!(" since {}", old.since))
                .unwrap_or_default();
            println!(
                "{who}: {}{since}{progress}",
                paint(style, safe(&format!("{} ({})", gist.impact, gist.cause)))
            );
            if let Some(prospects) = gist.prospects() {
                println!("  outlook: {}", safe(&prospects));
            }
            match self.live() {
                Some(problem) => self.excerpt.print(problem),
                None => {
                    for text in [gist.message, gist.fix]
                        .into_iter()
                        .filter(|text| !text.is_empty())
                    {
                        println!("  {}", safe(text));
                    }
                }
            }
            if let Some(reported) = &self.reported {
                println!("  it reports: {}", safe(reported.words()));
            }
        } else if let Some(reported) = &self.reported {
            let style = if self.is_down() { BAD } else { DOUBTFUL };
            println!("{who}: {}", paint(style, safe(reported.words())));
        } else {
            println!("{who}: {}{progress}", paint(GOOD, "nothing is wrong"));
        }
        if self.has_left_signal {
            println!("  {} {LEFT_BEHIND}", paint(DOUBTFUL, "warning:"));
        }
        for (index, past) in self
            .recorded
            .iter()
            .flat_map(|recorded| &recorded.history)
            .enumerate()
        {
            let heading = if index == 0 { "  history:\n" } else { "" };
            let what = safe(&format!(
                "{} ({}): {}",
                past.impact, past.cause, past.message
            ));
            println!("{heading}    {} to {}  {what}", past.since, past.until);
            for line in &past.log {
                println!("    | {}", safe(line));
            }
        }
    }

    pub fn to_json(&self, (namespace, kind, name): &Name) -> Value {
        let gist = self.gist();
        json!({
            "namespace": namespace,
            "kind": kind,
            "name": name,
            "impact": gist.as_ref().map(|gist| &gist.impact),
            "cause": gist.as_ref().map(|gist| &gist.cause),
            "message": gist.as_ref().map(|gist| gist.message),
            "fix": gist.as_ref().map(|gist| gist.fix),
            "outlook": gist.as_ref().map(|gist| &gist.outlook),
            "awaiting": gist.as_ref().map(|gist| gist.awaiting),
            "changes": gist.as_ref().map(|gist| gist.changes),
            "evidence": gist.as_ref().map(|gist| gist.evidence),
            "notEndedBecause": gist.as_ref().map(|gist| gist.not_ended_because),
            "endsAt": gist.as_ref().map(|gist| gist.ends_at),
            "since": self.recorded.as_ref().map(|recorded| recorded.since),
            "reported": self.reported.as_ref().map(OwnStatus::words),
            "signalLeftBehind": self.has_left_signal,
            "hint": self.excerpt.hint,
            "log": self.excerpt.lines,
            "history": self.recorded.as_ref().map_or(&[][..], |recorded| &recorded.history),
        })
    }
}
