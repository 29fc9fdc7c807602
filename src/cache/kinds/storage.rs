//! The volume claims that are not bound, and the StorageClasses that could bind them.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;
use crate::model::meta::Meta;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimObject {
    metadata: Meta,
    spec: ClaimSpec,
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    storage_class_name: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    phase: Str,
}

#[derive(Clone, PartialEq)]
pub struct UnboundClaim {
    pub name: Str,
    pub uid: Str,
    /// `None` asks for the default class, and `""` for a volume that has no class.
    pub class: Option<Str>,
}

pub struct UnboundClaims;

impl Watched for UnboundClaims {
    const RESOURCE: Resource = Resource::new(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        Scope::WorkloadNamespace,
    )
    .optional();
    type Object = ClaimObject;
    type Row = UnboundClaim;

    fn trim(claim: ClaimObject) -> Option<UnboundClaim> {
        (claim.status.phase != "Bound").then_some(UnboundClaim {
            name: claim.metadata.name,
            uid: claim.metadata.uid,
            class: claim.spec.storage_class_name,
        })
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct StorageClass {
    pub provisioner: Str,
}

pub struct StorageClasses;

impl Watched for StorageClasses {
    const RESOURCE: Resource = Resource::new(
        "storage.k8s.io/v1",
        "StorageClass",
        "storageclasses",
        Scope::Cluster,
    )
    .optional();
    type Object = StorageClass;
    type Row = StorageClass;

    fn trim(class: StorageClass) -> Option<StorageClass> {
        Some(class)
    }
}
