//! What is assessed, and what is known around it.

use std::sync::Arc;

use jiff::Timestamp;

use super::nodes::AbsentNode;
use crate::fit::Verdict;
use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::event::Event;
use crate::model::meta::Reference;
use crate::model::pod::Pod;
use crate::model::workload::{Kind, Workload};

/// A controller of pods with all that it controls, or a pod that has no such controller.
#[derive(Clone)]
pub struct PodGroup {
    pub reference: Reference,
    pub namespace: Str,
    pub owner: Option<Reference>,
    pub workload: Option<Arc<Workload>>,
    /// A Deployment's ReplicaSets.
    pub sets: Vec<Arc<Workload>>,
    pub pods: Vec<Arc<Pod>>,
    /// A later Job of the same owner has succeeded.
    pub superseded: bool,
}

impl PodGroup {
    pub fn kind(&self) -> Kind {
        self.workload
            .as_ref()
            .map_or(Kind::Pod, |workload| workload.kind)
    }
}

pub struct Context<'a> {
    /// The events about the object with this uid.
    pub events: &'a dyn Fn(&str) -> Vec<Arc<Event>>,
    pub judge: &'a dyn Fn(&Workload) -> Verdict,
    pub can_grow: bool,
    pub absent_nodes: &'a [AbsentNode],
    pub join_timeout: Duration,
    pub now: Timestamp,
}
