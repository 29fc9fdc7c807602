//! Whether an update returns to a pod template that the workload has had. Such an update is never denied.
//!
//! The cluster keeps earlier templates in the objects that a workload owns: ReplicaSets,
//! ControllerRevisions, or a CronJob's Jobs. It does not record which of them worked, so each counts.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;
use serde_json::Value;

use crate::model::Str;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::selector::equality_terms;
use crate::model::quantity::Quantity;
use crate::model::workload::defaulted::written;
use crate::model::workload::fingerprint::essence;
use crate::model::workload::{Kind, Workload};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rollback {
    #[default]
    No,
    Yes,
    /// The earlier revisions could not be read.
    Unknown,
}

/// Three hashes of a pod template, from the coarsest to the finest: its pod spec; that with its labels
/// and annotations; and the template exactly as it is stored, which even a restart changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digest([u64; 3]);

impl Digest {
    fn of(template: &Value) -> Self {
        let hash = |parts: &[&Value]| BuildHasherDefault::<DefaultHasher>::new().hash_one(parts);
        let (essence, annotations) = (essence(template), &template["metadata"]["annotations"]);
        let exact = hash(&[&essence["spec"], &essence["labels"], annotations]);
        let mut plain = written(essence);
        normalize(&mut plain);
        let spec = hash(&[&plain["spec"]]);
        let metadata = hash(&[&spec.into(), &plain["labels"], &plain["annotations"]]);
        Self([spec, metadata, exact])
    }

    /// `object` is the whole of `workload`.
    fn of_workload(workload: &Workload, object: &Value) -> Self {
        Self::of(workload.pod_sets[0].template_in(object))
    }

    /// `None` if the object is no revision of the workload with this uid.
    pub fn of_revision(object: &Value, workload_uid: &str) -> Option<Self> {
        let meta = Meta::deserialize(&object["metadata"]).ok()?;
        meta.owner().filter(|owner| owner.uid == workload_uid)?;
        let template = object.pointer("/spec/template");
        Some(Self::of(
            template.or(object.pointer("/data/spec/template"))?,
        ))
    }
}

/// Spells equal things alike, so that a manifest can be compared with what the API server has stored.
fn normalize(value: &mut Value) {
    let is_empty = |value: &Value| match value {
        Value::Object(entries) => entries.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => *value == "" || *value == false || *value == "0",
    };
    match value {
        Value::Object(entries) => entries.retain(|_, value| {
            normalize(value);
            !is_empty(value)
        }),
        Value::Array(items) => items.iter_mut().for_each(normalize),
        _ => {
            if let Ok(amount) = Quantity::deserialize(&*value) {
                *value = amount.milli().to_string().into();
            }
        }
    }
}

/// An update of a workload that keeps revisions.
#[derive(Clone, Debug)]
pub struct TemplateChange {
    pub kind: Kind,
    pub namespace: Str,
    pub uid: Str,
    /// The label selector that its revisions match.
    pub selector: String,
    old: Digest,
    new: Digest,
}

impl TemplateChange {
    /// Takes each version with its whole object. `None` if the update cannot be a rollback.
    pub fn of(old: (&Workload, &Value), new: (&Workload, &Value)) -> Option<Self> {
        let (Workload { kind, meta, .. }, stored) = old;
        kind.revision_kinds().first()?;
        let change = Self {
            kind: *kind,
            namespace: meta.namespace.clone(),
            uid: meta.uid.clone(),
            selector: equality_terms(&stored["spec"]["selector"]),
            old: Digest::of_workload(old.0, old.1),
            new: Digest::of_workload(new.0, new.1),
        };
        (change.old != change.new).then_some(change)
    }

    /// Whether the new template is among the revisions, going by the coarsest hash that the update
    /// changes. So a revert in Git is a rollback even if it has a new version label, and a restart
    /// is not one even though its pod spec is old.
    pub fn among(&self, revisions: &[Digest]) -> Rollback {
        let (old, new) = (self.old.0, self.new.0);
        let level = (0..new.len()).find(|level| old[*level] != new[*level]);
        let is_stored = |level: usize| revisions.iter().any(|it| it.0[level] == new[level]);
        if level.is_some_and(is_stored) {
            Rollback::Yes
        } else {
            Rollback::No
        }
    }
}

#[cfg(test)]
mod tests {
    use testbed::objects::{Edit, deployment};

    use super::*;

    #[test]
    fn only_a_return_to_what_a_revision_has_is_a_rollback() {
        let of = |limits: &str, metadata: &str| {
            let edit = format!("spec: {{template: {{metadata: {{{metadata}}}}}}}");
            deployment("api").limits(limits).with(&edit)
        };
        let restarted =
            |time: &str| format!("annotations: {{kubectl.kubernetes.io/restartedAt: {time}}}");
        let (first, second) = (of("cpu: 500m", ""), of("cpu: 2", ""));
        let checked = of("cpu: 500m", "annotations: {checksum: a}");
        let again = of("cpu: 500m", &restarted("noon"));
        let defaulted = first.clone().pod("dnsPolicy: ClusterFirst");
        for (name, earlier, old, new, expected) in [
            ("an undo", &first, &second, first.clone(), Rollback::Yes),
            (
                "a manifest",
                &defaulted,
                &second,
                of("cpu: 0.5", ""),
                Rollback::Yes,
            ),
            (
                "a revert",
                &first,
                &second,
                of("cpu: 500m", "labels: {version: c}"),
                Rollback::Yes,
            ),
            (
                "an undone checksum",
                &first,
                &checked,
                first.clone(),
                Rollback::Yes,
            ),
            (
                "an undone restart",
                &first,
                &again,
                first.clone(),
                Rollback::Yes,
            ),
            (
                "a new size",
                &first,
                &second,
                of("cpu: 3", ""),
                Rollback::No,
            ),
            (
                "a new checksum",
                &second,
                &first,
                checked.clone(),
                Rollback::No,
            ),
            ("a restart", &second, &first, again.clone(), Rollback::No),
            (
                "a second restart",
                &first,
                &again,
                of("cpu: 500m", &restarted("dusk")),
                Rollback::No,
            ),
        ] {
            let parse = |object: &Value| Workload::parse(Kind::Deployment, object).unwrap();
            let stored = [earlier, old].map(|it| Digest::of_workload(&parse(it), it));
            let change = TemplateChange::of((&parse(old), old), (&parse(&new), &new)).unwrap();
            assert_eq!(change.among(&stored), expected, "{name}");
        }
    }
}
