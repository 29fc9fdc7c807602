//! The conditions that end a deploy, as strategic merge patches of a workload's status.
//!
//! A Deployment's own `Progressing` is kept in a condition beside it while Plimsoll's stands. Its times,
//! from which the real deadline is counted, are never written.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::diagnose::problem::Problem;
use crate::model::duration::Duration;
use crate::model::k8s::meta::{Condition, Conditions};
use crate::model::names::{CONDITION_PREFIX, SAVED_PROGRESS};
use crate::model::workload::status::{DEADLINE_EXCEEDED, ROLLED_OUT};
use crate::model::workload::{Kind, Workload};
use crate::policy::Signal;

/// The time that follows these words is read back by `lapse_time`, since only a Deployment's conditions
/// have a field that could hold it.
const LAPSES_AT: &str = ". This signal lapses at ";
const IF_IT_STAYS: &str = "; if it stays longer, run: plimsoll cleanup --only stalls";
/// What a command says of a workload for which `is_left_behind` holds.
pub const LEFT_BEHIND: &str = "a signal of Plimsoll's has lapsed and no watcher has taken it off, so it may fail the next deploy; run: plimsoll cleanup --only stalls";
/// How much of a log a message holds.
const LOG_BYTES: usize = 2000;
/// A watcher that works has taken a signal off by this long after it lapsed.
const REMOVAL: Duration = Duration::seconds(5);

/// The signals that are to stand on a workload.
pub struct Signals<'a> {
    pub kinds: &'a [Signal],
    pub problem: &'a Problem,
    pub since: Timestamp,
    pub lapses: Timestamp,
}

fn message(problem: &Problem) -> String {
    let mut room = LOG_BYTES;
    let fitting = problem.log.iter().rev().take_while(|line| {
        room = room.saturating_sub(line.len() + 3);
        room > 0
    });
    let lines = &problem.log[problem.log.len() - fitting.count()..];
    let log = if lines.is_empty() {
        String::new()
    } else {
        format!(". Log: {}", lines.join(" | "))
    };
    format!("{CONDITION_PREFIX}{}{log}", problem.advice())
}

/// When the signal with this message lapses. One that does not say has lapsed.
fn lapse_time(message: &str) -> Timestamp {
    let time = message
        .strip_suffix(IF_IT_STAYS)
        .and_then(|it| it.rsplit_once(LAPSES_AT));
    time.and_then(|(_, time)| time.parse().ok())
        .unwrap_or_default()
}

/// Whether a signal stands that a watcher should have taken off.
pub fn is_left_behind(conditions: &Conditions, now: Timestamp) -> bool {
    let mut signals = ["Stalled", "Progressing"]
        .into_iter()
        .filter_map(|it| conditions.ours(it));
    signals.any(|signal| REMOVAL.has_passed(lapse_time(&signal.message), now))
}

fn raised(name: &str, problem: &Problem, message: &str, at: Timestamp) -> Value {
    json!({
        "type": name,
        "status": "True",
        "reason": problem.cause,
        "message": message,
        "lastTransitionTime": format!("{at:.0}"),
    })
}

fn copy(
    name: &str,
    Condition {
        status,
        reason,
        message,
        ..
    }: &Condition,
) -> Value {
    json!({"type": name, "status": status, "reason": reason, "message": message})
}

fn deletion(name: &str) -> Value {
    json!({"type": name, "$patch": "delete"})
}

/// Naming the version means that a condition never lands on a generation that it was not meant for.
fn patch(workload: &Workload, changes: Vec<Value>) -> Option<Value> {
    (!changes.is_empty()).then(|| {
        json!({
            "metadata": {"resourceVersion": workload.meta.resource_version},
            "status": {"conditions": changes},
        })
    })
}

pub fn failing_job(job: &Workload, problem: &Problem, at: Timestamp) -> Option<Value> {
    patch(
        job,
        vec![raised("FailureTarget", problem, &message(problem), at)],
    )
}

