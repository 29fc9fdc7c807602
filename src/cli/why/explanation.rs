//! What `why` has found out about one workload, and how it is printed.

use anstream::println;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::logs::Excerpt;
use crate::cli::output::{BAD, DOUBTFUL, GOOD, paint, safe};
use crate::diagnose::ending::conditions::LEFT_BEHIND;
use crate::diagnose::record::Observation;
use crate::diagnose::{Problem, repeats};
use crate::model::Str;
use crate::model::api::cause::{Cause, Impact, Outlook, StoredName};
use crate::model::api::diagnosis::{DiagnosisStatus, Incident};

/// Namespace, kind and name.
pub type Name = (Str, Str, Str);

#[derive(Default)]
pub struct Explanation {
    /// What the workload's pods show.
    pub seen: Observation,
    pub progress: Option<String>,
    /// What the watcher has recorded, if it is installed.
    pub recorded: Option<DiagnosisStatus>,
    pub excerpt: Excerpt,
    pub reported: Option<OwnStatus>,
    /// The workload has an expired signal that no watcher has removed.
    pub has_left_signal: bool,
}

/// What the status of an object of another kind says.
pub enum OwnStatus {
    Failure(String),
    Unready(String),
}

impl OwnStatus {
    fn text(&self) -> &str {
        let (Self::Failure(text) | Self::Unready(text)) = self;
        text
    }
}

/// The problem to show, taken either from the pods or from the Diagnosis.
pub struct ProblemSummary<'a> {
    pub impact: StoredName<Impact>,
    pub cause: StoredName<Cause>,
    pub message: &'a str,
    fix: &'a str,
    pub outlook: Option<StoredName<Outlook>>,
    awaiting: Option<&'a str>,
    changes: &'a [String],
    evidence: Option<&'a str>,
    not_ended_because: Option<&'a str>,
    /// Set only if the watcher has recorded it.
    ends_at: Option<Timestamp>,
}

impl<'a> ProblemSummary<'a> {
    fn of(problem: &'a Problem) -> Self {
        Self {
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
        }
    }

