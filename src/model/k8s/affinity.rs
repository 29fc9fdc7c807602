//! A pod's affinity to nodes and to other pods.

use serde::Deserialize;

use super::selector::{Requirement, Selector};
use crate::model::Str;
use crate::model::map::Labels;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub(super) node_affinity: NodeAffinity,
    pub(super) pod_affinity: PodTerms,
    pub(super) pod_anti_affinity: PodTerms,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(super) struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub(super) required: Option<NodeTerms>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerms {
    #[serde(deserialize_with = "crate::model::or_default")]
    pub node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Vec<Requirement>,
    /// Only `metadata.name` can be matched.
    pub match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct PodTerms {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub(super) required: Vec<PodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub(super) preferred: Vec<WeightedPodTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WeightedPodTerm {
    pub(super) pod_affinity_term: PodTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<Str>,
    pub namespace_selector: Option<Selector>,
    pub match_label_keys: Vec<Str>,
    mismatch_label_keys: Vec<Str>,
    pub topology_key: Str,
}

impl PodTerm {
    /// Whether the term certainly matches a pod with these labels in `namespace`, the namespace of the term's pod.
    pub fn selects(&self, labels: &Labels, namespace: &Str) -> bool {
        let selector = self.label_selector.as_ref();
        let in_namespace = match &self.namespace_selector {
            Some(namespaces) => namespaces.is_empty(),
            None => self.namespaces.is_empty() || self.namespaces.contains(namespace),
        };
        selector.is_some_and(|selector| selector.matches(labels))
            && self.mismatch_label_keys.is_empty()
            && in_namespace
    }
}
