//! Finds the one problem of a pod that is worth reporting.

use super::containers::{crash, image, readiness, start, unfinished};
use super::unhealthy_pod::UnhealthyPod;
use super::{disruption, rejection, scheduling};
use crate::diagnose::current::Revision;
use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::pod_problem::PodProblem;
use crate::model::k8s::pod::Pod;

pub fn of_pod(
    pod: &Pod,
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> Option<PodProblem> {
    let detail = pod.detail.as_deref()?;
    if pod.is_rejected() {
        return rejection::of_pod(pod);
    }
    let unhealthy = UnhealthyPod {
        pod,
        spec: &detail.spec,
        status: &detail.status,
        events: (context.events)(&pod.uid),
        group,
        revision,
        context,
    };
    if pod.deleting || disruption::is_disrupted(&unhealthy) {
        // The containers exit because the pod is being stopped, so they have not crashed.
        return disruption::find(&unhealthy);
    }
    let of_containers = || {
        let problems = unhealthy.containers().filter_map(|(container, status)| {
            let finders = [image::find, start::of_container, crash::find];
            let ended = finders
                .iter()
                .find_map(|find| find(&unhealthy, container, status));
            let unready = readiness::find(&unhealthy, container, status)
                .or_else(|| unfinished::init_container(&unhealthy, container, status));
            ended
                .into_iter()
                .chain(unready)
                .min_by_key(PodProblem::rank)
        });
        problems.min_by_key(PodProblem::rank)
    };
    scheduling::find(&unhealthy)
        .or_else(|| unfinished::sidecar(&unhealthy))
        .or_else(of_containers)
        .or_else(|| start::of_pod(&unhealthy))
        .or_else(|| readiness::of_gates(&unhealthy))
        .map(|problem| start::in_view_of_units(&unhealthy, problem))
}
