//! The one fault of a pod that is worth reporting.

use super::unhealthy_pod::UnhealthyPod;
use super::{crash, disruption, image, readiness, scheduling, start};
use crate::diagnose::fault::Fault;
use crate::diagnose::group::{Context, PodGroup};
use crate::model::pod::Pod;

pub fn of_pod(pod: &Pod, group: &PodGroup, context: &Context<'_>) -> Option<Fault> {
    let detail = pod.detail.as_deref()?;
    let unhealthy = UnhealthyPod {
        pod,
        spec: &detail.spec,
        status: &detail.status,
        events: (context.events)(&pod.uid),
        group,
        context,
    };
    if pod.deleting || disruption::is_marked(&unhealthy) {
        // Its containers end because it is ending; that is no fault of theirs.
        return disruption::find(&unhealthy);
    }
    let of_containers = || {
        let faults = unhealthy.containers().filter_map(|(container, status)| {
            let finders = [image::find, start::of_container, crash::find];
            let ended = finders
                .iter()
                .find_map(|find| find(&unhealthy, container, status));
            let unready = readiness::find(&unhealthy, container, status);
            ended.into_iter().chain(unready).min_by_key(Fault::rank)
        });
        faults.min_by_key(Fault::rank)
    };
    scheduling::find(&unhealthy)
        .or_else(of_containers)
        .or_else(|| start::of_pod(&unhealthy))
        .or_else(|| readiness::of_gates(&unhealthy))
}
