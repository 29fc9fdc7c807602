//! The objects and images that a pod template names, and that its pods need.

use std::fmt;

use serde_json::Value;

use crate::model::Str;
use crate::model::k8s::image;
use crate::model::workload::uses;

pub const IMAGE: &str = "image";
pub const REPOSITORY: &str = "repository";

#[derive(Clone, Debug, PartialEq)]
pub struct NamedObject {
    /// A kind such as `Secret`, or `IMAGE` or `REPOSITORY`.
    pub kind: &'static str,
    /// Empty if the kubelet's error names only a key.
    pub name: Str,
    pub key: Option<Str>,
}

impl NamedObject {
    pub fn new(kind: &'static str, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
            key: None,
        }
    }

    pub fn with_key(self, key: &str) -> Self {
        Self {
            key: Some(key.into()),
            ..self
        }
    }

    pub fn repository(image: &str) -> Self {
        Self::new(REPOSITORY, image::repository(image))
    }

    pub fn may_be(&self, other: &Self) -> bool {
        (self.kind, &self.key) == (other.kind, &other.key)
            && (self.name.is_empty() || self.name == other.name)
    }
}

impl fmt::Display for NamedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, key } = self;
        match key {
            Some(key) if name.is_empty() => write!(f, "the key \"{key}\" of a {kind}"),
            Some(key) => write!(f, "the key \"{key}\" of {kind} \"{name}\""),
            None if [IMAGE, REPOSITORY].contains(kind) => write!(f, "the {kind} \"{name}\""),
            None => write!(f, "{kind} \"{name}\""),
        }
    }
}

pub fn in_spec(spec: &Value) -> Vec<NamedObject> {
    let of_use = |used: uses::Use| NamedObject {
        key: used.key.map(Str::from),
        ..NamedObject::new(used.kind.names().0, &used.name)
    };
    let used = uses::of_pod(&Value::Null, spec, "");
    let mut all: Vec<NamedObject> = used.into_iter().map(of_use).collect();
    let texts = |list: &'static str, pointer: &'static str| {
        let items = spec[list].as_array().into_iter().flatten();
        items.filter_map(move |item| item.pointer(pointer)?.as_str())
    };
    let images = texts("initContainers", "/image")
        .chain(texts("containers", "/image"))
        .chain(texts("volumes", "/image/reference"));
    all.extend(images.flat_map(|image| {
        [
            NamedObject::new(IMAGE, image),
            NamedObject::repository(image),
        ]
    }));
    for (kind, field) in [
        ("PriorityClass", "priorityClassName"),
        ("RuntimeClass", "runtimeClassName"),
    ] {
        all.extend(
            spec[field]
                .as_str()
                .map(|name| NamedObject::new(kind, name)),
        );
    }
    for (kind, pointer) in [
        ("ResourceClaim", "/resourceClaimName"),
        ("ResourceClaimTemplate", "/resourceClaimTemplateName"),
    ] {
        all.extend(texts("resourceClaims", pointer).map(|name| NamedObject::new(kind, name)));
    }
    all
}
