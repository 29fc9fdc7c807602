//! Builds the status of a Diagnosis, and decides when a change is worth writing.

use jiff::Timestamp;

use super::problem::{INTERMITTENT_FOR, Problem};
use super::repeats;
use crate::model::api::cause::{Cause, Impact, Outlook, StoredName};
use crate::model::api::diagnosis::{Deploy, DiagnosisStatus, EndedRevision, Incident};
use crate::model::duration::Duration;
use crate::model::k8s::meta::Reference;
use crate::model::text::{one_line, stable_hash};
use crate::model::workload::Kind;

const KEPT: Duration = Duration::seconds(24 * 3600);
const MOST_INCIDENTS: usize = 10;
/// The least time between two writes that change only details.
const PACE: Duration = Duration::seconds(60);
/// Details arrive one by one, so an incident's message is updated without delay for this long.
const FRESH: Duration = Duration::seconds(15);
/// When the cause is gone but the pods are not up, the Diagnosis becomes `Waiting` after this time.
const HOLD: Duration = Duration::seconds(20);

/// The combined state of all the groups of one top-level workload, such as a CronJob's Jobs.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub problem: Option<Problem>,
    /// Why the workload's next pod could not run. It is reported only while nothing has failed.
    pub risk: Option<Problem>,
    /// Since when a group that has no problem has been starting.
    pub starting_since: Option<Timestamp>,
    pub stalls: Vec<EndedRevision>,
}

#[derive(Debug, PartialEq)]
pub enum RecordStep {
    Keep,
    /// The impact or the cause changed. An Event is sent too.
    Change(DiagnosisStatus),
    /// Evidence was found for the same incident. An Event is sent too.
    Evidence(DiagnosisStatus),
    Refresh(DiagnosisStatus),
    Delete,
}

