//! The fewest replicas that an HPA or a KEDA ScaledObject leaves its target.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::meta::{Meta, Reference};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HpaObject {
    metadata: Meta,
    spec: HpaSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HpaSpec {
    scale_target_ref: Reference,
    #[serde(alias = "minReplicaCount")]
    min_replicas: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Minimum {
    /// `HorizontalPodAutoscaler "api"`.
    pub label: String,
    pub target: Reference,
    pub replicas: i64,
    /// An HPA leaves alone a workload that has been scaled to zero, and KEDA does not.
    pub starts_from_zero: bool,
}

fn trim(HpaObject { metadata, mut spec }: HpaObject, kind: &str) -> Option<Minimum> {
    // KEDA's own HPA repeats its ScaledObject, which the input may be changing.
    let is_copy = metadata
        .owner()
        .is_some_and(|owner| owner.kind == "ScaledObject");
    let is_paused = metadata
        .annotations
        .has("autoscaling.keda.sh/paused-replicas")
        || metadata.annotations.is_true("autoscaling.keda.sh/paused");
    if spec.scale_target_ref.kind.is_empty() {
        spec.scale_target_ref.kind = "Deployment".into();
    }
    (!is_copy && !is_paused).then(|| Minimum {
        label: format!("{kind} \"{}\"", metadata.name),
        starts_from_zero: kind == "ScaledObject",
        target: spec.scale_target_ref,
        replicas: spec.min_replicas.min(i32::MAX.into()),
    })
}

pub struct HorizontalAutoscalers;

impl Watched for HorizontalAutoscalers {
    const RESOURCE: Resource = Resource::new(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
        Scope::WorkloadNamespace,
    )
    .optional();
    type Object = HpaObject;
    type Row = Minimum;

    fn trim(object: HpaObject) -> Option<Minimum> {
        trim(object, Self::RESOURCE.kind)
    }
}

pub struct ScaledObjects;

impl Watched for ScaledObjects {
    const RESOURCE: Resource = Resource::new(
        "keda.sh/v1alpha1",
        "ScaledObject",
        "scaledobjects",
        Scope::WorkloadNamespace,
    )
    .discovered();
    type Object = HpaObject;
    type Row = Minimum;

    fn trim(object: HpaObject) -> Option<Minimum> {
        trim(object, Self::RESOURCE.kind)
    }
}
