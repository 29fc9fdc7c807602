//! Containers that run without error, and should have ended: an init container, or a Job's plain sidecar.

use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::diagnose::log;
use crate::diagnose::pod_problem::{Nature, PodProblem};
use crate::diagnose::problem::OutlookDetail;
use crate::model::api::cause::Cause;
use crate::model::k8s::container::ContainerStatus;
use crate::model::k8s::pod_spec::Container;
use crate::model::workload::Kind;
use crate::protect::release::{Lingering, SIDECAR_GRACE, lingering_sidecar};

/// An init container is not reported until it has run for this many seconds.
const USUAL_INIT: i64 = 30;

pub fn init_container(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<PodProblem> {
    let since = status
        .running_since()
        .filter(|_| unhealthy.is_init(container) && !container.is_sidecar())?;
    let who = unhealthy.label(container);
    let outlook = unhealthy.starting(since, format!("the end of {who}"));
    let nature = match outlook {
        OutlookDetail::Quiet => Nature::Broken,
        _ if unhealthy.seconds_since(since) < USUAL_INIT => return None,
        _ => Nature::BeingResolved,
    };
    let command = log::command(unhealthy.pod, &container.name);
    let fix = format!("see what it waits for: {command}");
    // With a patience annotation, the outlook is `Quiet` at once, and even a quick init container would be
    // reported.
    let is_reported = unhealthy.seconds_since(since) >= USUAL_INIT / 3;
    is_reported.then(|| PodProblem {
        nature,
        log_source: Some(unhealthy.log_source(status)),
        ..PodProblem::new(
            Cause::NeverReady,
            format!("{who} runs, and has not finished"),
            fix,
        )
        .with(outlook)
    })
}

pub fn sidecar(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    let pod = unhealthy.pod;
    let Lingering {
        sidecar,
        since: finished,
        is_proven,
    } = lingering_sidecar(pod, pod.detail.as_deref()?)?;
    let is_due = unhealthy.group.kind() == Kind::Job
        && SIDECAR_GRACE.has_passed(finished, unhealthy.context.now);
    let mut ends = unhealthy
        .status
        .container_statuses
        .iter()
        .filter_map(|c| c.state.terminated.as_ref());
    let work = if ends.any(|end| end.exit_code != 0) {
        "has failed"
    } else {
        "is done"
    };
    is_due.then(|| {
        PodProblem::new(
            Cause::SidecarLingers,
            format!(
                "its work {work}, but container \"{}\" goes on running and keeps the Job open",
                sidecar.name
            ),
            "if it never ends by itself, make it a native sidecar: move it to initContainers, with restartPolicy: Always",
        )
        .with(if is_proven { OutlookDetail::NeedsChange } else { OutlookDetail::Quiet })
    })
}
