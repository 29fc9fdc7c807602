//! The devices that DRA drivers publish, and the claims that people write.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::device::{DeviceObject, ResourceClaim, ResourceClaimSpec, Slice};

const fn resource(kind: &'static str, plural: &'static str, scope: Scope) -> Resource {
    Resource::new("resource.k8s.io/v1", kind, plural, scope).discovered()
}

pub struct ResourceSlices;

impl Watched for ResourceSlices {
    const RESOURCE: Resource = resource("ResourceSlice", "resourceslices", Scope::Cluster);
    type Object = Slice;
    type Row = Slice;

    fn trim(slice: Slice) -> Option<Slice> {
        Some(slice)
    }
}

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

    /// Those that are made for one pod are many, and no template names them.
    fn trim(DeviceObject { metadata, spec }: Self::Object) -> Option<ResourceClaim> {
        let is_a_pods = metadata.owner().is_some_and(|owner| owner.is("", "Pod"));
        (!is_a_pods).then(|| ResourceClaim::new(&metadata, &spec))
    }
}
