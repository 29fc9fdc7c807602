//! The workloads whose pods' requests a VerticalPodAutoscaler changes.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;
use crate::model::k8s::meta::Reference;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VpaObject {
    spec: VpaSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VpaSpec {
    target_ref: Reference,
    update_policy: UpdatePolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdatePolicy {
    update_mode: Str,
}

pub struct VerticalAutoscalers;

impl Watched for VerticalAutoscalers {
    const RESOURCE: Resource = Resource::new(
        "autoscaling.k8s.io/v1",
        "VerticalPodAutoscaler",
        "verticalpodautoscalers",
        Scope::WorkloadNamespace,
    )
    .discovered();
    type Object = VpaObject;
    type Row = Reference;

    fn trim(VpaObject { spec }: VpaObject) -> Option<Reference> {
        (spec.update_policy.update_mode != "Off").then_some(spec.target_ref)
    }
}
