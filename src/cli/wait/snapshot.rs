//! What one look at a target shows.

use jiff::Timestamp;
use kube::Client;

use crate::cli::targets::{self, View};
use crate::diagnose::{Assessment, PodGroup};
use crate::model::duration::Duration;
use crate::model::workload::Kind;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub assessment: Assessment,
    /// Changes when a deploy gives the workload a new template, but not when it is scaled.
    pub seen_revision: String,
    /// When that edition was made, or else the workload.
    pub made: Timestamp,
    /// Once done it stays so, and needs no time to settle.
    pub has_ended: bool,
    /// What an object of another kind says of itself.
    pub statement: Option<Statement>,
}

#[derive(Clone)]
pub struct Statement {
    pub words: String,
    pub weight: Weight,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    Remark,
    /// An error that its controller goes on trying to get past.
    Failing,
    /// Its controller has given up. This counts after a while, if the status may be of an earlier spec.
    Failed(Duration),
}

pub fn seen_revision(group: &PodGroup) -> String {
    let workload = group.workload.as_deref();
    let revision = match workload.map(|workload| (workload.kind, workload)) {
        Some((Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet, workload)) => {
            workload.revision()
        }
        _ => None,
    };
    format!("{}/{}", group.reference.uid, revision.unwrap_or_default())
}

pub fn made(group: &PodGroup) -> Timestamp {
    let Some(workload) = &group.workload else {
        return group
            .pods
            .first()
            .map(|pod| pod.created.time())
            .unwrap_or_default();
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
        seen_revision: seen_revision(group),
        made: made(group),
        has_ended: group.kind() == Kind::Job || group.pods.iter().all(|pod| pod.is_finished()),
        statement: None,
    }
}
