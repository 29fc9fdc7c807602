//! Takes a snapshot of an object that is not a built-in workload, from its status and its pods' problems.

use jiff::Timestamp;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;

use super::snapshot::{self, Snapshot, StatusLevel, StatusMessage};
use crate::cli::other_kind::{self, OtherKind};
use crate::cli::targets::{self, View};
use crate::client::owners::Owners;
use crate::diagnose::record::Observation;
use crate::diagnose::{Assessment, PodGroup, outlook};
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;
use crate::model::k8s::meta::{Meta, Reference};
use crate::model::names;
use crate::model::workload::custom::reports::ReportedProgress;

/// How long a controller may take to answer a changed spec with a new status and new children.
const REACTION_TIME: Duration = Duration::seconds(15);
const NO_CONDITION: &str = "it has no Ready, Complete or Failed condition";

pub struct OtherKindReader<'a> {
    pub client: &'a Client,
    pub view: &'a View<'a>,
    pub owners: &'a Owners,
    /// When the wait began.
    pub started: Timestamp,
    /// The object was not named on the command line, so it passes if it has no condition to wait for.
    pub needs_no_condition: bool,
}

impl OtherKindReader<'_> {
    pub async fn snapshot(&self, kind: &OtherKind, object: &Value) -> Snapshot {
        let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
        let is_surely_current =
            meta.generation <= 1 || other_kind::is_status_current(object) == Some(true);
        let delay = if is_surely_current {
            Duration::default()
        } else {
            REACTION_TIME
        };
        let progress = kind.progress(object);
        let done = match &progress {
            Some(progress) => matches!(progress, ReportedProgress::Ready),
            None => self.needs_no_condition,
        };
        let info = |text: String| Some((text, StatusLevel::Info));
        let status = match progress {
            Some(ReportedProgress::Ready) => None,
            Some(ReportedProgress::Failed(text)) => Some((text, StatusLevel::Failed(delay))),
            Some(ReportedProgress::Failing(text)) => Some((text, StatusLevel::Retrying)),
            Some(ReportedProgress::Pending) => info(other_kind::why_not_ready(object)),
            None if done => info(format!("{NO_CONDITION}, so it is not waited for")),
            None => info(format!("{NO_CONDITION} yet")),
        };
        let reference = Reference::new(&kind.api_version, &kind.name, &meta.name, &meta.uid);
        Snapshot {
            assessment: Assessment {
                done,
                ..self.of_children(&reference, &meta).await
            },
            revision: snapshot::generation(&meta),
            created: meta.creation_timestamp,
            is_finished: false,
            status: status.map(|(text, level)| StatusMessage { text, level }),
        }
    }

    async fn children(&self, meta: &Meta) -> Vec<PodGroup> {
        let groups = targets::groups(self.view.cache);
        let mut children = Vec::new();
        for group in groups.filter(|group| group.namespace == meta.namespace) {
            let Some(owner) = &group.owner else { continue };
            let top = self
                .owners
                .top(&group.namespace, &group.reference, Some(owner));
            let top = top.await;
            if owner.uid == meta.uid || top.is_ok_and(|top| top.reference.uid == meta.uid) {
                children.push(group);
            }
        }
        children
    }

    /// Adds up the children. After a change of spec, only the problems of the newest children count.
    async fn of_children(&self, top: &Reference, meta: &Meta) -> Assessment {
        let children = self.children(meta).await;
        let newest = children
            .iter()
            .map(snapshot::created)
            .max()
            .unwrap_or_default();
        let (mut seen, mut total) = (Observation::default(), Assessment::default());
        for child in &children {
            let assessment = targets::assess(self.client, self.view, child, top).await;
            total.working += assessment.working;
            total.desired += assessment.desired;
            if meta.generation <= 1 || !REACTION_TIME.has_passed(snapshot::created(child), newest) {
                seen.include(assessment.problem.as_ref(), None);
            }
        }
        total.problem = seen.problem.map(|mut problem| {
            outlook::under_an_operator(&mut problem, meta.generation > 1 && newest < self.started);
            if let Some(text) = meta.annotations.text(names::PATIENCE) {
                problem.own_patience = Some(Patience::annotated(text));
            }
            problem
        });
        total
    }
}
