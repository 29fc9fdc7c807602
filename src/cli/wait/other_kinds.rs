//! A look at an object that is no built-in workload: its own status, and the trouble of the pods that it makes.

use jiff::Timestamp;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;

use super::snapshot::{self, Snapshot, Statement, Weight};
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

/// A controller answers a new spec within this time, with a new status and new children.
const REACTION: Duration = Duration::seconds(15);
const NO_CONDITION: &str = "it has no Ready, Complete or Failed condition";

pub struct OtherKindSnapshot<'a> {
    pub client: &'a Client,
    pub view: &'a View<'a>,
    pub owners: &'a Owners,
    /// When the wait began.
    pub started: Timestamp,
    /// It was not asked for by name, so that it passes if it has no condition to wait for.
    pub may_be_silent: bool,
}

impl OtherKindSnapshot<'_> {
    pub async fn at(&self, kind: &OtherKind, object: &Value) -> Snapshot {
        let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
        let is_surely_current =
            meta.generation <= 1 || other_kind::is_status_current(object) == Some(true);
        let delay = if is_surely_current {
            Duration::default()
        } else {
            REACTION
        };
        let says = |words: String, weight| Some(Statement { words, weight });
        let (done, statement) = match kind.progress(object) {
            Some(ReportedProgress::Ready) => (true, None),
            Some(ReportedProgress::Failed(words)) => (false, says(words, Weight::Failed(delay))),
            Some(ReportedProgress::Failing(words)) => (false, says(words, Weight::Failing)),
            Some(ReportedProgress::Pending) => (
                false,
                says(
                    other_kind::unreadiness(object).unwrap_or("not ready yet".into()),
                    Weight::Remark,
                ),
            ),
            None if self.may_be_silent => (
                true,
                says(
                    format!("{NO_CONDITION}, so it is not waited for"),
                    Weight::Remark,
                ),
            ),
            None => (false, says(format!("{NO_CONDITION} yet"), Weight::Remark)),
        };
        let reference = Reference::new(&kind.api_version, &kind.name, &meta.name, &meta.uid);
        Snapshot {
            assessment: Assessment {
                done,
                ..self.of_children(&reference, &meta).await
            },
            seen_revision: format!("{}/{}", meta.uid, meta.generation),
            made: meta.creation_timestamp,
            has_ended: false,
            statement,
        }
    }

    async fn children(&self, meta: &Meta) -> Vec<PodGroup> {
        let cache = self.view.cache;
        let groups = cache
            .group_uids()
            .into_iter()
            .filter_map(|uid| cache.group(&uid));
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

    /// Older children may be of an earlier spec.
    async fn of_children(&self, top: &Reference, meta: &Meta) -> Assessment {
        let children = self.children(meta).await;
        let newest = children
            .iter()
            .map(snapshot::made)
            .max()
            .unwrap_or_default();
        let (mut seen, mut total) = (Observation::default(), Assessment::default());
        for child in &children {
            let assessment = targets::assess(self.client, self.view, child, top).await;
            (total.working, total.desired) = (
                total.working + assessment.working,
                total.desired + assessment.desired,
            );
            if meta.generation <= 1 || !REACTION.has_passed(snapshot::made(child), newest) {
                seen.include(assessment.problem.as_ref(), None);
            }
        }
        total.problem = seen.problem.map(|mut problem| {
            outlook::under_an_operator(&mut problem, meta.generation > 1 && newest < self.started);
            let of_top = meta
                .annotations
                .text(names::PATIENCE)
                .map(Patience::annotated);
            problem.own_patience = of_top.or(problem.own_patience);
            problem
        });
        total
    }
}
