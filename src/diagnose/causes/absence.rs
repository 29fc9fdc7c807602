//! Why pods that are wanted do not exist.

use super::creation;
use super::pod::of_pod;
use crate::diagnose::blame::Blame;
use crate::diagnose::current::Revision;
use crate::diagnose::fault::{Fault, Nature};
use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::trouble::Prospect;
use crate::model::cause::Cause;
use crate::model::meta::Condition;
use crate::model::text::one_line;
use crate::model::workload::Workload;

/// The fault, and how many pods it keeps from being made.
pub fn of_absent_pods(
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> Option<(Fault, i64)> {
    let workload = group.workload.as_deref()?;
    if workload.paused {
        return paused(workload, revision);
    }
    let active = || revision.pods.iter().filter(|pod| pod.is_active());
    let absent = revision.desired - active().count() as i64;
    // What a terminating pod holds, of a quota or of an ordinal, is about to be free.
    let is_making_room = group.pods.iter().any(|pod| pod.is_about_to_go(context.now));
    let waits_in_order = workload.starts_in_order && active().any(|pod| !pod.ready);
    if absent <= 0
        || !revision.is_observed
        || revision.failure.is_some()
        || is_making_room
        || waits_in_order
    {
        return None;
    }
    let held_up = workload
        .starts_in_order
        .then(|| held_up_by_old_pod(group, revision, context));
    let fault = held_up
        .flatten()
        .or_else(|| creation::find(group, revision, context))?;
    Some((fault, absent))
}

fn paused(workload: &Workload, revision: &Revision<'_>) -> Option<(Fault, i64)> {
    let status = &workload.status;
    let outdated = status.replicas - status.updated_replicas;
    let waiting = if status.replicas == 0 && revision.creator.is_none() {
        revision.desired
    } else {
        outdated
    };
    let fault = Fault::new(
        Cause::Paused,
        "it is paused, so its template is not being rolled out",
        format!(
            "kubectl rollout resume deployment/{} -n {}",
            workload.meta.name, workload.meta.namespace
        ),
    );
    let fault = Fault {
        nature: Nature::BeingResolved,
        ..fault.with(Prospect::Meant)
    };
    (revision.is_observed && waiting > 0).then_some((fault, waiting))
}

/// A StatefulSet that starts in order never replaces a pod of the old revision that is not ready.
fn held_up_by_old_pod(
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> Option<Fault> {
    revision.old_pods.iter().filter(|pod| !pod.ready).find_map(|pod| {
        let fault = of_pod(pod, group, revision, context).filter(|fault| fault.nature == Nature::Broken)?;
        let (name, namespace) = (&pod.name, &pod.namespace);
        // A container that has worked may work again, as when its peer is back. Then the update goes on.
        let past = &context.past;
        let may_recover = fault.cause.is_of_a_run()
            && fault.prospect == Prospect::Quiet
            && !past.follows_unproven
            && (pod.has_been_ready() || past.has_last_good);
        Some(Fault {
            message: format!("the update waits for pod {name} of the old revision, which is broken: {}", fault.message),
            fix: format!("kubectl delete pod {name} -n {namespace}, so that it is made from the new template"),
            prospect: match fault.prospect.awaiting() {
                Some(_) => fault.prospect.clone(),
                None if may_recover => Prospect::Quiet,
                None => Prospect::NeedsOtherChange,
            },
            blame: Blame::Unknown,
            ..fault.waiting_its_turn()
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
