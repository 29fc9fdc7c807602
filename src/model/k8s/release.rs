//! The marks by which deploy tools tell what they installed together.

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
/// Helm puts this annotation on all that it applies, except hooks.
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Release(Vec<(&'static str, Str)>);

impl Release {
    pub fn of(meta: &Meta) -> Self {
        let labels = LABELS.map(|key| Some((key, meta.labels.text(key)?)));
        let annotations =
            ANNOTATIONS.map(|key| Some((key, meta.annotations.text(key)?.split(':').next()?)));
        let marks = labels.into_iter().chain(annotations).flatten();
        Self(marks.map(|(key, name)| (key, name.into())).collect())
    }

    /// Whether a label or an annotation is one that `of` reads.
    pub fn is_mark(key: &str) -> bool {
        LABELS.contains(&key) || ANNOTATIONS.contains(&key)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.iter().any(|mark| other.0.contains(mark))
    }

    pub fn is_unmarked(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the marks of another object that is applied with it.
    pub fn include(&mut self, other: Self) {
        for mark in other.0 {
            if !self.0.contains(&mark) {
                self.0.push(mark);
            }
        }
    }

    /// Whether a deploy tool brings the object, and so maybe others with it.
    pub fn marks(meta: &Meta) -> bool {
        let by_tool = ["app.kubernetes.io/managed-by", "helm.sh/chart"];
        !Self::of(meta).is_unmarked() || by_tool.iter().any(|key| meta.labels.has(key))
    }
}
