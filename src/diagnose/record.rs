//! The status of a `Diagnosis`, and when what is seen is worth writing into it.

use jiff::Timestamp;

use super::problem::{INTERMITTENT_FOR, Problem};
use crate::model::api::cause::{Cause, Impact, Outlook, StoredName};
use crate::model::api::diagnosis::{Deploy, DiagnosisStatus, Incident, Stall};
use crate::model::duration::Duration;
use crate::model::k8s::meta::Reference;
use crate::model::text::{one_line, stable_hash};
use crate::model::workload::Kind;

const KEPT: Duration = Duration::seconds(24 * 3600);
const MOST_INCIDENTS: usize = 10;
/// The least time between two writes that change only details.
const PACE: Duration = Duration::seconds(60);
/// Evidence arrives in pieces, so a new incident's message may be bettered at once for this long.
const FRESH: Duration = Duration::seconds(15);
/// A workload with no fault that is still not up keeps its diagnosis this long before it is `Waiting`.
const HOLD: Duration = Duration::seconds(20);

/// All the groups of one top-level workload together.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub problem: Option<Problem>,
    /// Since when something that shows no fault has nevertheless not been up.
    pub starting_since: Option<Timestamp>,
    pub stalls: Vec<Stall>,
}

#[derive(Debug, PartialEq)]
pub enum RecordStep {
    Keep,
    /// The impact or the cause is new, which also calls for an Event.
    Change(DiagnosisStatus),
    /// The same incident has come to have evidence, which calls for an Event too.
    Evidence(DiagnosisStatus),
    Refresh(DiagnosisStatus),
    Delete,
}

/// `deployment-api`. A name that had to be changed or could clash gets a hash.
pub fn object_name(workload: &Reference) -> String {
    let plain = format!("{}-{}", workload.kind.to_lowercase(), workload.name);
    let is_valid = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    let is_known =
        Kind::named(workload.group(), &workload.kind).is_some() || workload.is("", "Node");
    if is_known && plain.len() <= 253 && plain.chars().all(is_valid) {
        return plain;
    }
    let safe: String = plain
        .chars()
        .map(|c| if is_valid(c) && c != '.' { c } else { '-' })
        .take(244)
        .collect();
    format!(
        "{safe}-{:08x}",
        stable_hash(&format!("{}/{plain}", workload.group()))
    )
}

impl Observation {
    /// Adds one group. The worst trouble stands for them all, and the newest among equals.
    pub fn include(&mut self, problem: Option<&Problem>, starting_since: Option<Timestamp>) {
        self.starting_since = self.starting_since.into_iter().chain(starting_since).min();
        let Some(new) = problem else { return };
        let affected_pods =
            new.affected_pods + self.problem.as_ref().map_or(0, |old| old.affected_pods);
        let rank = |problem: &Problem| {
            (
                problem.impact,
                problem.is_vague,
                std::cmp::Reverse(problem.last_failure),
                problem.cause,
            )
        };
        let worst = self
            .problem
            .take()
            .filter(|old| rank(old) <= rank(new))
            .unwrap_or_else(|| new.clone());
        self.problem = Some(Problem {
            affected_pods,
            ..worst
        });
    }
}

pub fn next(stored: Option<&DiagnosisStatus>, seen: &Observation, now: Timestamp) -> RecordStep {
    let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let Some(old) = stored else {
        return seen.problem.as_ref().map_or(RecordStep::Keep, |problem| {
            RecordStep::Change(status(problem, Vec::new(), seen, now))
        });
    };
    // Failures from the time when it was down are that incident, not a new one.
    let is_aftermath = |problem: &&Problem| {
        problem.impact == Impact::Intermittent
            && match old.impact.known() {
                Some(Impact::Blocked | Impact::Degraded) => old.cause == problem.cause,
                Some(Impact::Recovered | Impact::Waiting) => {
                    problem.last_failure <= Some(old.since)
                }
                Some(Impact::Intermittent) | None => false,
            }
    };
    match seen
        .problem
        .as_ref()
        .filter(|problem| !is_aftermath(problem))
    {
        Some(problem) => has_problem(old, problem, seen, now),
        None => without_problem(old, seen.starting_since, now),
    }
}

