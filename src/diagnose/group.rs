//! What is assessed, and what is known around it.

use std::sync::Arc;

use jiff::Timestamp;

use super::history::Past;
use super::nodes::NodeNews;
use super::siblings::Sibling;
use crate::cache::kinds::node_claims::NodeClaims;
use crate::cache::kinds::secret_makers::{Certificates, ExternalSecrets, SealedSecrets};

use crate::cache::{Store, Watched, WatchedKind, watched};
use crate::fit::{self, CheckInputs, Verdict};
use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::event::Event;
use crate::model::map::Labels;
use crate::model::meta::Reference;
use crate::model::patience::Patience;
use crate::model::pod::Pod;
use crate::model::workload::{Kind, Workload};
use crate::policy::Policy;

/// The kinds that are read from the stores, besides those that judging reads.
pub const NEEDS: [WatchedKind; 4] = [
    watched::<NodeClaims>(),
    watched::<ExternalSecrets>(),
    watched::<SealedSecrets>(),
    watched::<Certificates>(),
];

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

    pub fn annotations(&self) -> &Labels {
        static NONE: Labels = Labels::new();
        let of_workload = self
            .workload
            .as_ref()
            .map(|workload| &workload.meta.annotations);
        of_workload
            .or(self.pods.first().map(|pod| &*pod.annotations))
            .unwrap_or(&NONE)
    }

    pub fn own_patience(&self) -> Option<Patience> {
        Patience::annotated(self.annotations())
    }

    /// How long a pod's start may take. A kind that has none gets a Deployment's default.
    pub fn progress_deadline(&self) -> Duration {
        let own = self
            .workload
            .as_ref()
            .and_then(|workload| workload.progress_deadline_seconds);
        Duration::seconds(own.unwrap_or(600).into())
    }
}

pub struct Context<'a> {
    /// The events about the object with this uid.
    pub events: &'a dyn Fn(&str) -> Vec<Arc<Event>>,
    /// What else in the namespace is, or lately was, on its way up or out.
    pub siblings: &'a dyn Fn() -> Arc<[Sibling]>,
    /// Whether any pod is running this image.
    pub is_running: &'a dyn Fn(&str) -> bool,
    pub past: Past,
    pub nodes: &'a NodeNews,
    pub inputs: &'a CheckInputs<'a>,
    pub policy: &'a Policy,
    pub now: Timestamp,
}

impl Context<'_> {
    pub fn store<K: Watched>(&self) -> &Store<K> {
        self.inputs.stores.get()
    }

    pub fn judge(&self, workload: &Workload) -> Verdict {
        fit::judge(workload, None, self.inputs, self.policy)
    }
}