/// Makes just these signals stand. `None` if they do. A message is written anew only for a new lapse time.
pub fn setting(workload: &Workload, signals: &Signals<'_>) -> Option<Value> {
    let Signals {
        kinds,
        problem,
        since,
        lapses,
    } = *signals;
    let (conditions, mut changes) = (&workload.status.conditions, Vec::new());
    // Rounded up, so that the webhook never drops what the watcher would put back.
    let lapses = Timestamp::constant(lapses.as_second() + 1, 0);
    let is_outdated = |signal: &Condition| lapse_time(&signal.message) != lapses;
    let message = || format!("{}{LAPSES_AT}{lapses}{IF_IT_STAYS}", message(problem));
    let stalled = conditions.ours("Stalled");
    if !kinds.contains(&Signal::Stalled) {
        changes.extend(stalled.map(|_| deletion("Stalled")));
    } else if conditions.get("Stalled").is_none() || stalled.is_some_and(is_outdated) {
        // Another tool's condition of the same name is left as it is.
        changes.push(raised("Stalled", problem, &message(), since));
    }
    let deadline = || json!({"type": "Progressing", "status": "False", "reason": DEADLINE_EXCEEDED, "message": message()});
    if !kinds.contains(&Signal::ProgressDeadlineExceeded) {
        changes.extend(restoring(conditions));
    } else if let Some(own) = replaceable_progress(workload) {
        if conditions
            .get(SAVED_PROGRESS)
            .is_none_or(|saved| saved.reason != ROLLED_OUT)
        {
            let mut saved = copy(SAVED_PROGRESS, own);
            saved["lastTransitionTime"] = format!("{since:.0}").into();
            changes.push(saved);
        }
        changes.push(deadline());
    } else if conditions.ours("Progressing").is_some_and(is_outdated) {
        changes.push(deadline());
    }
    patch(workload, changes)
}

/// Not a real deadline, and not that of a complete Deployment, whose controller would write it back at once.
fn replaceable_progress(workload: &Workload) -> Option<&Condition> {
    let is_complete = workload.has_only_updated_available_pods();
    let progress = workload.status.conditions.get("Progressing");
    progress.filter(|own| {
        workload.kind == Kind::Deployment && own.reason != DEADLINE_EXCEEDED && !is_complete
    })
}

fn restoring(conditions: &Conditions) -> Vec<Value> {
    let saved = conditions.get(SAVED_PROGRESS);
    let restored = match (conditions.ours("Progressing"), saved) {
        (Some(_), Some(saved)) => Some(copy("Progressing", saved)),
        // With no copy left, the controller writes its own anew.
        (Some(_), None) => Some(deletion("Progressing")),
        // Only because of ours has the controller taken a pod's return for a rollout, and begun a deadline.
        (None, Some(saved)) if saved.reason == ROLLED_OUT => {
            let has_begun = conditions
                .get("Progressing")
                .is_some_and(|own| own.reason == "ReplicaSetUpdated");
            has_begun.then(|| copy("Progressing", saved))
        }
        (None, _) => None,
    };
    restored
        .into_iter()
        .chain(saved.map(|_| deletion(SAVED_PROGRESS)))
        .collect()
}

/// Takes every signal back. `None` if there is none.
pub fn removal(workload: &Workload) -> Option<Value> {
    let conditions = &workload.status.conditions;
    let stalled = conditions.ours("Stalled").map(|_| deletion("Stalled"));
    patch(
        workload,
        stalled.into_iter().chain(restoring(conditions)).collect(),
    )
}

fn own_message(condition: &Value) -> Option<&str> {
    let message = condition["message"].as_str();
    message.filter(|text| text.starts_with(CONDITION_PREFIX))
}

/// Whether the conditions of a write hold a signal whose time is over.
pub fn have_lapsed(all: &[Value], now: Timestamp) -> bool {
    let mut messages = all.iter().filter_map(own_message);
    messages.any(|message| lapse_time(message) <= now)
}

/// What `removal` does, done to the conditions of a write.
pub fn unmarked(mut all: Vec<Value>) -> Vec<Value> {
    let is_ours = |condition: &Value| own_message(condition).is_some();
    let saved = all
        .extract_if(.., |condition| condition["type"] == SAVED_PROGRESS)
        .last();
    let progress = all
        .iter_mut()
        .find(|condition| condition["type"] == "Progressing" && is_ours(condition));
    if let Some((progress, saved)) = progress.zip(saved) {
        for field in ["status", "reason", "message"] {
            progress[field] = saved[field].clone();
        }
    }
    all.retain(|condition| !is_ours(condition));
    all
}

/// For a dry run. If the webhook is being called, the result has no `Stalled`.
pub fn probe(workload: &Workload) -> Value {
    let stalled = json!({"type": "Stalled", "status": "True", "message": format!("{CONDITION_PREFIX}a dry run")});
    json!({"status": {"observedGeneration": workload.meta.generation + 1000, "conditions": [stalled]}})
}
