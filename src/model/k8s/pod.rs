//! A live Pod. The watcher stores every pod of a cluster, so very little is kept of a healthy one.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::container::{ContainerStatus, STATUS_LAG, WRONG_ARCHITECTURE};
use super::meta::{Condition, Conditions, Meta, Reference};
use super::pod_spec::PodSpec;
use crate::model::map::Labels;
use crate::model::text::one_line;
use crate::model::{Str, names};

/// A Pod as the API server sends it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodObject {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Str,
    pub uid: Str,
    pub node: Arc<str>,
    /// Its fields can be read as the pod's own, as in `pod.labels`.
    pub common: Arc<PodCommon>,
    pub created: Second,
    pub started: Option<Second>,
    /// The seconds from its start until it last became ready.
    pub took: u16,
    /// Its first host port, or zero.
    pub host_port: u16,
    pub phase: Phase,
    pub ready: bool,
    pub deleting: bool,
    /// When a pod that is being deleted should be gone.
    pub grace_ends: Second,
    pub runs_to_completion: bool,
    /// The spec and status. `None` if the pod has succeeded, or is ready and no container has ever ended.
    pub detail: Option<Box<Detail>>,
}

/// What the pods of one controller usually have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodCommon {
    pub namespace: Str,
    pub labels: Labels,
    /// Only the annotations that protection and diagnosis read.
    pub annotations: Labels,
    pub owner: Option<Arc<Reference>>,
    /// The images of its containers that are running.
    pub images: Box<[Str]>,
}

impl Deref for Pod {
    type Target = PodCommon;

    fn deref(&self) -> &PodCommon {
        &self.common
    }
}

/// A time in whole seconds from 1970 to 2106, in a quarter of a `Timestamp`'s memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Second(u32);

impl From<Timestamp> for Second {
    fn from(time: Timestamp) -> Self {
        Self(time.as_second().max(0).try_into().unwrap_or(u32::MAX))
    }
}

