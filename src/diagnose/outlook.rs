//! Looks outside a failing pod for something that may fix it: its workload's other pods, and the other workloads of
//! its namespace.

use jiff::Timestamp;

use super::current::Revision;
use super::group::{Context, PodGroup};
use super::pod_problem::PodProblem;
use super::problem::{Assessment, Evidence, OutlookDetail, Problem};
use super::revision::changes::Aspect;
use super::revision::named::IMAGE;
use super::siblings::Sibling;
use super::symptom::{ProbeAnswer, Symptom};
use crate::cache::kinds::services::Services;
use crate::cache::kinds::workloads::pods::Pods;
use crate::model::api::cause::{Cause, Impact, Outlook};
use crate::model::duration::Duration;
use crate::model::k8s::pod::Pod;
use crate::model::workload::Kind;

/// A controller acts on a pod that has become available within this many seconds.
const REACTION_TIME: i64 = 10;
/// A pod that has not become ready in this time is no longer just starting.
const STARTING: Duration = Duration::seconds(600);

/// Returns the outlook, and the time of the last change that could have fixed the problem. `is_moving` means that
/// other pods of the revision are starting.
pub(super) fn of(
    pod_problem: &PodProblem,
    group: &PodGroup,
    revision: &Revision<'_>,
    is_moving: bool,
    context: &Context<'_>,
) -> (OutlookDetail, Option<Timestamp>) {
    let awaiting = |what: String| (OutlookDetail::Awaiting(what), None);
    if revision.failure.is_some() || revision.pod_has_failed {
        return (OutlookDetail::NeedsChange, None);
    }
    let may_be_helped = pod_problem.outlook == OutlookDetail::Quiet
        || (pod_problem.waits_its_turn && pod_problem.outlook == OutlookDetail::NeedsOtherChange);
    if !may_be_helped {
        return (pod_problem.outlook.clone(), None);
    }
    if group.kind() == Kind::Job
        && matches!(
            pod_problem.cause,
            Cause::CrashLoop | Cause::OOMKilled | Cause::Disrupted
        )
    {
        return awaiting("the Job's retries, up to its backoffLimit".into());
    }
    let is_job_taking_turns =
        group.kind() == Kind::Job && revision.pods.iter().any(|pod| pod.ready);
    let is_leaving = group.pods.iter().any(|pod| pod.is_about_to_go(context.now));
    if pod_problem.waits_its_turn && (is_moving || is_leaving || is_job_taking_turns) {
        return awaiting("its other pods, which are starting or ending".into());
    }
    if pod_problem.waits_its_turn && is_within_min_ready(group, revision, context.now) {
        return awaiting("its new pods, which are within minReadySeconds".into());
    }
    if pod_problem.cause.is_after_start() {
        let mut old_pods = revision.old_pods.iter();
        if let Some(old) = old_pods.find(|pod| pod.is_about_to_go(context.now)) {
            return awaiting(format!("the end of its old pod {}", old.name));
        }
        if let Some(service) = starting_service(group, context) {
            return awaiting(format!("{service}, whose pods are starting"));
        }
    }

    let (all, began) = ((context.siblings)(), revision.deployed_at(context));
    let siblings = || {
        all.iter()
            .filter(|sibling| sibling.reference.uid != group.reference.uid)
    };
    let may_fix =
        |sibling: &&Sibling| sibling.runs_to_completion || !needs_a_job(pod_problem, context);
    let of_deploy = || {
        siblings()
            .filter(|sibling| sibling.is_of_deploy(began))
            .filter(may_fix)
    };
    if let Some(sibling) = of_deploy().find(|sibling| sibling.is_at_work) {
        let doing = if sibling.runs_to_completion {
            "running"
        } else {
            "starting"
        };
        return awaiting(format!("{}, which is still {doing}", sibling.reference));
    }
    if let Some(sibling) =
        siblings().find(|sibling| pod_problem.waits_its_turn && sibling.gives_room())
    {
        return awaiting(format!("the end of the pods of {}", sibling.reference));
    }
    let own_progress = revision.pods.iter().filter_map(|pod| pod.well_since());
    let changes = of_deploy().filter_map(|sibling| sibling.done_at);
    (
        pod_problem.outlook.clone(),
        changes.chain(own_progress).max(),
    )
}