fn without_problem(
    old: &DiagnosisStatus,
    starting_since: Option<Timestamp>,
    now: Timestamp,
) -> RecordStep {
    let calm = |impact: Impact, message: String| {
        RecordStep::Change(DiagnosisStatus {
            message: one_line(&message, 1000),
            fix: String::new(),
            outlook: (impact == Impact::Waiting).then_some(StoredName::Known(Outlook::Awaiting)),
            awaiting: (impact == Impact::Waiting).then(|| "the pods that are starting".into()),
            changes: Vec::new(),
            evidence: None,
            not_ended_because: None,
            log: Vec::new(),
            ends_at: None,
            affected_pods: 0,
            // What was known of the deploy would go out of date, since a recovered workload is not written.
            deploy: old
                .deploy
                .clone()
                .filter(|_| impact == Impact::Waiting)
                .map(without_times),
            ..with_impact(old, impact, now)
        })
    };
    // A later release may know of a trouble that this one cannot see, so its word stands for a while.
    let is_understood = old.impact.known().is_some() && old.cause.known().is_some();
    match (old.impact.known(), starting_since) {
        (Some(Impact::Recovered), _) if KEPT.has_passed(old.since, now) => RecordStep::Delete,
        (Some(Impact::Recovered), _) => RecordStep::Keep,
        _ if !is_understood && !KEPT.has_passed(old.updated.max(old.since), now) => {
            RecordStep::Keep
        }
        (Some(Impact::Intermittent), _)
            if !INTERMITTENT_FOR.has_passed(old.last_failure.unwrap_or(old.since), now) =>
        {
            RecordStep::Keep
        }
        (Some(Impact::Blocked | Impact::Degraded), Some(since))
            if is_understood && HOLD.has_passed(since, now) =>
        {
            calm(
                Impact::Waiting,
                "the cause is gone, and pods are starting".into(),
            )
        }
        (_, Some(_)) => RecordStep::Keep,
        // Nothing ever failed, as when a node had to be added first.
        (Some(Impact::Waiting), None)
            if old
                .history
                .iter()
                .all(|past| past.impact == Impact::Waiting) =>
        {
            RecordStep::Delete
        }
        (_, None) => calm(
            Impact::Recovered,
            format!("working again, after {}", Duration::between(old.since, now)),
        ),
    }
}

fn has_problem(
    old: &DiagnosisStatus,
    problem: &Problem,
    seen: &Observation,
    now: Timestamp,
) -> RecordStep {
    if problem.is_vague {
        match old.impact.known() {
            Some(Impact::Blocked) if given_up(old.clone()) == *old => return RecordStep::Keep,
            Some(Impact::Blocked) => return RecordStep::Refresh(given_up(old.clone())),
            Some(Impact::Degraded | Impact::Intermittent) => {
                return RecordStep::Change(given_up(with_impact(old, Impact::Blocked, now)));
            }
            _ => {}
        }
    }
    let mut new = status(problem, old.history.clone(), seen, now);
    let is_same_generation = new.workload_generation == old.workload_generation;
    // A runtime misses some OOM kills, and a diagnosis must not flap with that.
    let is_unexplained = problem
        .log_source
        .as_ref()
        .is_some_and(|source| source.unexplained_kill);
    if is_unexplained
        && old.cause == Cause::OOMKilled
        && old.impact == new.impact
        && is_same_generation
    {
        let DiagnosisStatus {
            cause,
            message,
            fix,
            ..
        } = old.clone();
        new = DiagnosisStatus {
            cause,
            message,
            fix,
            ..new
        };
    }
    if (&new.impact, &new.cause) != (&old.impact, &old.cause)
        || (!is_same_generation && new.message != old.message)
    {
        return RecordStep::Change(DiagnosisStatus {
            history: with_incident(old, now),
            ..new
        });
    }
    refresh(old, new, problem.is_final, now)
}

/// For a Job that has failed for good.
fn given_up(status: DiagnosisStatus) -> DiagnosisStatus {
    DiagnosisStatus {
        outlook: Some(StoredName::Known(Outlook::NeedsChange)),
        awaiting: None,
        ends_at: None,
        not_ended_because: None,
        ..status
    }
}

fn without_times(deploy: Deploy) -> Deploy {
    Deploy {
        held_since: None,
        quiet_since: None,
        ..deploy
    }
}

