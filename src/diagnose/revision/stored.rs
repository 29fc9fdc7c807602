//! A workload's revisions as the cluster stores them: ReplicaSets, or ControllerRevisions.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::changes::Comparison;
use super::hosts::{self, Host};
use crate::model::Str;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::pod::Pod;
use crate::model::workload::fingerprint::Fingerprint;

/// A workload keeps ten by default.
const MOST_KEPT: usize = 12;

/// One ReplicaSet or ControllerRevision.
pub struct StoredRevision {
    meta: Meta,
    number: i64,
    template: Value,
}

impl StoredRevision {
    /// Also returns the uid of its workload. `None` if it has none, or is not a revision.
    pub fn of(mut object: Value) -> Option<(Str, Self)> {
        let meta = Meta::deserialize(&object["metadata"]).ok()?;
        let workload = meta.owner()?.uid.clone();
        let (number, template) = match meta.annotations.text("deployment.kubernetes.io/revision") {
            Some(number) => (number.parse().ok()?, "/spec/template"),
            None => (object["revision"].as_i64()?, "/data/spec/template"),
        };
        let template = object.pointer_mut(template)?.take();
        Some((
            workload,
            Self {
                meta,
                number,
                template,
            },
        ))
    }
}

/// An earlier revision whose template differs from the current one.
#[derive(Debug)]
pub struct Earlier {
    name: Str,
    pub template: Fingerprint,
    pub comparison: Arc<Comparison>,
}

impl Earlier {
    pub fn has(&self, pod: &Pod) -> bool {
        let labels = ["pod-template-hash", "controller-revision-hash"];
        let mut hashes = labels.into_iter().filter_map(|key| pod.labels.text(key));
        hashes.any(|hash| self.name.ends_with(hash))
    }
}

/// What the stored revisions show about the current template. The templates themselves are not kept.
#[derive(Debug)]
pub struct Revisions {
    pub template: Fingerprint,
    /// When the first revision with this template was made.
    pub created: Timestamp,
    /// The workload is returning to this template, through a rollback or a restart.
    pub is_return: bool,
    /// Newest first.
    pub earlier: Vec<Earlier>,
    pub hosts: Arc<[Host]>,
}

impl Revisions {
    /// `None` if no revision has this template yet.
    pub fn of(template: Fingerprint, mut stored: Vec<StoredRevision>) -> Option<Self> {
        stored.sort_by_key(|revision| -revision.number);
        let (same, others): (Vec<_>, Vec<_>) = stored
            .iter()
            .partition(|revision| Fingerprint::of(&revision.template) == template);
        let current = same.first()?;
        let created = same.iter().map(|it| it.meta.creation_timestamp).min()?;
        let annotations = &current.meta.annotations;
        let earlier = others.iter().take(MOST_KEPT).map(|revision| Earlier {
            name: revision.meta.name.clone(),
            template: Fingerprint::of(&revision.template),
            comparison: Arc::new(Comparison::of(&revision.template, &current.template)),
        });
        Some(Self {
            template,
            created,
            is_return: same.len() > 1
                || annotations.has("deployment.kubernetes.io/revision-history")
                || others.iter().any(|it| it.meta.creation_timestamp > created),
            earlier: earlier.collect(),
            hosts: hosts::of(&current.template).into(),
        })
    }
}
