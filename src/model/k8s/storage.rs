//! Volume claims, and the templates that they are made from.

use serde::Deserialize;

use super::meta::Meta;
use crate::model::Str;
use crate::model::map::Resources;
use crate::model::quantity::Quantity;

/// The predecessor of `storageClassName`. It wins if both are set.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// A PersistentVolumeClaim, or a template for some.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimObject {
    pub metadata: Meta,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    access_modes: Vec<Str>,
    resources: ClaimResources,
    storage_class_name: Option<Str>,
    pub volume_name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimResources {
    requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimStatus {
    pub phase: Str,
}

/// Who can use a claim at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    OnePod,
    OneNode,
    Shared,
}

impl ClaimObject {
    /// `None` asks for the default class, and `""` for a volume that has no class.
    pub fn class(&self) -> Option<Str> {
        let annotated = self.metadata.annotations.get(CLASS_ANNOTATION);
        annotated.or(self.spec.storage_class_name.as_ref()).cloned()
    }

    pub fn size(&self) -> Quantity {
        self.spec.resources.requests.of("storage")
    }

    pub fn access(&self) -> Access {
        match &self.spec.access_modes[..] {
            [mode] if mode == "ReadWriteOncePod" => Access::OnePod,
            [mode] if mode == "ReadWriteOnce" => Access::OneNode,
            _ => Access::Shared,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "ClaimObject")]
pub struct ClaimTemplate {
    pub name: Str,
    pub class: Option<Str>,
    pub size: Quantity,
}

impl From<ClaimObject> for ClaimTemplate {
    fn from(claim: ClaimObject) -> Self {
        Self {
            class: claim.class(),
            size: claim.size(),
            name: claim.metadata.name,
        }
    }
}

/// The claims that a StatefulSet makes: one of each template for each ordinal.
#[derive(Clone, Debug, PartialEq)]
pub struct SetClaims {
    pub templates: Vec<ClaimTemplate>,
    pub first_ordinal: i64,
}

impl SetClaims {
    /// The names of the claims of the set's first `replicas` pods.
    pub fn names(&self, set: &str, replicas: i64) -> impl Iterator<Item = String> {
        (self.first_ordinal..self.first_ordinal + replicas).flat_map(move |ordinal| {
            self.templates
                .iter()
                .map(move |template| format!("{}-{set}-{ordinal}", template.name))
        })
    }

    /// Which template a claim of this name is from, if it is for one of the set's first `replicas` pods.
    pub fn template_of<'a>(&self, claim: &'a str, set: &str, replicas: i64) -> Option<&'a str> {
        let (stem, ordinal) = claim.rsplit_once('-')?;
        let index = ordinal.parse::<i64>().ok()? - self.first_ordinal;
        let template = stem.strip_suffix(set)?.strip_suffix('-')?;
        (0..replicas).contains(&index).then_some(template)
    }
}
