//! The inputs of an assessment: a workload with its pods, and what is known of the cluster.

use std::sync::Arc;

use jiff::Timestamp;

use super::log::{Log, LogSource};
use super::nodes::NodeNews;
use super::revision::Past;
use super::siblings::Sibling;
use crate::cache::kinds::autoscaling::node_claims::NodeClaims;
use crate::cache::kinds::secret_makers::{Certificates, ExternalSecrets, SealedSecrets};
use crate::cache::kinds::services::Services;
use crate::cache::kinds::workloads::controllers::{CronJobs, Jobs};
use crate::cache::kinds::workloads::events::Events;
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::{Store, Watched, WatchedKind, watched};
use crate::fit::{self, CheckInputs, Verdict};
use crate::model::api::cause::Cause;
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;
use crate::model::k8s::event::Event;
use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::Pod;
use crate::model::workload::fingerprint::Fingerprint;
use crate::model::workload::{Kind, USUAL_PROGRESS_DEADLINE, Workload};
use crate::model::{Str, names};
use crate::policy::Policy;

/// The kinds that an assessment reads, in addition to those that the checks read.
pub const NEEDS: [WatchedKind; 9] = [
    watched::<CronJobs>(),
    watched::<Jobs>(),
    watched::<Pods>(),
    watched::<Events>(),
    watched::<Services>(),
    watched::<NodeClaims>(),
    watched::<ExternalSecrets>(),
    watched::<SealedSecrets>(),
    watched::<Certificates>(),
];

/// A workload with its pods, or a pod that no known workload controls.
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

    /// The uid and the current template: the key under which its revisions and log are cached.
    pub fn subject(&self) -> (&Str, Option<Fingerprint>) {
        let template = self.workload.as_ref().and_then(|it| it.fingerprint);
        (&self.reference.uid, template)
    }

    /// An annotation of the workload, of its pod template, or of a bare pod.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        match &self.workload {
            Some(workload) => workload.annotation(key),
            None => self.pods.first()?.annotations.text(key),
        }
    }

    /// Whether another controller, such as an operator, makes and changes it.
    pub fn is_controlled(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.controller)
    }

    pub fn own_patience(&self) -> Option<Patience> {
        self.annotation(names::PATIENCE).map(Patience::annotated)
    }

    /// How long a pod's start may take.
    pub fn progress_deadline(&self) -> Duration {
        let workload = self.workload.as_deref();
        workload.map_or(USUAL_PROGRESS_DEADLINE, Workload::progress_deadline)
    }
}

pub struct Context<'a> {
    /// The events about the object with this uid.
    pub events: &'a dyn Fn(&str) -> Vec<Arc<Event>>,
    /// The other workloads of the namespace that are starting or stopping, or recently were.
    pub siblings: &'a dyn Fn() -> Arc<[Sibling]>,
    /// Whether any pod is running this image.
    pub is_running: &'a dyn Fn(&str) -> bool,
    /// Whether workloads that nobody deployed began to fail for this cause at about that time.
    pub is_outbreak: &'a dyn Fn(Cause, Timestamp) -> bool,
    /// Whether this workload has completed a deploy that had been ended for this cause.
    pub has_come_back: &'a dyn Fn(Cause) -> bool,
    pub past: Past,
    /// The last log that was read from one of the workload's containers.
    pub log: Option<&'a Log>,
    pub nodes: &'a NodeNews,
    pub inputs: &'a CheckInputs<'a>,
    pub policy: &'a Policy,
    pub now: Timestamp,
}

impl<'a> Context<'a> {
    pub fn log_of(&self, source: &LogSource) -> Option<&'a Log> {
        self.log.filter(|log| log.is_about(source))
    }

    pub fn store<K: Watched>(&self) -> &Store<K> {
        self.inputs.stores.get()
    }

    pub fn judge(&self, workload: &Workload) -> Verdict {
        fit::judge(workload, None, self.inputs, self.policy)
    }
}
