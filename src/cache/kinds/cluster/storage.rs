//! Volume claims, the volumes that only some nodes can reach, and StorageClasses.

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

/// A cluster has a great many, so it is kept small.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeClaim {
    /// `None` asks for the default class, and `""` for a volume that has no class.
    pub class: Option<Str>,
    pub bytes: i64,
    pub access: Access,
    pub binding: Binding,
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

/// The node affinity of each PersistentVolume that has one. The volumes of a zone share theirs.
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
        let mut terms = volume
            .spec
            .node_affinity
            .required?
            .node_selector_terms
            .into();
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
    /// If it is a default, when it was made. Of several, the newest wins.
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

    fn trim(
        ClassObject {
            metadata,
            provisioner,
        }: ClassObject,
    ) -> Option<StorageClass> {
        let marks = [
            "storageclass.kubernetes.io/is-default-class",
            "storageclass.beta.kubernetes.io/is-default-class",
        ];
        let is_default = marks.iter().any(|mark| metadata.annotations.is_true(mark));
        Some(StorageClass {
            default_since: is_default.then_some(metadata.creation_timestamp),
            name: metadata.name,
            provisioner,
        })
    }
}
