//! The status of a `Diagnosis`, and when what is seen is worth writing into it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::trouble::{INTERMITTENT_FOR, Trouble};
use crate::model::Str;
use crate::model::cause::{Cause, Impact};
use crate::model::duration::Duration;
use crate::model::meta::{Meta, Reference};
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

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Option<Status>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub workload: Reference,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub impact: Impact,
    pub cause: Cause,
    pub message: String,
    #[serde(default)]
    pub fix: String,
    #[serde(default)]
    pub affected_pods: i64,
    pub since: Timestamp,
    #[serde(default)]
    pub updated: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<Timestamp>,
    #[serde(default)]
    pub workload_generation: i64,
    /// Newest first.
    #[serde(default)]
    pub history: Vec<Incident>,
    /// Kept here so that a restart does not stall a generation twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stalls: Vec<Stall>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Incident {
    pub impact: Impact,
    pub cause: Cause,
    pub message: String,
    pub since: Timestamp,
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Stall {
    pub uid: Str,
    pub generation: i64,
    pub at: Timestamp,
}

/// All the groups of one top-level workload together.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub trouble: Option<Trouble>,
    /// Since when something that shows no fault has nevertheless not been up.
    pub starting_since: Option<Timestamp>,
    pub stalls: Vec<Stall>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Keep,
    /// The impact or the cause is new, which also calls for an Event.
    Change(Status),
    Refresh(Status),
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
    pub fn include(&mut self, trouble: Option<&Trouble>, starting_since: Option<Timestamp>) {
        self.starting_since = self.starting_since.into_iter().chain(starting_since).min();
        let Some(new) = trouble else { return };
        let affected_pods =
            new.affected_pods + self.trouble.as_ref().map_or(0, |old| old.affected_pods);
        let rank = |trouble: &Trouble| {
            (
                trouble.impact,
                trouble.is_vague,
                std::cmp::Reverse(trouble.last_failure),
                trouble.cause,
            )
        };
        let worst = self
            .trouble
            .take()
            .filter(|old| rank(old) <= rank(new))
            .unwrap_or_else(|| new.clone());
        self.trouble = Some(Trouble {
            affected_pods,
            ..worst
        });
    }
}

pub fn next(stored: Option<&Status>, seen: &Observation, now: Timestamp) -> Step {
    let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let Some(old) = stored else {
        return seen.trouble.as_ref().map_or(Step::Keep, |trouble| {
            Step::Change(status(trouble, Vec::new(), seen, now))
        });
    };
    // Failures from the time when it was down are that incident, not a new one.
    let is_aftermath = |trouble: &&Trouble| {
        trouble.impact == Impact::Intermittent
            && match old.impact {
                Impact::Blocked | Impact::Degraded => trouble.cause == old.cause,
                Impact::Recovered | Impact::Waiting => trouble.last_failure <= Some(old.since),
                Impact::Intermittent => false,
            }
    };
    let changed = |new: Status| {
        Step::Change(Status {
            history: with_incident(old, now),
            ..new
        })
    };
    let Some(trouble) = seen
        .trouble
        .as_ref()
        .filter(|trouble| !is_aftermath(trouble))
    else {
        let calm = |impact: Impact, message: String| {
            changed(Status {
                impact,
                message: one_line(&message, 1000),
                fix: String::new(),
                affected_pods: 0,
                since: now,
                updated: now,
                ..old.clone()
            })
        };
        return match (old.impact, seen.starting_since) {
            (Impact::Recovered, _) if KEPT.has_passed(old.since, now) => Step::Delete,
            (Impact::Recovered, _) => Step::Keep,
            (Impact::Intermittent, _)
                if !INTERMITTENT_FOR.has_passed(old.last_failure.unwrap_or(old.since), now) =>
            {
                Step::Keep
            }
            (Impact::Blocked | Impact::Degraded, Some(since)) if HOLD.has_passed(since, now) => {
                calm(
                    Impact::Waiting,
                    "the cause is gone, and pods are starting".into(),
                )
            }
            (_, Some(_)) => Step::Keep,
            (_, None) => calm(
                Impact::Recovered,
                format!("working again, after {}", Duration::between(old.since, now)),
            ),
        };
    };

    let new = status(trouble, old.history.clone(), seen, now);
    let is_new_revision =
        new.workload_generation != old.workload_generation && new.message != old.message;
    if trouble.is_vague
        && matches!(
            old.impact,
            Impact::Blocked | Impact::Degraded | Impact::Intermittent
        )
    {
        return if old.impact == Impact::Blocked {
            Step::Keep
        } else {
            changed(Status {
                impact: Impact::Blocked,
                since: now,
                updated: now,
                ..old.clone()
            })
        };
    }
    // A runtime misses some OOM kills, and a diagnosis must not flap with that.
    let is_unexplained = trouble
        .log_source
        .as_ref()
        .is_some_and(|log_source| log_source.unexplained_kill);
    if is_unexplained
        && (old.impact, old.cause, old.workload_generation)
            == (new.impact, Cause::OOMKilled, new.workload_generation)
    {
        return Step::Keep;
    }
    if (new.impact, new.cause) != (old.impact, old.cause) || is_new_revision {
        return changed(new);
    }
    let new = Status {
        since: old.since,
        ..new
    };
    let is_urgent = new.stalls.iter().any(|stall| !old.stalls.contains(stall))
        || (new.message != old.message && (trouble.is_final || !FRESH.has_passed(old.since, now)))
        || (new.affected_pods > old.affected_pods
            && !FRESH.has_passed(old.since, now)
            && now > old.updated);
    let differs = Status {
        updated: old.updated,
        workload_generation: old.workload_generation,
        ..new.clone()
    } != *old;
    if is_urgent || (differs && PACE.has_passed(old.updated, now)) {
        Step::Refresh(new)
    } else {
        Step::Keep
    }
}

fn status(trouble: &Trouble, history: Vec<Incident>, seen: &Observation, now: Timestamp) -> Status {
    Status {
        impact: trouble.impact,
        cause: trouble.cause,
        message: trouble.message.clone(),
        fix: trouble.fix.clone(),
        affected_pods: trouble.affected_pods,
        since: now,
        updated: now,
        last_failure: trouble.last_failure,
        workload_generation: trouble.generation,
        history,
        stalls: seen.stalls.clone(),
    }
}

fn with_incident(old: &Status, until: Timestamp) -> Vec<Incident> {
    let ended = Incident {
        impact: old.impact,
        cause: old.cause,
        message: old.message.clone(),
        since: old.since,
        until,
    };
    let ended = Some(ended).filter(|_| old.impact != Impact::Recovered);
    ended
        .into_iter()
        .chain(old.history.iter().cloned())
        .take(MOST_INCIDENTS)
        .collect()
}
