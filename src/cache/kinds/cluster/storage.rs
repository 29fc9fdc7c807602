//! PersistentVolumeClaims, the node affinity of PersistentVolumes, and StorageClasses.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::cache::interner::Interner;
use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;
use crate::model::k8s::affinity::{NodeTerm, NodeTerms};
use crate::model::k8s::meta::Meta;
use crate::model::k8s::storage::{Access, ClaimObject};

/// A PersistentVolumeClaim. A cluster can have a great many, so few fields are kept.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeClaim {
    /// `None` asks for the default class, and `""` for a volume that has no class.
    pub class: Option<Str>,
    pub bytes: i64,
    pub access: Access,
    pub binding: Binding,
    /// It stays while pods use it, but no new pod can.
    pub is_deleting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    /// With the volume's name.
    Bound(Box<str>),
    /// With the claim's uid, which its Events name.
    Unbound(Box<str>),
}

pub struct Claims;

impl Watched for Claims {
    const RESOURCE: Resource = Resource::new(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        Scope::WorkloadNamespace,
    )
    .optional();
    type Object = ClaimObject;
    type Row = VolumeClaim;

    fn trim(claim: ClaimObject) -> Option<VolumeClaim> {
        Some(VolumeClaim {
            class: claim.class(),
            bytes: claim.size().scheduler_units("storage"),
            access: claim.access(),
            is_deleting: claim.metadata.is_deleting(),
            binding: match claim.status.phase.as_str() {
                "Bound" => Binding::Bound(claim.spec.volume_name.as_str().into()),
                _ => Binding::Unbound(claim.metadata.uid.as_str().into()),
            },
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeObject {
    spec: VolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeTerms>,
}

/// The node affinity of each PersistentVolume that has one. Equal affinities, as in one zone, are stored once.
pub struct VolumeAffinities;

impl Watched for VolumeAffinities {
    const RESOURCE: Resource = Resource::new(
        "v1",
        "PersistentVolume",
        "persistentvolumes",
        Scope::Cluster,
    )
    .optional();
    type Object = VolumeObject;
    type Row = Arc<[NodeTerm]>;

    fn trim(volume: VolumeObject) -> Option<Arc<[NodeTerm]>> {
        static TERMS: LazyLock<Mutex<Interner<[NodeTerm]>>> = LazyLock::new(Interner::new);
        let required = volume.spec.node_affinity.required?;
        let mut terms = required.node_selector_terms.into();
        TERMS.lock().share(&mut terms);
        Some(terms)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassObject {
    metadata: Meta,
    provisioner: Str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    pub name: Str,
    pub provisioner: Str,
    /// The creation time, if it is a default class. Of several defaults, Kubernetes uses the newest.
    pub default_since: Option<Timestamp>,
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
    type Object = ClassObject;
    type Row = StorageClass;

    fn trim(class: ClassObject) -> Option<StorageClass> {
        let metadata = class.metadata;
        let keys = [
            "storageclass.kubernetes.io/is-default-class",
            "storageclass.beta.kubernetes.io/is-default-class",
        ];
        let is_default = keys.iter().any(|key| metadata.annotations.is_true(key));
        Some(StorageClass {
            default_since: is_default.then_some(metadata.creation_timestamp),
            name: metadata.name,
            provisioner: class.provisioner,
        })
    }
}
