//! Why pods that are wanted do not exist.

use super::creation;
use super::pod::of_pod;
use crate::diagnose::current::Revision;
use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::pod_problem::{Nature, PodProblem};
use crate::diagnose::problem::OutlookDetail;
use crate::diagnose::symptom::Symptom;
use crate::model::api::cause::Cause;
use crate::model::k8s::meta::Condition;
use crate::model::text::one_line;
use crate::model::workload::Workload;

/// The problem, and the number of pods that it keeps from being created.
pub fn of_absent_pods(
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> Option<(PodProblem, i64)> {
    let workload = group.workload.as_deref()?;
    if workload.paused {
        return paused(workload, revision);
    }
    let active = || revision.pods.iter().filter(|pod| pod.is_active());
    let absent = revision.desired - active().count() as i64;
    // A terminating pod is about to free its quota or its ordinal.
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
    let problem = held_up
        .flatten()
        .or_else(|| creation::find(group, revision, context))?;
    Some((problem, absent))
}

fn paused(workload: &Workload, revision: &Revision<'_>) -> Option<(PodProblem, i64)> {
    let status = &workload.status;
    let outdated = status.replicas - status.updated_replicas;
    let waiting = if status.replicas == 0 && revision.creator.is_none() {
        revision.desired
    } else {
        outdated
    };
    let problem = PodProblem::new(
        Cause::Paused,
        "it is paused, so its template is not being rolled out",
        format!(
            "kubectl rollout resume deployment/{} -n {}",
            workload.meta.name, workload.meta.namespace
        ),
    );
    let problem = PodProblem {
        nature: Nature::BeingResolved,
        ..problem.with(OutlookDetail::Intended)
    };
    (revision.is_observed && waiting > 0).then_some((problem, waiting))
}

/// A StatefulSet that starts in order never replaces a pod of the old revision that is not ready.
fn held_up_by_old_pod(
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> Option<PodProblem> {
    revision.old_pods.iter().filter(|pod| !pod.ready).find_map(|pod| {
        let problem = of_pod(pod, group, revision, context).filter(|problem| problem.nature == Nature::Broken)?;
        let (name, namespace) = (&pod.name, &pod.namespace);
        // A container that has worked may recover, for example when its peer is back, and then the update goes on.
        let past = &context.past;
        let may_recover = problem.cause.is_after_start()
            && problem.outlook == OutlookDetail::Quiet
            && !past.follows_unproven
            && (pod.has_been_ready() || past.has_last_good);
        Some(PodProblem {
            message: format!("the update waits for pod {name} of the old revision, which is broken: {}", problem.message),
            fix: format!("kubectl delete pod {name} -n {namespace}, so that it is recreated from the new template"),
            outlook: match problem.outlook.awaiting() {
                Some(_) => problem.outlook.clone(),
                None if may_recover => OutlookDetail::Quiet,
                None => OutlookDetail::NeedsOtherChange,
            },
            symptom: Symptom::Unknown,
            ..problem.waiting_its_turn()
        })
    })
}

/// The problem of a failed Job whose pods are gone. The reason is a `Cause` if Plimsoll failed the Job.
pub fn of_failed_job(failure: &Condition) -> PodProblem {
    let message = one_line(&failure.message, 600);
    match serde_json::from_value(failure.reason.as_str().into()) {
        Ok(cause) => {
            // The condition holds `Problem::advice` only as text. Take its fix out, so that it is not cut.
            let advice = failure.message.split(". Log: ").next().unwrap_or_default();
            let (message, fix) = advice
                .split_once(". Fix: ")
                .unwrap_or((advice, "correct it"));
            PodProblem::new(
                cause,
                one_line(message, 600),
                format!("{fix}; then create the Job again"),
            )
        }
        Err(_) if failure.reason == "DeadlineExceeded" => {
            PodProblem::new(Cause::Disrupted, message, "raise activeDeadlineSeconds")
        }
        Err(_) => PodProblem::new(
            Cause::CrashLoop,
            message,
            "run it again with restartPolicy: Never, which keeps the failed pods' logs",
        ),
    }
}