    /// For example, `Quiet; the deploy will be ended at ...`.
    fn outlook_line(&self, now: Timestamp) -> Option<String> {
        let awaited = self.awaiting.map_or(String::new(), |it| format!(" {it}"));
        let ending = match self.ends_at {
            Some(at) if at > now => {
                format!("; the deploy will be ended at {at}, or at the first failure after that")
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
    /// Copies the watcher's decision into the problem, since `why` never ends a deploy. If the watcher has made none,
    /// the evidence that `why` found is shown instead.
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

    /// Adds to the problem's message how often it has happened, which only the watcher can know.
    pub fn count_repeats(&mut self, now: Timestamp) {
        if let Some((problem, recorded)) = self.seen.problem.as_mut().zip(self.recorded.as_ref()) {
            problem.message =
                repeats::message(problem, &repeats::merged(&recorded.failures, problem, now));
        }
    }

    /// The problem that the pods show, unless the Diagnosis knows better: the watcher also saw nodes and deleted pods.
    fn live(&self) -> Option<&Problem> {
        let is_over = |problem: &Problem, old: &DiagnosisStatus| {
            (old.impact == Impact::Recovered || old.impact == Impact::AtRisk)
                && problem.impact == Impact::Intermittent
                && problem.last_failure <= Some(old.since)
        };
        self.seen.problem.as_ref().filter(|problem| {
            self.recorded
                .as_ref()
                .is_none_or(|old| !problem.has_lost_its_pods && !is_over(problem, old))
        })
    }

    pub fn is_down(&self) -> bool {
        matches!(self.reported, Some(OwnStatus::Failure(_)))
            || self.summary().is_some_and(|summary| summary.is_down())
    }

    /// The worst that is known. A risk that `why` has found replaces a recorded risk or recovery.
    pub fn summary(&self) -> Option<ProblemSummary<'_>> {
        let failure = self
            .live()
            .map(ProblemSummary::of)
            .or_else(|| self.recorded_summary());
        let is_calm =
            |it: &ProblemSummary<'_>| it.impact.known().is_some_and(|it| it >= Impact::AtRisk);
        match &self.seen.risk {
            Some(risk) if failure.as_ref().is_none_or(is_calm) => Some(ProblemSummary::of(risk)),
            _ => failure,
        }
    }

    fn recorded_summary(&self) -> Option<ProblemSummary<'_>> {
        let recorded = self.recorded.as_ref()?;
        let (impact, cause) = (&recorded.impact, &recorded.cause);
        // If the pods would show the recorded problem and do not, it is over.
        let would_be_seen = impact.known().is_some_and(|it| it < Impact::Intermittent)
            && cause.known().is_some_and(|it| it != Cause::NodeNeverJoined);
        (!would_be_seen || self.seen.problem.is_some()).then(|| ProblemSummary {
            impact: impact.clone(),
            cause: cause.clone(),
            message: &recorded.message,
            fix: &recorded.fix,
            outlook: recorded.outlook.clone(),
            awaiting: recorded.awaiting.as_deref(),
            changes: &recorded.changes,
            evidence: recorded.evidence.as_deref(),
            not_ended_because: recorded.not_ended_because.as_deref(),
            ends_at: recorded.ends_at,
        })
    }

    pub fn explain(&self, (_, kind, name): &Name, now: Timestamp) {
        let who = safe(&format!("{kind} \"{name}\""));
        let progress = self.progress.as_ref();
        let progress = progress.map_or(String::new(), |it| format!(", {it}"));
        if let Some(summary) = self.summary() {
            let style = if summary.is_down() {
                BAD
            } else if summary.impact == Impact::Recovered {
                GOOD
            } else {
                DOUBTFUL
            };
            let since = match &self.recorded {
                Some(old) if old.impact == summary.impact => format!(" since {}", old.since),
                _ => String::new(),
            };
            println!(
                "{who}: {}{since}{progress}",
                paint(
                    style,
                    safe(&format!("{} ({})", summary.impact, summary.cause))
                )
            );
            if let Some(outlook) = summary.outlook_line(now) {
                println!("  outlook: {}", safe(&outlook));
            }
            match self.live() {
                Some(problem) => self.excerpt.print(problem),
                None if summary.fix.is_empty() => println!("  {}", safe(summary.message)),
                None => println!(
                    "  cause: {}\n  fix:   {}",
                    safe(summary.message),
                    safe(summary.fix)
                ),
            }
            if let Some(reported) = &self.reported {
                println!("  it reports: {}", safe(reported.text()));
            }
        } else if let Some(reported) = &self.reported {
            let style = if self.is_down() { BAD } else { DOUBTFUL };
            println!("{who}: {}", paint(style, safe(reported.text())));
        } else if self.seen.starting_since.is_some() {
            println!("{who}: no failure so far{progress}");
        } else {
            println!("{who}: {}{progress}", paint(GOOD, "nothing is wrong"));
        }
        if self.has_left_signal {
            println!("  {} {LEFT_BEHIND}", paint(DOUBTFUL, "warning:"));
        }
        if !self.history().is_empty() {
            println!("  history:");
        }
        for past in self.history() {
            let what = safe(&format!(
                "{} ({}): {}",
                past.impact, past.cause, past.message
            ));
            println!("    {} to {}  {what}", past.since, past.until);
            for line in &past.log {
                println!("    | {}", safe(line));
            }
        }
    }

    fn history(&self) -> &[Incident] {
        self.recorded.as_ref().map_or(&[], |it| &it.history)
    }

    pub fn to_json(&self, (namespace, kind, name): &Name) -> Value {
        let summary = self.summary();
        let summary = summary.as_ref();
        json!({
            "namespace": namespace,
            "kind": kind,
            "name": name,
            "impact": summary.map(|it| &it.impact),
            "cause": summary.map(|it| &it.cause),
            "message": summary.map(|it| it.message),
            "fix": summary.map(|it| it.fix),
            "outlook": summary.map(|it| &it.outlook),
            "awaiting": summary.map(|it| it.awaiting),
            "changes": summary.map(|it| it.changes),
            "evidence": summary.map(|it| it.evidence),
            "notEndedBecause": summary.map(|it| it.not_ended_because),
            "endsAt": summary.map(|it| it.ends_at),
            "since": self.recorded.as_ref().map(|recorded| recorded.since),
            "reported": self.reported.as_ref().map(OwnStatus::text),
            "signalLeftBehind": self.has_left_signal,
            "hint": self.excerpt.hint,
            "log": self.excerpt.lines,
            "history": self.history(),
        })
    }
}
