//! The long-running pods, whose quota will not be freed by their finishing.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::resources::held_pod::HeldPod;

pub struct HeldPods;

impl Watched for HeldPods {
    const RESOURCE: Resource = Resource::new("v1", "Pod", "pods", Scope::WorkloadNamespace)
        .having("status.phase!=Succeeded,status.phase!=Failed");
    type Object = HeldPod;
    type Row = HeldPod;

    fn trim(pod: HeldPod) -> Option<HeldPod> {
        pod.holder.is_some().then_some(pod)
    }
}
