//! The minimum replicas that an HPA or a KEDA ScaledObject sets for its target.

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

fn trim(object: HpaObject, kind: &str, starts_from_zero: bool) -> Option<Minimum> {
    let HpaObject { metadata, mut spec } = object;
    // The HPA that KEDA creates repeats its ScaledObject, which the manifests being checked may change.
    let owner = metadata.owner();
    let is_copy = owner.is_some_and(|owner| owner.kind == "ScaledObject");
    let annotations = &metadata.annotations;
    let is_paused = annotations.has("autoscaling.keda.sh/paused-replicas")
        || annotations.is_true("autoscaling.keda.sh/paused");
    if spec.scale_target_ref.kind.is_empty() {
        spec.scale_target_ref.kind = "Deployment".into();
    }
    (!is_copy && !is_paused).then(|| Minimum {
        label: format!("{kind} \"{}\"", metadata.name),
        starts_from_zero,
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
        trim(object, Self::RESOURCE.kind, false)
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
        trim(object, Self::RESOURCE.kind, true)
    }
}
