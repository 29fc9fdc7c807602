//! The labels and annotations by which Helm, Argo CD, Flux and kubectl identify what they installed together.

use super::meta::Meta;
use crate::model::Str;

const LABELS: [&str; 5] = [
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "applyset.kubernetes.io/part-of",
];
const ANNOTATIONS: [&str; 2] = [HELM_RELEASE, "argocd.argoproj.io/tracking-id"];
/// Helm puts this annotation on every object that it applies, except hooks.
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// The release names that an object carries, each with the key that gave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Release(Vec<(&'static str, Str)>);

impl Release {
    pub fn of(meta: &Meta) -> Self {
        let labels = LABELS.map(|key| Some((key, meta.labels.text(key)?)));
        let annotations =
            ANNOTATIONS.map(|key| Some((key, meta.annotations.text(key)?.split(':').next()?)));
        let names = labels.into_iter().chain(annotations).flatten();
        Self(names.map(|(key, name)| (key, name.into())).collect())
    }

    /// Whether `of` reads this label or annotation.
    pub fn reads_key(key: &str) -> bool {
        LABELS.contains(&key) || ANNOTATIONS.contains(&key)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.iter().any(|name| other.0.contains(name))
    }

    pub fn is_unnamed(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the release names of another object that is applied together with this one.
    pub fn include(&mut self, other: Self) {
        for name in other.0 {
            if !self.0.contains(&name) {
                self.0.push(name);
            }
        }
    }

    /// Whether a deploy tool manages the object, and so may apply other objects with it.
    pub fn is_managed(meta: &Meta) -> bool {
        let by_tool = ["app.kubernetes.io/managed-by", "helm.sh/chart"];
        !Self::of(meta).is_unnamed() || by_tool.iter().any(|key| meta.labels.has(key))
    }
}
