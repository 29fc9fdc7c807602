//! Volume claims, and the templates that they are made from.

use serde::Deserialize;

use super::meta::{Conditions, Meta};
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
    pub conditions: Conditions,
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
    /// The name of one claim of the set's pod at this index.
    pub fn name(&self, template: &ClaimTemplate, set: &str, index: i64) -> String {
        format!("{}-{set}-{}", template.name, self.first_ordinal + index)
    }

    /// The names of the claims of the set's first `replicas` pods.
    pub fn names(&self, set: &str, replicas: i64) -> impl Iterator<Item = String> {
        (0..replicas).flat_map(move |index| {
            let templates = self.templates.iter();
            templates.map(move |template| self.name(template, set, index))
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