impl Second {
    pub fn time(self) -> Timestamp {
        Timestamp::constant(self.0.into(), 0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Detail {
    pub spec: PodSpec,
    pub status: PodStatus,
}

impl Detail {
    fn new(mut spec: PodSpec, mut status: PodStatus) -> Self {
        status.cut_messages();
        status
            .conditions
            .0
            .retain(|condition| !condition.is_routine());
        spec.volumes
            .retain(|volume| volume.claim("").is_some() || volume.image.is_some());
        spec.volumes.shrink_to_fit();
        // A controller can create thousands of pods that a kubelet rejects, and only the reason matters.
        if status.is_rejected() {
            spec = PodSpec::default();
        }
        Self { spec, status }
    }
}

/// The annotation that identifies a GitLab job's pod.
pub const GITLAB_JOB: &str = "job.runner.gitlab.com/id";

impl From<PodObject> for Pod {
    fn from(pod: PodObject) -> Self {
        let (mut meta, spec, status) = (pod.metadata, pod.spec, pod.status);
        let readiness = status.conditions.if_true("Ready");
        let ready = readiness.is_some();
        let ready_at = readiness.and_then(|ready| ready.last_transition_time);
        let took = ready_at
            .zip(status.start_time)
            .map_or(0, |(end, start)| end.as_second() - start.as_second());
        let started = status.containers().filter(|c| c.state.running.is_some());
        let started: BTreeSet<&Str> = started.map(|container| &container.name).collect();
        let running = spec.all_containers().filter(|c| started.contains(&c.name));
        let uneventful = ready
            && status.conditions.if_true("DisruptionTarget").is_none()
            && status
                .containers()
                .all(|container| container.restart_count == 0)
            && status
                .container_statuses
                .iter()
                .all(|container| container.state.running.is_some());
        let plain = uneventful || status.phase == Phase::Succeeded;
        meta.annotations
            .retain(|key, _| key.starts_with("plimsoll.dev/") || key == GITLAB_JOB);
        if meta.annotations.has(names::ADDED) {
            meta.annotations.set(names::ADDED, Str::default());
        }
        Self {
            deleting: meta.is_deleting(),
            grace_ends: meta.deletion_timestamp.unwrap_or_default().into(),
            common: Arc::new(PodCommon {
                owner: meta.owner().cloned().map(Arc::new),
                namespace: meta.namespace,
                labels: meta.labels.trimmed(),
                annotations: meta.annotations.trimmed(),
                images: running.map(|container| container.image.clone()).collect(),
            }),
            name: meta.name,
            uid: meta.uid,
            node: spec.node_name.as_str().into(),
            created: meta.creation_timestamp.into(),
            started: status.start_time.map(Second::from),
            took: took.clamp(0, u16::MAX.into()) as u16,
            host_port: spec.host_port().unwrap_or(0) as u16,
            phase: status.phase,
            ready,
            runs_to_completion: spec.runs_to_completion(),
            detail: (!plain).then(|| Box::new(Detail::new(spec, status))),
        }
    }
}

impl Pod {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it is neither finished nor terminating.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.deleting
    }

    /// Whether it is terminating and not overdue. A pod on a dead node or with a finalizer can stay terminating for
    /// ever.
    pub fn is_about_to_go(&self, now: Timestamp) -> bool {
        self.deleting
            && !self.is_finished()
            && now.as_second() <= i64::from(self.grace_ends.0) + STATUS_LAG
    }

    pub fn is_rejected(&self) -> bool {
        self.detail
            .as_ref()
            .is_some_and(|detail| detail.status.is_rejected())
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        let started = self.started.filter(|_| self.ready)?;
        Some(Second(started.0.saturating_add(self.took.into())).time())
    }

    /// When it became ready, if it is ready and no container has ever ended.
    pub fn well_since(&self) -> Option<Timestamp> {
        self.ready_since().filter(|_| self.detail.is_none())
    }

    /// Whether it is ready, and each container has run for clearly longer than before its last failure.
    pub fn is_serving(&self, now: Timestamp) -> bool {
        let details = self.detail.iter();
        let mut containers = details.flat_map(|detail| &detail.status.container_statuses);
        self.ready && containers.all(|container| container.is_steady(now))
    }

    /// When its containers stopped being ready, if they have been ready before.
    pub fn unready_since(&self) -> Option<Timestamp> {
        let conditions = &self.detail.as_ref()?.status.conditions;
        let condition = conditions.get("ContainersReady")?;
        // If the pod has never been ready, the condition dates from the pod's start.
        let changed = condition.last_transition_time?;
        let has_changed = changed.as_second() > self.started?.time().as_second() + 1;
        (condition.status != "True" && has_changed).then_some(changed)
    }

    pub fn has_been_ready(&self) -> bool {
        self.ready || self.unready_since().is_some()
    }

    pub fn is_protected(&self) -> bool {
        self.labels.is_true(names::PROTECTED)
    }

    pub fn reference(&self) -> Reference {
        Reference::new("v1", "Pod", &self.name, &self.uid)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: Phase,
    pub reason: Str,
    pub message: String,
    pub nominated_node_name: Str,
    pub start_time: Option<Timestamp>,
    pub conditions: Conditions,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

impl Condition {
    /// Whether it only records a step that the pod has passed. Diagnosis never reads such conditions.
    fn is_routine(&self) -> bool {
        self.status == "True" && matches!(self.r#type.as_str(), "PodScheduled" | "Initialized")
    }
}

impl PodStatus {
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses
            .iter()
            .chain(&self.container_statuses)
    }

    /// Whether the kubelet refused to admit the pod, as with `OutOfcpu`.
    pub fn is_rejected(&self) -> bool {
        let endings = [
            "",
            "Evicted",
            "Shutdown",
            "NodeShutdown",
            "Terminated",
            "Preempting",
            "DeadlineExceeded",
            "NodeLost",
        ];
        self.phase == Phase::Failed
            && !endings.contains(&self.reason.as_str())
            && self.conditions.if_true("DisruptionTarget").is_none()
    }

    fn cut_messages(&mut self) {
        let init = self.init_container_statuses.iter_mut();
        for container in init.chain(&mut self.container_statuses) {
            for state in [&mut container.state, &mut container.last_state] {
                if let Some(waiting) = &mut state.waiting {
                    waiting.message = one_line(&waiting.message, 1000);
                }
                if let Some(ended) = &mut state.terminated {
                    // The message of a container that ran is its output, which may be secret, so it is not kept.
                    ended.message = if ended.never_started() {
                        one_line(&ended.message, 1000)
                    } else if ended.message.trim_end().ends_with(WRONG_ARCHITECTURE) {
                        WRONG_ARCHITECTURE.into()
                    } else {
                        String::new()
                    };
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_kept_exactly_or_held_at_the_end_of_the_span() {
        for (given, kept) in [
            ("2026-03-01T10:20:30Z", "2026-03-01T10:20:30Z"),
            ("2040-01-01T00:00:00Z", "2040-01-01T00:00:00Z"),
            ("0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"),
            ("9000-01-01T00:00:00Z", "2106-02-07T06:28:15Z"),
        ] {
            assert_eq!(
                Second::from(given.parse::<Timestamp>().unwrap())
                    .time()
                    .to_string(),
                kept
            );
        }
    }
}