/// The name of a workload's Diagnosis, such as `deployment-api`. A name that is not valid or could clash gets a
/// hash.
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
    /// Adds one group. The worst problem is kept or, among equals, the newest.
    pub fn include(&mut self, problem: Option<&Problem>, starting_since: Option<Timestamp>) {
        self.starting_since = self.starting_since.into_iter().chain(starting_since).min();
        let Some(new) = problem else { return };
        if new.impact == Impact::AtRisk {
            self.risk.get_or_insert_with(|| new.clone());
            return;
        }
        let affected_pods =
            new.affected_pods + self.problem.as_ref().map_or(0, |old| old.affected_pods);
        let rank = |problem: &Problem| {
            (
                problem.impact,
                problem.has_lost_its_pods,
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
        let worst = seen.problem.as_ref().or(seen.risk.as_ref());
        return worst.map_or(RecordStep::Keep, |problem| {
            RecordStep::Change(status(problem, None, seen, now))
        });
    };
    // A failure from the time when the workload was down belongs to that incident.
    let is_aftermath = |problem: &&Problem| {
        problem.impact == Impact::Intermittent
            && match old.impact.known() {
                Some(Impact::Blocked | Impact::Degraded) => old.cause == problem.cause,
                Some(Impact::Recovered | Impact::Waiting | Impact::AtRisk) => {
                    problem.last_failure <= Some(old.since)
                }
                Some(Impact::Intermittent) | None => false,
            }
    };
    let problem = seen.problem.as_ref().filter(|it| !is_aftermath(it));
    let has_calmed_down = match old.impact.known() {
        Some(Impact::Blocked | Impact::Degraded | Impact::Waiting) => seen.starting_since.is_none(),
        _ => !is_still_intermittent(old, now),
    };
    match problem.or(seen.risk.as_ref().filter(|_| has_calmed_down)) {
        Some(problem) => has_problem(old, problem, seen, now),
        None => without_problem(old, seen.starting_since, now),
    }
}

fn is_still_intermittent(old: &DiagnosisStatus, now: Timestamp) -> bool {
    old.impact == Impact::Intermittent
        && !INTERMITTENT_FOR.has_passed(old.last_failure.unwrap_or(old.since), now)
}

fn without_problem(
    old: &DiagnosisStatus,
    starting_since: Option<Timestamp>,
    now: Timestamp,
) -> RecordStep {
    let calm = |impact: Impact, message: String| {
        RecordStep::Change(DiagnosisStatus {
            message,
            fix: String::new(),
            outlook: (impact == Impact::Waiting).then_some(StoredName::Known(Outlook::Awaiting)),
            awaiting: (impact == Impact::Waiting).then(|| "the pods that are starting".into()),
            changes: Vec::new(),
            evidence: None,
            not_ended_because: None,
            log: Vec::new(),
            ends_at: None,
            affected_pods: 0,
            // A recovered workload's Diagnosis is not updated, so its `deploy` would go out of date.
            deploy: old
                .deploy
                .clone()
                .filter(|_| impact == Impact::Waiting)
                .map(without_times),
            ..with_impact(old, impact, now)
        })
    };
    // A later version of Plimsoll may have recorded a problem that this one cannot see, so keep it for a day.
    let is_understood = old.impact.known().is_some() && old.cause.known().is_some();
    let is_no_failure =
        |past: &Incident| past.impact == Impact::Waiting || past.impact == Impact::AtRisk;
    let has_never_failed = old.history.iter().all(is_no_failure);
    match (old.impact.known(), starting_since) {
        (Some(Impact::Recovered), _) if KEPT.has_passed(old.since, now) => RecordStep::Delete,
        (Some(Impact::Recovered), _) => RecordStep::Keep,
        _ if !is_understood && !KEPT.has_passed(old.updated.max(old.since), now) => {
            RecordStep::Keep
        }
        _ if is_still_intermittent(old, now) => RecordStep::Keep,
        (Some(Impact::AtRisk), _) if has_never_failed => RecordStep::Delete,
        (Some(Impact::AtRisk), _) => {
            calm(Impact::Recovered, "its pods can be replaced again".into())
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
        (Some(Impact::Waiting), None) if has_never_failed => RecordStep::Delete,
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
    if problem.has_lost_its_pods {
        match old.impact.known() {
            Some(Impact::Blocked) if given_up(old.clone()) == *old => return RecordStep::Keep,
            Some(Impact::Blocked) => return RecordStep::Refresh(given_up(old.clone())),
            Some(Impact::Degraded | Impact::Intermittent) => {
                return RecordStep::Change(given_up(with_impact(old, Impact::Blocked, now)));
            }
            _ => {}
        }
    }
    let mut new = status(problem, Some(old), seen, now);
    let is_same_generation = new.workload_generation == old.workload_generation;
    // A container runtime misses some OOM kills, and the cause must not flap because of that.
    let is_unexplained = problem
        .log_source
        .as_ref()
        .is_some_and(|source| source.unexplained_kill);
    if is_unexplained
        && old.cause == Cause::OOMKilled
        && old.impact == new.impact
        && is_same_generation
    {
        new.cause = old.cause.clone();
        (new.message, new.fix) = (old.message.clone(), old.fix.clone());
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

/// The status of a Job that has failed permanently.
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

/// Updates the details of the same incident.
fn refresh(
    old: &DiagnosisStatus,
    new: DiagnosisStatus,
    is_final: bool,
    now: Timestamp,
) -> RecordStep {
    // Once a deploy has been ended, `ends_at` must not move.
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
        // The pod that shows a failure may be gone a minute later.
        || (new.failures.last() != old.failures.last() && FRESH.has_passed(old.updated, now))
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
    old: Option<&DiagnosisStatus>,
    seen: &Observation,
    now: Timestamp,
) -> DiagnosisStatus {
    let failures = repeats::merged(old.map_or(&[], |old| &old.failures), problem, now);
    DiagnosisStatus {
        impact: StoredName::Known(problem.impact),
        cause: StoredName::Known(problem.cause),
        message: repeats::message(problem, &failures),
        failures,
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
        history: old.map(|old| old.history.clone()).unwrap_or_default(),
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
