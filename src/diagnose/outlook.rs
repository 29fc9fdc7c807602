//! What may yet cure a pod's fault from outside that pod: the rest of its workload, and of its namespace.

use jiff::Timestamp;

use super::fault::Fault;
use super::group::{Context, PodGroup};
use super::revision::Revision;
use super::siblings::Sibling;
use super::trouble::{Assessment, Prospect};
use crate::model::cause::{Cause, Impact};
use crate::model::workload::Kind;

/// The fault's prospect, and the last change that could have cured it. `is_moving`: other pods of the
/// revision are on their way up.
pub(super) fn of(
    fault: &Fault,
    group: &PodGroup,
    revision: &Revision<'_>,
    is_moving: bool,
    context: &Context<'_>,
) -> (Prospect, Option<Timestamp>) {
    let awaiting = |what: String| (Prospect::Awaiting(what), None);
    if revision.failure.is_some() || revision.pod_has_failed {
        return (Prospect::NeedsChange, None);
    }
    let may_be_helped = fault.prospect == Prospect::Quiet
        || (fault.waits_its_turn && fault.prospect == Prospect::NeedsOtherChange);
    if !may_be_helped {
        return (fault.prospect.clone(), None);
    }
    if group.kind() == Kind::Job
        && matches!(
            fault.cause,
            Cause::CrashLoop | Cause::OOMKilled | Cause::Disrupted
        )
    {
        return awaiting("the Job's retries, up to its backoffLimit".into());
    }
    let is_job_taking_turns =
        group.kind() == Kind::Job && revision.pods.iter().any(|pod| pod.ready);
    let is_leaving = group.pods.iter().any(|pod| pod.is_about_to_go(context.now));
    if fault.waits_its_turn && (is_moving || is_leaving || is_job_taking_turns) {
        return awaiting("its other pods, which are starting or ending".into());
    }

    let (all, began) = (
        (context.siblings)(),
        revision.began().unwrap_or(context.now),
    );
    let siblings = || {
        all.iter()
            .filter(|sibling| sibling.reference.uid != group.reference.uid)
    };
    let of_deploy = || siblings().filter(|sibling| sibling.is_of_deploy(began));
    if let Some(sibling) = of_deploy().find(|sibling| sibling.is_at_work) {
        let doing = if sibling.runs_to_completion {
            "running"
        } else {
            "starting"
        };
        return awaiting(format!("{}, which is still {doing}", sibling.reference));
    }
    if let Some(sibling) = siblings().find(|sibling| fault.waits_its_turn && sibling.gives_room()) {
        return awaiting(format!("the end of the pods of {}", sibling.reference));
    }
    let own_progress = revision.pods.iter().filter_map(|pod| pod.well_since());
    let changes = of_deploy().filter_map(|sibling| sibling.done_at);
    (fault.prospect.clone(), changes.chain(own_progress).max())
}

/// A group as its neighbours see it. `assessment` is made without a look at them.
pub fn as_sibling(group: &PodGroup, assessment: &Assessment, now: Timestamp) -> Sibling {
    let revision = Revision::of(group);
    let is_failing = assessment.trouble.as_ref().is_some_and(|trouble| {
        trouble.impact <= Impact::Degraded && !matches!(trouble.prospect, Prospect::Starting(_))
    });
    let is_scheduled = group
        .owner
        .as_ref()
        .is_some_and(|owner| owner.kind == "CronJob");
    let workload = group.workload.as_ref();
    let completion = workload.and_then(|job| {
        job.status
            .conditions
            .if_true("Complete")?
            .last_transition_time
    });
    let ready = revision
        .pods
        .iter()
        .filter_map(|pod| pod.well_since())
        .max();
    Sibling {
        reference: group.reference.clone(),
        deployed: (!is_scheduled).then(|| revision.began().unwrap_or(now)),
        is_at_work: !assessment.done && !revision.is_idle && !is_failing,
        runs_to_completion: group.pods.iter().any(|pod| pod.runs_to_completion),
        has_leaving_pods: group.pods.iter().any(|pod| pod.is_about_to_go(now)),
        done_at: completion.or(ready).filter(|_| assessment.done),
    }
}
