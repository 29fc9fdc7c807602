//! A pod as what it holds of its namespace's quotas.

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
    /// `None` if it is on its way out, or will finish.
    pub holder: Option<Holder>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Owner(Reference),
    /// A bare pod, of which only the name and the marks of its release are kept.
    Itself(Box<Workload>),
}

impl From<PodObject> for HeldPod {
    fn from(
        PodObject {
            metadata,
            spec,
            status,
        }: PodObject,
    ) -> Self {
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
        meta.labels.retain(|key, _| Release::is_mark(key));
        meta.annotations.retain(|key, _| Release::is_mark(key));
        Self::Itself(Box::new(Workload::of_pod(meta, PodSpec::default())))
    }
}
