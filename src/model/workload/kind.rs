//! The kinds of workload: the eight built-in ones, and custom ones.

use crate::model::k8s::meta::group_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Pod,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    Custom,
}

/// API version, kind, resource and short name, in the order of `Kind`'s variants.
#[rustfmt::skip]
const BUILT_IN: [(Kind, &str, &str, &str, &str); 8] = [
    (Kind::Pod, "v1", "Pod", "pods", "po"),
    (Kind::Deployment, "apps/v1", "Deployment", "deployments", "deploy"),
    (Kind::ReplicaSet, "apps/v1", "ReplicaSet", "replicasets", "rs"),
    (Kind::ReplicationController, "v1", "ReplicationController", "replicationcontrollers", "rc"),
    (Kind::StatefulSet, "apps/v1", "StatefulSet", "statefulsets", "sts"),
    (Kind::DaemonSet, "apps/v1", "DaemonSet", "daemonsets", "ds"),
    (Kind::Job, "batch/v1", "Job", "jobs", "job"),
    (Kind::CronJob, "batch/v1", "CronJob", "cronjobs", "cj"),
];

/// The API version, kind and resource of objects in which workloads keep their earlier pod templates.
pub type RevisionKind = [&'static str; 3];

impl Kind {
    /// The kinds that hold its earlier pod templates. An operator may use either of two kinds, or neither.
    pub fn revision_kinds(self) -> &'static [RevisionKind] {
        const SETS: RevisionKind = ["apps/v1", "ReplicaSet", "replicasets"];
        const REVISIONS: RevisionKind = ["apps/v1", "ControllerRevision", "controllerrevisions"];
        match self {
            Self::Deployment => &[SETS],
            Self::StatefulSet | Self::DaemonSet => &[REVISIONS],
            Self::CronJob => &[["batch/v1", "Job", "jobs"]],
            Self::Custom => &[SETS, REVISIONS],
            _ => &[],
        }
    }

    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN.iter().map(|row| row.0)
    }

    pub fn named(group: &str, kind: &str) -> Option<Self> {
        Self::built_in().find(|k| k.name() == kind && k.group() == group)
    }

    pub fn of_resource(group: &str, resource: &str) -> Option<Self> {
        Self::built_in().find(|k| k.resource() == resource && k.group() == group)
    }

    /// As typed for kubectl: `deploy`, `Deployment`, `deployments.apps`.
    pub fn typed(word: &str) -> Option<Self> {
        let word = word.to_lowercase();
        let (name, group) = word
            .split_once('.')
            .map_or((word.as_str(), None), |(name, rest)| (name, Some(rest)));
        let row = BUILT_IN
            .iter()
            .find(|row| row.2.eq_ignore_ascii_case(name) || row.3 == name || row.4 == name)?;
        group
            .is_none_or(|group| group.trim_start_matches("v1.") == row.0.group())
            .then_some(row.0)
    }

    const fn row(self) -> (Self, &'static str, &'static str, &'static str, &'static str) {
        match self {
            Self::Custom => (self, "", "", "", ""),
            _ => BUILT_IN[self as usize],
        }
    }

    pub const fn api_version(self) -> &'static str {
        self.row().1
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    pub const fn name(self) -> &'static str {
        self.row().2
    }

    pub const fn resource(self) -> &'static str {
        self.row().3
    }

    /// Whether all its replicas are meant to run at once, and indefinitely.
    pub fn is_long_running(self) -> bool {
        !matches!(self, Self::Pod | Self::Job | Self::CronJob)
    }
}
