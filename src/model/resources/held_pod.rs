//! A live pod, reduced to the quota that it uses and the workload that it belongs to.

use serde::Deserialize;

use super::demand::{Defaults, EffectivePod, Footprint};
use crate::model::k8s::meta::{Meta, Reference};
use crate::model::k8s::pod::{Phase, PodObject};
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::k8s::release::Release;
use crate::model::workload::Workload;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "PodObject")]
pub struct HeldPod {
    pub footprint: Footprint,
    /// `None` if the pod is terminating, has finished or will finish.
    pub holder: Option<Holder>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Owner(Reference),
    /// A bare pod. Of its labels and annotations, only those that name its release are kept.
    Itself(Box<Workload>),
}

impl From<PodObject> for HeldPod {
    fn from(pod: PodObject) -> Self {
        let (metadata, spec, status) = (pod.metadata, pod.spec, pod.status);
        let is_lasting = !metadata.is_deleting()
            && !matches!(status.phase, Phase::Succeeded | Phase::Failed)
            && !spec.runs_to_completion();
        Self {
            footprint: EffectivePod::new(&spec, &Defaults::default()).footprint,
            holder: is_lasting.then(|| Holder::of(metadata)),
        }
    }
}

impl Holder {
    fn of(mut meta: Meta) -> Self {
        if let Some(owner) = meta.owner() {
            return Self::Owner(owner.clone());
        }
        meta.labels.retain(|key, _| Release::reads_key(key));
        meta.annotations.retain(|key, _| Release::reads_key(key));
        Self::Itself(Box::new(Workload::of_pod(meta, PodSpec::default())))
    }
}
