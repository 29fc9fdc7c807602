//! A pod that may have a problem, with what is known about it.

use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::current::Revision;
use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::log::LogSource;
use crate::diagnose::problem::OutlookDetail;
use crate::diagnose::revision::RunOutcome;
use crate::diagnose::symptom::{End, FailedRun, Symptom};
use crate::fit::Verdict;
use crate::fit::room::{self, PodRoom};
use crate::model::k8s::container::ContainerStatus;
use crate::model::k8s::event::Event;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::node::Node;
use crate::model::k8s::pod::{Pod, PodStatus};
use crate::model::k8s::pod_spec::{Container, PodSpec};
use crate::model::map::Labels;
use crate::model::workload::Workload;
use crate::model::{Str, names};

pub struct UnhealthyPod<'a> {
    pub pod: &'a Pod,
    pub spec: &'a PodSpec,
    pub status: &'a PodStatus,
    pub events: Vec<Arc<Event>>,
    pub group: &'a PodGroup,
    pub revision: &'a Revision<'a>,
    pub context: &'a Context<'a>,
}

impl<'a> UnhealthyPod<'a> {
    pub fn containers(&self) -> impl Iterator<Item = (&'a Container, &'a ContainerStatus)> {
        let spec = self.spec;
        self.status.containers().filter_map(|status| {
            let container = spec.all_containers().find(|c| c.name == status.name)?;
            Some((container, status))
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
        let init = if self.is_init(container) { "init " } else { "" };
        format!("{init}container \"{}\"", container.name)
    }

    /// Where to read the log of the container's current run.
    pub fn log_source(&self, status: &ContainerStatus) -> LogSource {
        LogSource {
            pod: self.pod.name.clone(),
            container: status.name.clone(),
            ended_runs: status.ended_runs(),
            previous: false,
            is_running: true,
            probed_port: None,
            unexplained_kill: false,
            only_architecture: None,
            lost_variables: Vec::new(),
        }
    }

    /// The symptom of a container whose last run ended with `end`.
    pub fn failed_run(&self, container: &Container, status: &ContainerStatus, end: End) -> Symptom {
        Symptom::Run(FailedRun {
            outcome: RunOutcome {
                container: container.name.clone(),
                exit_code: status.last_end().map_or(0, |last| last.exit_code),
            },
            end,
            number: status.ended_runs(),
            is_ready_by_default: container.readiness_probe.is_none()
                && container.startup_probe.is_none()
                && !self.is_init(container),
        })
    }

    /// The checks' verdict on the actual pod, skipping the checks that its workload skips.
    pub fn judge(&self) -> Verdict {
        let skipped = self.group.annotation(names::SKIP);
        let meta = Meta {
            name: self.pod.name.clone(),
            namespace: self.pod.namespace.clone(),
            uid: self.pod.uid.clone(),
            annotations: Labels::from_iter(skipped.map(|checks| (names::SKIP, checks.into()))),
            ..Meta::default()
        };
        self.context
            .judge(&Workload::of_pod(meta, self.spec.clone()))
    }

    pub fn room(&self) -> Option<PodRoom> {
        // A node that was ready before the pod was created has already been tried by the scheduler.
        let young = self.context.nodes.young.iter();
        let newcomers = young.filter(|node| !node.ready || node.created > self.pod.created.time());
        let names: Vec<&Str> = newcomers.map(|node| &node.shape.name).collect();
        room::of(self.spec, &names, self.context.inputs, self.context.policy)
    }

    /// A node that would take the pod if it were not cordoned, unready or under pressure.
    pub fn ailing_node(&self) -> Option<&'a Node> {
        let ailing = &self.context.nodes.ailing;
        ailing.first()?;
        let names: Vec<&Str> = ailing.iter().map(|node| &node.shape.name).collect();
        let room = room::of(self.spec, &names, self.context.inputs, self.context.policy)?;
        let name = room.suitable_newcomer?;
        ailing
            .iter()
            .map(Arc::as_ref)
            .find(|node| node.name() == name)
    }

    pub fn only_architecture(&self) -> Option<Str> {
        self.room()?.only_architecture
    }

    /// The outlook of a start that began at `since` and shows no error. It is awaited until the progress deadline,
    /// unless the workload has a patience annotation.
    pub fn starting(&self, since: Timestamp, what: String) -> OutlookDetail {
        let limit = self.group.own_patience().and_then(|own| own.limit());
        if limit.is_some() || self.is_past_deadline(since) {
            OutlookDetail::Quiet
        } else {
            OutlookDetail::Starting(what)
        }
    }

    /// The outlook of work that another controller began at `since`.
    pub fn awaiting(&self, since: Timestamp, what: String) -> OutlookDetail {
        if self.is_past_deadline(since) {
            OutlookDetail::Quiet
        } else {
            OutlookDetail::Awaiting(what)
        }
    }

    fn is_past_deadline(&self, since: Timestamp) -> bool {
        let deadline = self.group.progress_deadline();
        deadline.has_passed(since, self.context.now)
    }

    pub fn seconds_since(&self, moment: Timestamp) -> i64 {
        self.context.now.as_second() - moment.as_second()
    }
}
