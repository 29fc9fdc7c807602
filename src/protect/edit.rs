//! Adds and removes the labels and annotations that protect a pod.

use std::collections::BTreeMap;

use crate::model::map::Labels;
use crate::model::names;
use crate::policy::Protection;

/// Keys to set, or with `None` to remove.
#[derive(Debug, Default, PartialEq)]
pub struct Edit {
    pub labels: BTreeMap<String, Option<String>>,
    pub annotations: BTreeMap<String, Option<String>>,
}

impl Edit {
    /// The edit as a merge patch that applies only to this resourceVersion.
    pub fn patch_of(&self, version: &str) -> serde_json::Value {
        serde_json::json!({"metadata": {"resourceVersion": version, "labels": self.labels, "annotations": self.annotations}})
    }
}

/// Adds the keys that the pod lacks, and lists them in `plimsoll.dev/added` so that `remove` touches no others.
pub fn add(labels: &Labels, annotations: &Labels, protection: &Protection) -> Edit {
    let mut edit = Edit::default();
    if annotations.has(names::ADDED) {
        return edit;
    }
    let wanted = protection
        .annotations
        .iter()
        .filter(|(key, value)| value.is_some() && !annotations.has(&key.0));
    edit.annotations
        .extend(wanted.map(|(key, value)| (key.0.clone(), value.clone())));
    if !labels.has(names::PROTECTED) {
        edit.labels
            .insert(names::PROTECTED.into(), Some("true".into()));
    }
    let added: BTreeMap<_, _> = edit.labels.iter().chain(&edit.annotations).collect();
    edit.annotations
        .insert(names::ADDED.into(), serde_json::to_string(&added).ok());
    if annotations.has(names::RELEASED) {
        edit.annotations.insert(names::RELEASED.into(), None);
    }
    edit
}

/// Removes the keys that `add` added, except one whose value someone has changed since.
pub fn remove(labels: &Labels, annotations: &Labels) -> Edit {
    let added: Labels = annotations
        .text(names::ADDED)
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default();
    let removals = |present: &Labels, always: &[&str]| {
        let keys = present
            .iter()
            .filter(|(key, value)| always.contains(key) || added.get(key) == Some(value));
        keys.map(|(key, _)| (key.to_owned(), None))
            .collect::<BTreeMap<_, _>>()
    };
    let mut edit = Edit {
        labels: removals(labels, &[names::BLOCK_DRAIN]),
        annotations: removals(annotations, &[names::ADDED, names::RELEASED]),
    };
    edit.labels
        .retain(|key, _| key.starts_with("plimsoll.dev/"));
    edit
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(map: &Labels, changes: &BTreeMap<String, Option<String>>) -> Labels {
        let kept = map.iter().filter(|(key, _)| !changes.contains_key(*key));
        let set = changes
            .iter()
            .filter_map(|(key, value)| Some((key.as_str(), value.as_deref()?.into())));
        kept.map(|(key, value)| (key, value.clone()))
            .chain(set)
            .collect()
    }

    #[test]
    fn removing_undoes_adding_whatever_the_author_set() {
        let protection = Protection::default();
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut some = |keys: Vec<&str>| -> Labels {
                keys.into_iter()
                    .filter_map(|key| Some((key, (*["true", "false"].get(rng.usize(..4))?).into())))
                    .collect()
            };
            let keys = protection.annotations.keys().map(|key| key.0.as_str());
            let annotations = some(keys.chain(["own"]).collect());
            let labels = some(vec![names::PROTECTED, "app", "karpenter.sh/do-not-disrupt"]);
            let edit = add(&labels, &annotations, &protection);
            let with_labels = apply(&labels, &edit.labels);
            let with_annotations = apply(&annotations, &edit.annotations);
            assert!(
                annotations
                    .iter()
                    .all(|(key, value)| with_annotations.get(key) == Some(value))
            );
            assert_eq!(
                add(&with_labels, &with_annotations, &protection),
                Edit::default()
            );
            let undo = remove(&with_labels, &with_annotations);
            assert_eq!(apply(&with_labels, &undo.labels), labels);
            assert_eq!(apply(&with_annotations, &undo.annotations), annotations);
        }
    }
}
