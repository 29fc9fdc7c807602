//! One pod that is not simply healthy, with what is known about it.

use std::sync::Arc;

use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::trouble::LogSource;
use crate::model::event::Event;
use crate::model::pod::{ContainerStatus, Pod, PodStatus};
use crate::model::pod_spec::{Container, PodSpec};

pub struct UnhealthyPod<'a> {
    pub pod: &'a Pod,
    pub spec: &'a PodSpec,
    pub status: &'a PodStatus,
    pub events: Vec<Arc<Event>>,
    pub group: &'a PodGroup,
    pub context: &'a Context<'a>,
}

impl<'a> UnhealthyPod<'a> {
    pub fn containers(&self) -> impl Iterator<Item = (&'a Container, &'a ContainerStatus)> {
        let spec = self.spec;
        self.status.containers().filter_map(|status| {
            Some((
                spec.all_containers().find(|c| c.name == status.name)?,
                status,
            ))
        })
    }

    pub fn events(&self, reason: &str) -> impl Iterator<Item = &Event> {
        self.events
            .iter()
            .map(Arc::as_ref)
            .filter(move |event| event.reason == reason)
    }

    pub fn latest(&self, reason: &str) -> Option<&Event> {
        self.events(reason).max_by_key(|event| event.last)
    }

    pub fn is_init(&self, container: &Container) -> bool {
        self.spec
            .init_containers
            .iter()
            .any(|init| init.name == container.name)
    }

    /// `container "app"`.
    pub fn label(&self, container: &Container) -> String {
        format!(
            "{}container \"{}\"",
            if self.is_init(container) { "init " } else { "" },
            container.name
        )
    }

    pub fn log_source(&self, container: &Container, previous: bool) -> LogSource {
        LogSource {
            pod: self.pod.name.clone(),
            container: container.name.clone(),
            previous,
            probed_port: None,
            unexplained_kill: false,
        }
    }

    pub fn seconds_since(&self, moment: jiff::Timestamp) -> i64 {
        self.context.now.as_second() - moment.as_second()
    }
}
