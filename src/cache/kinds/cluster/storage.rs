//! PersistentVolumeClaims, PersistentVolumes and StorageClasses.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::cache::interner::Interner;
use crate::cache::kind::{Resource, Scope, Watched};
use crate::cache::store::Store;
use crate::model::Str;
use crate::model::k8s::affinity::{NodeTerm, NodeTerms};
use crate::model::k8s::meta::{Conditions, Meta};
use crate::model::k8s::release::Release;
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
    /// `None` for a bound claim that has no signal, as nearly all are.
    pub detail: Option<Box<ClaimDetail>>,
}

/// What the watcher needs to set a signal on a claim, and to remove it.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimDetail {
    pub resource_version: Str,
    pub release: Release,
    pub conditions: Conditions,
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
        let (meta, status) = (&claim.metadata, &claim.status);
        let is_bound = status.phase == "Bound";
        let detail = || ClaimDetail {
            resource_version: meta.resource_version.clone(),
            release: Release::of(meta),
            conditions: status.conditions.clone(),
        };
        Some(VolumeClaim {
            class: claim.class(),
            bytes: claim.size().scheduler_units("storage"),
            access: claim.access(),
            is_deleting: meta.is_deleting(),
            binding: if is_bound {
                Binding::Bound(claim.spec.volume_name.as_str().into())
            } else {
                Binding::Unbound(meta.uid.as_str().into())
            },
            detail: (!is_bound || status.conditions.has_signal()).then(|| Box::new(detail())),
        })
    }
}

impl VolumeClaim {
    pub fn is_bound(&self) -> bool {
        matches!(self.binding, Binding::Bound(_))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeObject {
    spec: VolumeSpec,
    status: VolumeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeStatus {
    phase: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
    storage_class_name: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeTerms>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct VolumeTraits {
    /// The nodes that can reach the volume, unless all can.
    pub affinity: Option<Vec<NodeTerm>>,
    /// The class of a volume that no claim has taken. It serves claims of that class even if there is no such StorageClass.
    pub free_class: Option<Str>,
}

/// The PersistentVolumes that have any traits. Equal ones, as in one zone, are stored once.
pub struct Volumes;

impl Watched for Volumes {
    const RESOURCE: Resource = Resource::new(
        "v1",
        "PersistentVolume",
        "persistentvolumes",
        Scope::Cluster,
    )
    .optional();
    type Object = VolumeObject;
    type Row = Arc<VolumeTraits>;

    fn trim(VolumeObject { spec, status }: VolumeObject) -> Option<Arc<VolumeTraits>> {
        static TRAITS: LazyLock<Mutex<Interner<VolumeTraits>>> = LazyLock::new(Interner::new);
        let is_free = matches!(status.phase.as_str(), "" | "Pending" | "Available");
        let mut traits = Arc::new(VolumeTraits {
            affinity: spec.node_affinity.required.map(|it| it.node_selector_terms),
            free_class: spec.storage_class_name.filter(|_| is_free),
        });
        TRAITS.lock().share(&mut traits);
        (traits.affinity.is_some() || traits.free_class.is_some()).then_some(traits)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassObject {
    metadata: Meta,
    provisioner: Str,
    volume_binding_mode: Str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    pub name: Str,
    pub provisioner: Str,
    /// Its claims are bound only once a pod mounts them.
    pub waits_for_a_pod: bool,
    /// The creation time, if it is a default class. Of several defaults, Kubernetes uses the newest.
    pub default_since: Option<Timestamp>,
}

pub struct StorageClasses;

impl Store<StorageClasses> {
    /// The name of the class that a claim gets if it names none.
    pub fn default_class(&self) -> Option<Str> {
        let defaults = self.filter(|class| class.default_since.is_some());
        let newest = defaults.iter().rev().max_by_key(|it| it.default_since)?;
        Some(newest.name.clone())
    }
}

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
            waits_for_a_pod: class.volume_binding_mode == "WaitForFirstConsumer",
        })
    }
}