/// The same incident, of which details may have changed.
fn refresh(
    old: &DiagnosisStatus,
    new: DiagnosisStatus,
    is_final: bool,
    now: Timestamp,
) -> RecordStep {
    // A deploy that has been ended was ended when it was.
    let has_ended = !new.stalls.is_empty();
    let new = DiagnosisStatus {
        ends_at: new
            .ends_at
            .map(|at| old.ends_at.filter(|_| has_ended).unwrap_or(at)),
        since: old.since,
        unknown_fields: old.unknown_fields.clone(),
        ..new
    };
    let is_fresh = !FRESH.has_passed(old.since, now);
    let known = |status: &DiagnosisStatus| status.deploy.clone().map(without_times);
    let is_quiet = new.outlook == Some(StoredName::Known(Outlook::Quiet));
    if is_quiet && new.evidence.is_some() && old.evidence.is_none() {
        return RecordStep::Evidence(new);
    }
    let is_urgent = new.stalls.iter().any(|stall| !old.stalls.contains(stall))
        || (new.outlook != old.outlook || new.ends_at.is_some() != old.ends_at.is_some())
        || (&new.changes, known(&new)) != (&old.changes, known(old))
        || (new.log.is_empty() != old.log.is_empty())
        || ((&new.fix, &new.not_ended_because) != (&old.fix, &old.not_ended_because)
            && new.not_ended_because.is_some()
            && FRESH.has_passed(old.updated, now))
        || ((&new.message, &new.awaiting) != (&old.message, &old.awaiting)
            && (is_final || is_fresh))
        || (new.ends_at != old.ends_at && FRESH.has_passed(old.updated, now))
        || (new.affected_pods > old.affected_pods && is_fresh && now > old.updated);
    let differs = DiagnosisStatus {
        updated: old.updated,
        workload_generation: old.workload_generation,
        ..new.clone()
    } != *old;
    if is_urgent || (differs && PACE.has_passed(old.updated, now)) {
        RecordStep::Refresh(new)
    } else {
        RecordStep::Keep
    }
}

/// The next incident, with the same cause.
fn with_impact(old: &DiagnosisStatus, impact: Impact, now: Timestamp) -> DiagnosisStatus {
    DiagnosisStatus {
        impact: StoredName::Known(impact),
        since: now,
        updated: now,
        history: with_incident(old, now),
        ..old.clone()
    }
}

fn status(
    problem: &Problem,
    history: Vec<Incident>,
    seen: &Observation,
    now: Timestamp,
) -> DiagnosisStatus {
    DiagnosisStatus {
        impact: StoredName::Known(problem.impact),
        cause: StoredName::Known(problem.cause),
        message: problem.message.clone(),
        fix: problem.fix.clone(),
        outlook: problem.outlook().map(StoredName::Known),
        awaiting: problem.awaiting().map(|what| one_line(what, 400)),
        changes: problem.changes.clone(),
        evidence: problem.decision.evidence.clone(),
        not_ended_because: problem.decision.not_ended_because.clone(),
        log: problem.log.clone(),
        deploy: problem.deploy.clone(),
        ends_at: problem
            .decision
            .ends_at
            .map(|at| Timestamp::constant(at.as_second(), 0)),
        affected_pods: problem.affected_pods,
        since: now,
        updated: now,
        last_failure: problem.last_failure,
        workload_generation: problem.seen_revision.generation,
        history,
        stalls: seen.stalls.clone(),
        unknown_fields: Default::default(),
    }
}

fn with_incident(old: &DiagnosisStatus, until: Timestamp) -> Vec<Incident> {
    let ended = Incident {
        impact: old.impact.clone(),
        cause: old.cause.clone(),
        unknown_fields: Default::default(),
        message: old.message.clone(),
        since: old.since,
        until,
        log: old.log.clone(),
    };
    let mut earlier = old.history.clone();
    for incident in earlier.iter_mut().filter(|_| !old.log.is_empty()) {
        incident.log.clear();
    }
    let ended = Some(ended).filter(|_| old.impact != Impact::Recovered);
    ended
        .into_iter()
        .chain(earlier)
        .take(MOST_INCIDENTS)
        .collect()
}
