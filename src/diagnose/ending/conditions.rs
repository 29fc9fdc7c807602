//! The conditions that end a deploy, as strategic merge patches of a workload's status.
//!
//! A Deployment's own `Progressing` is kept in a condition beside it while Plimsoll's stands. Its times,
//! from which the real deadline is counted, are never written.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::diagnose::revision::completion::ROLLED_OUT;
use crate::diagnose::trouble::Trouble;
use crate::model::meta::{Condition, Conditions};
use crate::model::names::{CONDITION_PREFIX, SAVED_PROGRESS};
use crate::model::workload::{Kind, Workload};
use crate::policy::Signal;

const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";

fn message(trouble: &Trouble) -> String {
    format!("{CONDITION_PREFIX}{}", trouble.advice())
}

fn raised(name: &str, trouble: &Trouble, at: Timestamp) -> Value {
    json!({
        "type": name,
        "status": "True",
        "reason": trouble.cause,
        "message": message(trouble),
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

pub fn failing_job(job: &Workload, trouble: &Trouble, at: Timestamp) -> Option<Value> {
    patch(job, vec![raised("FailureTarget", trouble, at)])
}

/// Makes just these signals stand. `None` if they do.
pub fn setting(
    workload: &Workload,
    signals: &[Signal],
    trouble: &Trouble,
    at: Timestamp,
) -> Option<Value> {
    let (conditions, mut changes) = (&workload.status.conditions, Vec::new());
    if !signals.contains(&Signal::Stalled) {
        changes.extend(conditions.ours("Stalled").map(|_| deletion("Stalled")));
    } else if conditions.get("Stalled").is_none() {
        // Another tool's condition of the same name is left as it is.
        changes.push(raised("Stalled", trouble, at));
    }
    if !signals.contains(&Signal::ProgressDeadlineExceeded) {
        changes.extend(restoring(conditions));
    } else if let Some(own) = replaceable_progress(workload) {
        if conditions
            .get(SAVED_PROGRESS)
            .is_none_or(|saved| saved.reason != ROLLED_OUT)
        {
            let mut saved = copy(SAVED_PROGRESS, own);
            saved["lastTransitionTime"] = format!("{at:.0}").into();
            changes.push(saved);
        }
        let message = conditions
            .ours("Stalled")
            .map_or_else(|| message(trouble), |stalled| stalled.message.clone());
        changes.push(json!({"type": "Progressing", "status": "False", "reason": DEADLINE_EXCEEDED, "message": message}));
    }
    patch(workload, changes)
}

/// Not a real deadline, and not that of a complete Deployment, whose controller would write it back at once.
fn replaceable_progress(workload: &Workload) -> Option<&Condition> {
    let status = &workload.status;
    let is_complete = [
        status.replicas,
        status.updated_replicas,
        status.available_replicas,
    ] == [workload.replicas(); 3];
    let progress = status.conditions.get("Progressing");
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

/// The same, done to the conditions of a write that reports a new generation.
pub fn unmarked(mut all: Vec<Value>) -> Vec<Value> {
    let is_ours = |condition: &Value| {
        condition["message"]
            .as_str()
            .is_some_and(|text| text.starts_with(CONDITION_PREFIX))
    };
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