/// Whether only a Job could help. Starting a server does not create a key, an image tag or a probe's path.
fn needs_a_job(pod_problem: &PodProblem, context: &Context<'_>) -> bool {
    match &pod_problem.symptom {
        Symptom::Missing(names) => names.iter().all(|it| it.key.is_some() || it.kind == IMAGE),
        Symptom::Refused(_) => true,
        Symptom::Unready(probe) => {
            let comparison = context.past.last_good.comparison();
            let change =
                comparison.and_then(|it| it.change(&[Aspect::ProbePath], &probe.container));
            probe.answer == ProbeAnswer::NOT_FOUND && change.is_some()
        }
        _ => false,
    }
}

/// Whether a new pod is ready, but its controller is waiting for `minReadySeconds` before it removes an old pod.
fn is_within_min_ready(group: &PodGroup, revision: &Revision<'_>, now: Timestamp) -> bool {
    let seconds = group.workload.as_ref().map_or(0, |it| it.min_ready_seconds);
    let limit = Duration::seconds(i64::from(seconds) + REACTION_TIME);
    let mut ready_since = revision.pods.iter().filter_map(|pod| pod.ready_since());
    seconds > 0 && ready_since.any(|since| !limit.has_passed(since, now))
}

/// A Service that the template's environment names, and one of whose pods is starting.
fn starting_service(group: &PodGroup, context: &Context<'_>) -> Option<String> {
    let is_starting = |pod: &Pod| {
        let mut containers = pod.detail.iter().flat_map(|it| it.status.containers());
        pod.is_active()
            && !pod.ready
            && !STARTING.has_passed(pod.created.time(), context.now)
            && containers.all(|container| container.restart_count < 2)
            && group.pods.iter().all(|own| own.uid != pod.uid)
    };
    context.past.hosts.iter().find_map(|host| {
        let is_near = host.namespace.is_empty();
        let namespace = if is_near {
            &group.namespace
        } else {
            &host.namespace
        };
        let selector = context.store::<Services>().get(namespace, &host.service)?;
        let pods = context.store::<Pods>().in_namespace(namespace);
        pods.iter()
            .find(|pod| selector.matches(&pod.labels) && is_starting(pod))?;
        let place = if is_near {
            String::new()
        } else {
            format!(" of the namespace {namespace}")
        };
        Some(format!("Service \"{}\"{place}", host.service))
    })
}

/// Adjusts the problem of a workload that an operator made, since the operator decides whether to retry.
/// `may_be_outdated` means that the operator may be about to replace the workload.
pub fn under_an_operator(problem: &mut Problem, may_be_outdated: bool) {
    if problem.is_final || problem.outlook == OutlookDetail::Intended {
        (problem.is_final, problem.outlook) =
            (false, OutlookDetail::Awaiting("its operator".into()));
    } else if may_be_outdated && problem.outlook.outlook() == Outlook::NeedsChange {
        problem.outlook = OutlookDetail::Quiet;
        problem.evidence = Evidence::Doubt("its operator may be about to replace the pod".into());
    }
}

/// Describes a group to the other workloads of its namespace. `assessment` must be made without siblings.
pub fn as_sibling(group: &PodGroup, assessment: &Assessment, now: Timestamp) -> Sibling {
    let revision = Revision::of(group);
    let is_failing = assessment.problem.as_ref().is_some_and(|problem| {
        problem.impact <= Impact::Degraded && !matches!(problem.outlook, OutlookDetail::Starting(_))
    });
    let is_scheduled = group
        .owner
        .as_ref()
        .is_some_and(|owner| owner.kind == "CronJob");
    let workload = group.workload.as_ref();
    let completion = workload.and_then(|job| job.status.job_completed_at());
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
        has_surge_pods: group.kind() != Kind::Job
            && !revision.old_pods.is_empty()
            && group.pods.iter().filter(|pod| pod.is_active()).count() as i64 > revision.desired,
        done_at: completion.or(ready).filter(|_| assessment.done),
    }
}
