//! The devices that DRA drivers publish, and the claims that people write.

use crate::cache::kind::{Resource, Scope, Watched, stored_whole};
use crate::model::k8s::device::{DeviceObject, ResourceClaim, ResourceClaimSpec, Slice};

const fn resource(kind: &'static str, plural: &'static str, scope: Scope) -> Resource {
    Resource::new("resource.k8s.io/v1", kind, plural, scope).discovered()
}

stored_whole! { ResourceSlices: Slice = resource("ResourceSlice", "resourceslices", Scope::Cluster) }

pub struct ResourceClaimTemplates;

impl Watched for ResourceClaimTemplates {
    const RESOURCE: Resource = resource(
        "ResourceClaimTemplate",
        "resourceclaimtemplates",
        Scope::WorkloadNamespace,
    );
    type Object = DeviceObject<DeviceObject<ResourceClaimSpec>>;
    type Row = ResourceClaim;

    fn trim(template: Self::Object) -> Option<ResourceClaim> {
        Some(ResourceClaim::new(&template.metadata, &template.spec.spec))
    }
}

pub struct ResourceClaims;

impl Watched for ResourceClaims {
    const RESOURCE: Resource =
        resource("ResourceClaim", "resourceclaims", Scope::WorkloadNamespace);
    type Object = DeviceObject<ResourceClaimSpec>;
    type Row = ResourceClaim;

    /// Leaves out the claims that are generated for one pod: there are many, and no pod template names them.
    fn trim(DeviceObject { metadata, spec }: Self::Object) -> Option<ResourceClaim> {
        let is_a_pods = metadata.owner().is_some_and(|owner| owner.is("", "Pod"));
        (!is_a_pods).then(|| ResourceClaim::new(&metadata, &spec))
    }
}
