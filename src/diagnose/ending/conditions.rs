//! The signals that end a deploy, as strategic merge patches of the status of a workload or a claim.
//!
//! While Plimsoll replaces a Deployment's `Progressing` condition, it saves the original in another condition. It
//! never writes the timestamps of `Progressing`, from which the real deadline is counted.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::diagnose::problem::Problem;
use crate::model::duration::Duration;
use crate::model::k8s::meta::{Condition, Conditions};
use crate::model::names::{CONDITION_PREFIX, SAVED_PROGRESS};
use crate::model::workload::status::{DEADLINE_EXCEEDED, ROLLED_OUT};
use crate::model::workload::{Kind, Workload};
use crate::policy::Signal;

/// `expiry` reads the time between these two texts, because only a Deployment's conditions have a field that could
/// hold it. Do not reword either: the signals that other versions have set must still be read.
const EXPIRES_AT: &str = ". This signal lapses at ";
const IF_IT_STAYS: &str = "; if it stays longer, run: plimsoll cleanup --only stalls";
pub const LEFT_BEHIND: &str = "a signal that Plimsoll set has expired and no watcher has removed it, so it may fail the next deploy; run: plimsoll cleanup --only stalls";
/// The most bytes of log that a signal's message holds.
const LOG_BYTES: usize = 2000;
/// A working watcher removes a signal within this time of its expiry.
const REMOVAL: Duration = Duration::seconds(5);

/// The signals that a workload should have.
pub struct Signals<'a> {
    pub kinds: &'a [Signal],
    pub problem: &'a Problem,
    pub since: Timestamp,
    pub expires: Timestamp,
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

/// When the signal with this message expires. A signal that does not say has expired.
fn expiry(message: &str) -> Timestamp {
    let time = message
        .strip_suffix(IF_IT_STAYS)
        .and_then(|it| it.rsplit_once(EXPIRES_AT));
    time.and_then(|(_, time)| time.parse().ok())
        .unwrap_or_default()
}

/// Whether a signal is still set although a watcher should have removed it.
pub fn is_left_behind(conditions: &Conditions, now: Timestamp) -> bool {
    let mut signals = ["Stalled", "Progressing"]
        .into_iter()
        .filter_map(|it| conditions.set_by_plimsoll(it));
    signals.any(|signal| REMOVAL.has_passed(expiry(&signal.message), now))
}

fn true_condition(name: &str, problem: &Problem, message: &str, at: Timestamp) -> Value {
    json!({
        "type": name,
        "status": "True",
        "reason": problem.cause,
        "message": message,
        "lastTransitionTime": format!("{at:.0}"),
    })
}

fn copy(name: &str, of: &Condition) -> Value {
    json!({"type": name, "status": of.status, "reason": of.reason, "message": of.message})
}

fn deletion(name: &str) -> Value {
    json!({"type": name, "$patch": "delete"})
}

/// The `resourceVersion` makes sure that a condition never lands on a later generation, or on a bound claim.
fn patch(version: &str, changes: Vec<Value>) -> Option<Value> {
    (!changes.is_empty()).then(|| {
        json!({
            "metadata": {"resourceVersion": version},
            "status": {"conditions": changes},
        })
    })
}

pub fn failing_job(job: &Workload, problem: &Problem, at: Timestamp) -> Option<Value> {
    patch(
        &job.meta.resource_version,
        vec![true_condition(
            "FailureTarget",
            problem,
            &message(problem),
            at,
        )],
    )
}

/// The patch that sets exactly these signals, or `None` if they are set. A message is rewritten only when the
/// expiry time changes.
pub fn setting(workload: &Workload, signals: &Signals<'_>) -> Option<Value> {
    let Signals {
        kinds,
        problem,
        since,
        expires,
    } = *signals;
    let (conditions, mut changes) = (&workload.status.conditions, Vec::new());
    // Round up, so that the webhook never removes a signal that the watcher would set again.
    let expires = Timestamp::constant(expires.as_second() + 1, 0);
    let is_outdated = |signal: &Condition| expiry(&signal.message) != expires;
    let message = || format!("{}{EXPIRES_AT}{expires}{IF_IT_STAYS}", message(problem));
    let stalled = conditions.set_by_plimsoll("Stalled");
    if !kinds.contains(&Signal::Stalled) {
        changes.extend(stalled.map(|_| deletion("Stalled")));
    } else if conditions.get("Stalled").is_none() || stalled.is_some_and(is_outdated) {
        // Another tool's condition of the same name is left as it is.
        changes.push(true_condition("Stalled", problem, &message(), since));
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
    } else if conditions
        .set_by_plimsoll("Progressing")
        .is_some_and(is_outdated)
    {
        changes.push(deadline());
    }
    patch(&workload.meta.resource_version, changes)
}

/// The patch that gives a claim its workload's `Stalled`, or `None` if it has that, or another tool's.
pub fn repeating(stalled: &Condition, version: &str, conditions: &Conditions) -> Option<Value> {
    let is_outdated = conditions
        .set_by_plimsoll("Stalled")
        .is_some_and(|own| own.message != stalled.message);
    let is_due = is_outdated || conditions.get("Stalled").is_none();
    patch(
        version,
        Vec::from_iter(is_due.then(|| copy("Stalled", stalled))),
    )
}

/// The `Progressing` condition, if it may be replaced. A really exceeded deadline is left alone, and so is a
/// complete Deployment, whose controller would write the condition back at once.
fn replaceable_progress(workload: &Workload) -> Option<&Condition> {
    let is_complete = workload.has_only_updated_available_pods();
    let progress = workload.status.conditions.get("Progressing");
    progress.filter(|own| {
        workload.kind == Kind::Deployment && own.reason != DEADLINE_EXCEEDED && !is_complete
    })
}

fn restoring(conditions: &Conditions) -> Vec<Value> {
    let saved = conditions.get(SAVED_PROGRESS);
    let restored = match (conditions.set_by_plimsoll("Progressing"), saved) {
        (Some(_), Some(saved)) => Some(copy("Progressing", saved)),
        // The saved copy is gone, so let the controller write the condition again.
        (Some(_), None) => Some(deletion("Progressing")),
        // Our signal made the controller take a returning pod for a rollout and start a deadline, so undo that.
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

/// The patch that removes every signal, or `None` if none is set.
pub fn removal(version: &str, conditions: &Conditions) -> Option<Value> {
    let stalled = conditions
        .set_by_plimsoll("Stalled")
        .map(|_| deletion("Stalled"));
    patch(
        version,
        stalled.into_iter().chain(restoring(conditions)).collect(),
    )
}

fn signal_message(condition: &Value) -> Option<&str> {
    let message = condition["message"].as_str();
    message.filter(|text| text.starts_with(CONDITION_PREFIX))
}

/// Whether the conditions in a status write include an expired signal.
pub fn have_expired(all: &[Value], now: Timestamp) -> bool {
    let mut messages = all.iter().filter_map(signal_message);
    messages.any(|message| expiry(message) <= now)
}

/// Like `removal`, but for the conditions in a status write that the webhook sees.
pub fn without_signals(mut all: Vec<Value>) -> Vec<Value> {
    let is_ours = |condition: &Value| signal_message(condition).is_some();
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

/// A patch for a dry run. If the API server calls the webhook, the result has no `Stalled` condition.
pub fn probe(workload: &Workload) -> Value {
    let stalled = json!({"type": "Stalled", "status": "True", "message": format!("{CONDITION_PREFIX}a dry run")});
    json!({"status": {"observedGeneration": workload.meta.generation + 1000, "conditions": [stalled]}})
}
