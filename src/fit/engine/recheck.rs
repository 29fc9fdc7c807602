//! Reading fresh data and judging again before a denial, for the webhook and for `plimsoll check`.
//!
//! The first verdict can be wrong: a watch may not yet show an edit made a moment ago, other
//! webhooks may change the pods, and the update may be a rollback. Finding out costs API calls, so
//! only the data that the first verdict depends on is read.

use std::sync::Arc;

use super::judge::judge;
use super::verdict::{Ruling, Severity, Verdict};
use crate::cache::{Scope, Stores, WatchedKind};
use crate::fit::definition::Trait;
use crate::fit::inputs::quota_usage::{self, NamespaceWorkloads, QuotaUsage};
use crate::fit::inputs::rollback::{Rollback, TemplateChange};
use crate::fit::inputs::{CheckInputs, Previous, pod_changes};
use crate::model::k8s::pod::PodObject;
use crate::model::workload::Workload;
use crate::policy::Policy;

/// The reading that a recheck needs. After `None`, whatever depends on the data only warns.
pub trait RecheckReader {
    async fn read(&mut self, wanted: &WantedData<'_>) -> Option<FreshData>;

    /// What runs in the namespace. It is asked for after `read`, if a quota still looks too full.
    async fn workloads(&mut self) -> Option<NamespaceWorkloads>;
}

pub struct WantedData<'a> {
    /// The kinds of the workload's namespace that a denial depends on.
    pub kinds: Vec<WatchedKind>,
    /// The running workload, if a sample pod of it could change the verdict.
    pub pods_of: Option<&'a Workload>,
    /// The update, if it has to be compared with earlier revisions.
    pub change: Option<TemplateChange>,
    /// `workloads` will probably be called, so a reader may fetch them at the same time.
    pub expects_workloads: bool,
}

pub struct FreshData {
    /// Every store that judging reads, of which the wanted kinds are up to date.
    pub stores: Stores,
    /// The sample pod is chosen from these.
    pub pods: Arc<[PodObject]>,
    pub rollback: Rollback,
}

pub struct Recheck<'a> {
    pub workload: &'a Workload,
    pub previous: Option<Previous<'a>>,
    pub inputs: CheckInputs<'a>,
    pub policy: &'a Policy,
    /// Called only before a denial, since it may parse the whole of both objects.
    pub change: &'a (dyn Fn() -> Option<TemplateChange> + Sync),
}

fn wants_usage(ruling: &Ruling) -> bool {
    ruling.found.finding.wants_usage
}

impl<'a> Recheck<'a> {
    /// Judges the workload, and judges it again if fresh data could change the verdict.
    pub async fn verdict(&self, reader: &mut impl RecheckReader) -> Verdict {
        let first = self.judge(&self.inputs);
        let Some(wanted) = self.wanted(&first) else {
            return first;
        };
        // The box keeps this future small for the many reviews that return above.
        let second = Box::pin(self.judge_again(&wanted, reader)).await;
        second.unwrap_or_else(|| {
            self.judge(&CheckInputs {
                is_unconfirmed: true,
                rollback: wanted.change.map_or(Rollback::No, |_| Rollback::Unknown),
                ..self.inputs.clone()
            })
        })
    }

    fn judge(&self, inputs: &CheckInputs<'_>) -> Verdict {
        judge(self.workload, self.previous, inputs, self.policy)
    }

    fn wanted(&self, first: &Verdict) -> Option<WantedData<'a>> {
        let may_deny = |ruling: &&Ruling| ruling.severity != Severity::Warn || wants_usage(ruling);
        let at_stake = || first.rulings.iter().filter(may_deny);
        let mut kinds = Vec::new();
        let all = first.rulings.iter();
        let reread =
            all.filter(|it| may_deny(it) || it.found.check.has(Trait::RereadsBeforeWarning));
        for kind in reread.flat_map(|ruling| ruling.found.depends_on()) {
            if kind.resource.scope == Scope::WorkloadNamespace && !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        let old = self.previous.map(|previous| previous.workload);
        let pods_of =
            old.filter(|old| first.wants_sample_pod() && pod_changes::may_have_sample_pod(old));
        let change = at_stake().next().and_then(|_| (self.change)());
        (!kinds.is_empty() || pods_of.is_some() || change.is_some()).then(|| WantedData {
            kinds,
            pods_of,
            change,
            expects_workloads: first.rulings.iter().any(wants_usage),
        })
    }

    async fn judge_again(
        &self,
        wanted: &WantedData<'_>,
        reader: &mut impl RecheckReader,
    ) -> Option<Verdict> {
        let fresh = reader.read(wanted).await?;
        let mut inputs = CheckInputs {
            stores: &fresh.stores,
            sample_pod: wanted
                .pods_of
                .and_then(|old| pod_changes::sample_pod(old, &fresh.pods)),
            rollback: fresh.rollback,
            ..self.inputs.clone()
        };
        let verdict = self.judge(&inputs);
        if !verdict.rulings.iter().any(wants_usage) {
            return Some(verdict);
        }
        let (present, namespace) = (reader.workloads().await?, &self.workload.meta.namespace);
        let is_related = |other: &Workload| quota_usage::is_related(self.workload, other);
        let usage = QuotaUsage::new(&fresh.stores, namespace, &present, &is_related);
        inputs.usage = Some(Arc::new(usage));
        Some(self.judge(&inputs))
    }
}
