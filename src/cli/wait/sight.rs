//! What one look at a target shows.

use jiff::Timestamp;

use crate::cli::targets;
use crate::diagnose::nodes::NodeNews;
use crate::diagnose::{Assessment, PodGroup};
use crate::model::duration::Duration;
use crate::model::workload::Kind;
use crate::policy::Policy;
use crate::state::WorkloadCache;

/// A cache, with what all the looks of one moment share.
pub struct View<'a> {
    pub cache: &'a WorkloadCache,
    pub nodes: NodeNews,
    pub policy: std::sync::Arc<Policy>,
}

#[derive(Clone, Default)]
pub struct Sight {
    pub assessment: Assessment,
    /// Changes when a deploy gives the workload a new template, but not when it is scaled.
    pub edition: String,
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

pub fn edition(group: &PodGroup) -> String {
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

impl<'a> View<'a> {
    pub fn of(cache: &'a WorkloadCache) -> Self {
        cache.take_changed();
        let policy = cache.cluster.policy_for_commands();
        Self {
            cache,
            nodes: cache.node_news(&policy),
            policy,
        }
    }

    pub fn sight(&self, group: &PodGroup) -> Sight {
        Sight {
            assessment: targets::assess(
                self.cache,
                group,
                &group.reference,
                &self.nodes,
                &self.policy,
            ),
            edition: edition(group),
            made: made(group),
            has_ended: group.kind() == Kind::Job || group.pods.iter().all(|pod| pod.is_finished()),
            statement: None,
        }
    }
}
