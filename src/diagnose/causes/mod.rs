//! One file for each family of causes. Nothing that a container wrote is ever put into a message.

mod crash;
mod creation;
mod disruption;
mod image;
mod readiness;
mod scheduling;
mod start;

use std::sync::Arc;

pub use self::creation::{of_absent_pods, of_failed_job};
use super::fault::Fault;
use super::{Context, Unit, Witness};
use crate::model::event::Event;
use crate::model::pod::{ContainerStatus, Pod, PodStatus};
use crate::model::pod_spec::{Container, PodSpec};

/// One pod that is not simply healthy, with what is known about it.
struct Suspect<'a> {
    pod: &'a Pod,
    spec: &'a PodSpec,
    status: &'a PodStatus,
    events: Vec<Arc<Event>>,
    unit: &'a Unit,
    context: &'a Context<'a>,
}

pub fn of_pod(pod: &Pod, unit: &Unit, context: &Context<'_>) -> Option<Fault> {
    let detail = pod.detail.as_deref()?;
    let suspect = Suspect {
        pod,
        spec: &detail.spec,
        status: &detail.status,
        events: (context.events)(&pod.uid),
        unit,
        context,
    };
    if pod.deleting || disruption::is_marked(&suspect) {
        // Its containers end because it is ending; that is no fault of theirs.
        return disruption::find(&suspect);
    }
    let of_containers = || {
        let faults = suspect.containers().filter_map(|(container, status)| {
            let finders = [image::find, start::of_container, crash::find];
            let (ended, waiting) = (
                finders
                    .iter()
                    .find_map(|find| find(&suspect, container, status)),
                || readiness::find(&suspect, container, status),
            );
            ended.into_iter().chain(waiting()).min_by_key(Fault::rank)
        });
        faults.min_by_key(Fault::rank)
    };
    scheduling::find(&suspect)
        .or_else(of_containers)
        .or_else(|| start::of_pod(&suspect))
        .or_else(|| readiness::of_gates(&suspect))
}

impl<'a> Suspect<'a> {
    fn containers(&self) -> impl Iterator<Item = (&'a Container, &'a ContainerStatus)> {
        let spec = self.spec;
        self.status.containers().filter_map(|status| {
            Some((
                spec.all_containers().find(|c| c.name == status.name)?,
                status,
            ))
        })
    }

    fn events(&self, reason: &str) -> impl Iterator<Item = &Event> {
        self.events
            .iter()
            .map(Arc::as_ref)
            .filter(move |event| event.reason == reason)
    }

    fn latest(&self, reason: &str) -> Option<&Event> {
        self.events(reason).max_by_key(|event| event.last)
    }

    fn is_init(&self, container: &Container) -> bool {
        self.spec
            .init_containers
            .iter()
            .any(|init| init.name == container.name)
    }

    /// `container "app"`.
    fn label(&self, container: &Container) -> String {
        format!(
            "{}container \"{}\"",
            if self.is_init(container) { "init " } else { "" },
            container.name
        )
    }

    fn witness(&self, container: &Container, previous: bool) -> Witness {
        Witness {
            pod: self.pod.name.clone(),
            container: container.name.clone(),
            previous,
            probed_port: None,
            unexplained_kill: false,
        }
    }

    fn seconds_since(&self, moment: jiff::Timestamp) -> i64 {
        self.context.now.as_second() - moment.as_second()
    }
}
