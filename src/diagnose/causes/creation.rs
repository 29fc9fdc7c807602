//! Pods that do not exist: `QuotaExceeded`, `CreateRejected`, and a Job that has given up.

use super::pod::of_pod;
use crate::diagnose::fault::{Fault, Nature};
use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::revision::Revision;
use crate::fit::checks::{limit_range, quota};
use crate::model::cause::Cause;
use crate::model::meta::Condition;
use crate::model::text::one_line;
use crate::model::workload::Kind;

/// Why some of the wanted pods are not there, and how many.
pub fn of_absent_pods(
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> Option<(Fault, i64)> {
    let (workload, creator) = (group.workload.as_deref()?, revision.creator?);
    let active = || revision.pods.iter().filter(|pod| pod.is_active());
    let absent = revision.desired - active().count() as i64;
    // What a terminating pod holds, of a quota or of an ordinal, is about to be free.
    if absent <= 0
        || revision.failure.is_some()
        || group.pods.iter().any(|pod| pod.is_about_to_go(context.now))
    {
        return None;
    }
    if workload.starts_in_order {
        if active().any(|pod| !pod.ready) {
            return None;
        }
        if let Some(fault) = held_up_by_old_pod(group, revision, context) {
            return Some((fault, absent));
        }
    }

    let newest = group
        .pods
        .iter()
        .map(|pod| pod.created.time())
        .max()
        .unwrap_or_default();
    let events = (context.events)(&creator.meta.uid);
    let event = events
        .iter()
        .filter(|event| event.reason == "FailedCreate")
        .max_by_key(|event| event.last);
    let refusal = match creator.kind {
        Kind::ReplicaSet | Kind::ReplicationController => {
            let condition = creator
                .status
                .conditions
                .if_true("ReplicaFailure")
                .filter(|c| c.reason == "FailedCreate")?;
            event.map_or(&condition.message, |event| &event.message)
        }
        _ => &event.filter(|event| event.last >= newest)?.message,
    };
    let passing = [
        "status unknown for quota",
        "already exists",
        "the object has been modified",
        "serviceaccount \"default\" not found",
    ];
    if passing.iter().any(|words| refusal.contains(words)) {
        return None;
    }

    // What comes before this names a pod that never was, and differs with every try.
    let reason = [" is forbidden: ", " is invalid: ", "Error creating: "]
        .iter()
        .find_map(|mark| refusal.split_once(mark));
    let reason = one_line(reason.map_or(refusal, |(_, reason)| reason), 600);
    let is_quota = reason.starts_with("exceeded quota") || reason.starts_with("failed quota");
    let (cause, check, fix) = if is_quota {
        (
            Cause::QuotaExceeded,
            &quota::CHECK,
            "raise the quota, ask for less, or free some of it",
        )
    } else {
        (
            Cause::CreateRejected,
            &limit_range::CHECK,
            "change the pod template to meet that rule, or change the rule",
        )
    };
    let verdict = (context.judge)(workload);
    let proof = verdict.fatal().find(|found| found.check == check);
    let fault = Fault::new(
        cause,
        format!("its pods cannot be created: {reason}"),
        proof.map_or(fix, |found| &found.finding.fix),
    );
    let is_about_limits = ["usage per", "limit", "ratio"]
        .iter()
        .any(|words| reason.contains(words));
    Some((
        Fault {
            conclusive: proof.is_some() && (is_quota || is_about_limits),
            ..fault
        },
        absent,
    ))
}

/// A StatefulSet that starts in order never replaces a pod of the old revision that is not ready.
fn held_up_by_old_pod(
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> Option<Fault> {
    revision
        .old_pods
        .iter()
        .filter(|pod| !pod.ready)
        .find_map(|pod| {
            let fault =
                of_pod(pod, group, context).filter(|fault| fault.nature == Nature::Broken)?;
            let message = format!(
                "the update waits for pod {} of the old revision, which is broken: {}",
                pod.name, fault.message
            );
            let fix = format!(
                "kubectl delete pod {} -n {}, so that it is made from the new template",
                pod.name, pod.namespace
            );
            Some(Fault {
                message,
                fix,
                conclusive: false,
                ..fault
            })
        })
}

/// All that can be said of a failed Job whose pods are gone.
pub fn of_failed_job(failure: &Condition) -> Fault {
    let message = one_line(&failure.message, 600);
    match serde_json::from_value(failure.reason.as_str().into()) {
        Ok(cause) => Fault::new(cause, message, "correct it, and create the Job again"),
        Err(_) if failure.reason == "DeadlineExceeded" => {
            Fault::new(Cause::Disrupted, message, "raise activeDeadlineSeconds")
        }
        Err(_) => Fault::new(
            Cause::CrashLoop,
            message,
            "run it again with restartPolicy: Never, which keeps the failed pods' logs",
        ),
    }
}
