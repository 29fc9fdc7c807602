//! The state of one target at one moment.

use jiff::Timestamp;
use kube::Client;

use crate::cli::targets::{self, View};
use crate::diagnose::{Assessment, PodGroup};
use crate::model::duration::Duration;
use crate::model::k8s::meta::Meta;
use crate::model::workload::Kind;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub assessment: Assessment,
    /// Identifies the revision. It changes when a deploy gives the workload a new template, but not when it is scaled.
    pub revision: String,
    /// When that revision was created, or else when the workload was.
    pub created: Timestamp,
    /// The target runs to completion, so once it is done it needs no time to settle.
    pub is_finished: bool,
    /// For an object of another kind, what its status says.
    pub status: Option<StatusMessage>,
}

#[derive(Clone)]
pub struct StatusMessage {
    pub text: String,
    pub level: StatusLevel,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StatusLevel {
    /// No error, such as `Ready=False` during a rollout.
    Info,
    /// An error that the controller is retrying.
    Retrying,
    /// The controller has given up. This counts only after the delay, in case the status is of an earlier spec.
    Failed(Duration),
}

pub fn revision(group: &PodGroup) -> String {
    let has_revisions = matches!(
        group.kind(),
        Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet
    );
    let workload = group.workload.as_deref().filter(|_| has_revisions);
    let revision = workload.and_then(|workload| workload.revision());
    format!("{}/{}", group.reference.uid, revision.unwrap_or_default())
}

/// Like `revision`, for an object of another kind.
pub fn generation(meta: &Meta) -> String {
    format!("{}/{}", meta.uid, meta.generation)
}

pub fn created(group: &PodGroup) -> Timestamp {
    let Some(workload) = &group.workload else {
        let first = group.pods.first();
        return first.map(|pod| pod.created.time()).unwrap_or_default();
    };
    let current = group
        .sets
        .iter()
        .find(|set| set.revision() == workload.revision());
    current.unwrap_or(workload).meta.creation_timestamp
}

pub async fn of_group(client: &Client, view: &View<'_>, group: &PodGroup) -> Snapshot {
    Snapshot {
        assessment: targets::assess(client, view, group, &group.reference).await,
        revision: revision(group),
        created: created(group),
        is_finished: group.kind() == Kind::Job || group.pods.iter().all(|pod| pod.is_finished()),
        status: None,
    }
}
