//! What becomes of a finding. A check says only what it found; this file alone decides what is denied.

use std::sync::Arc;

use super::verdict::{Remark, Ruling, Severity, Verdict};
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::{Freshness, Scope, WatchedKind};
use crate::fit::checks::{
    admission, devices, limit_range, node_size, placement, pod_spec, rollout, storage, units,
};
use crate::fit::definition::{Check, Found};
use crate::fit::inputs::rollback::Rollback;
use crate::fit::inputs::{CheckInputs, Previous, namespace_labels, pod_changes};
use crate::fit::quota::total;
use crate::model::k8s::release::Release;
use crate::model::map::Labels;
use crate::model::names;
use crate::model::resources::demand::Footprint;
use crate::model::workload::{Kind, Workload};
use crate::policy::{Action, Mode, Policy};

const NOT_ABOUT_REQUESTS: [&Check; 4] = [
    &admission::CHECK,
    &pod_spec::CHECK,
    &rollout::CHECK,
    &storage::CHECK,
];

/// The checks that can refuse the very pod that works now, because the cluster has changed around it.
const ABOUT_THE_CLUSTER: [&Check; 5] = [
    &devices::CHECK,
    &limit_range::CHECK,
    &node_size::CHECK,
    &placement::CHECK,
    &total::CHECK,
];

pub struct Judge<'a> {
    pub workload: &'a Workload,
    pub previous: Option<Previous<'a>>,
    pub inputs: &'a CheckInputs<'a>,
    pub policy: &'a Policy,
    labels: Arc<Labels>,
    skipped: &'a str,
}

/// A pod set as it was before an update.
pub struct Before {
    pub pod: Footprint,
    pub found: Vec<Found>,
    pub had_fewer_pods: bool,
    /// Which of its pods work now, if the update stops them before it has their replacements.
    pub at_stake: Option<Working>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Working {
    SomePods,
    /// As many as the update asks for.
    AllPods,
}

impl<'a> Judge<'a> {
    pub fn new(
        workload: &'a Workload,
        previous: Option<Previous<'a>>,
        inputs: &'a CheckInputs<'a>,
        policy: &'a Policy,
    ) -> Self {
        let skipped = workload.annotation(names::SKIP);
        Self {
            workload,
            previous,
            inputs,
            policy,
            labels: namespace_labels(inputs.stores, &workload.meta.namespace),
            skipped: skipped.filter(|_| policy.allow_skip).unwrap_or_default(),
        }
    }

    pub fn verdict(&self, rulings: Vec<Ruling>) -> Verdict {
        if rulings.is_empty() || self.workload.meta.is_deleting() {
            return Verdict::default();
        }
        let skipped = self.policy.allow_skip.then_some(self.skipped);
        Verdict::new(self.workload.label(), rulings, skipped)
    }
    pub fn action(&self, found: &Found) -> Action {
        self.policy
            .action_in(&self.labels, found.check.name)
            .unwrap_or(found.check.default)
    }

    pub fn rule(
        &self,
        mut found: Found,
        before: Option<&Before>,
        inactive_reason: Option<&'static str>,
    ) -> Ruling {
        if before.is_some_and(|before| before.loses_pods_to(&found)) {
            found.finding.message += "; this update stops working pods before it replaces them";
        }
        let action = self.action(&found);
        let (severity, remark) = if action == Action::Warn {
            (Severity::Warn, None)
        } else if !found.finding.proved {
            (
                Severity::Warn,
                found.finding.needs_fixed_growth.then_some(Remark::Growth),
            )
        } else if let Some(excuse) = self.excuse(&found, before, inactive_reason) {
            (Severity::Warn, Some(Remark::Excused(excuse)))
        } else if let Some(doubt) = self
            .possible_cure(&found)
            .filter(|_| action != Action::Strict)
        {
            (Severity::Warn, Some(Remark::Doubted(doubt)))
        } else if self.policy.mode_in(&self.labels) == Mode::Warn {
            (Severity::WouldDeny, None)
        } else {
            (Severity::Deny, None)
        };
        Ruling {
            found,
            severity,
            remark,
        }
    }

    fn excuse(
        &self,
        found: &Found,
        before: Option<&Before>,
        inactive_reason: Option<&'static str>,
    ) -> Option<&'static str> {
        let is_skipped = self
            .skipped
            .split(',')
            .any(|name| name.trim() == found.check.name);
        let by_choice = inactive_reason.or(is_skipped.then_some("skipped"));
        let by_rollback = match self.inputs.rollback {
            Rollback::Yes => Some("it is a rollback"),
            Rollback::Unknown if !found.finding.is_outlandish => Some("it may be a rollback"),
            _ => None,
        };
        before
            .filter(|before| before.was_no_better(found) && !before.loses_pods_to(found))
            .map(|_| "it was no better before")
            .or(by_choice.filter(|_| !found.finding.ceiling))
            .or_else(|| found.rests_on().find_map(|kind| self.doubt(kind)))
            .or(by_rollback)
    }

    /// What may come between the template and its pods, and undo a finding.
    fn possible_cure(&self, Found { check, finding }: &Found) -> Option<&'static str> {
        let (stores, Workload { meta, kind, .. }) = (self.inputs.stores, self.workload);
        // A Pod has been through every mutating webhook by the time that it has a uid.
        let is_final = *kind == Kind::Pod && !meta.uid.is_empty();
        if finding.is_outlandish || *check == &units::CHECK || is_final {
            return None;
        }
        let by_range = || {
            let rests_on_range =
                finding.uses_defaults || [&limit_range::CHECK, &storage::CHECK].contains(check);
            let mut ranges = stores
                .get::<LimitRanges>()
                .in_namespace(&meta.namespace)
                .into_iter();
            (self.inputs.is_dry_run
                && rests_on_range
                && ranges.any(|range| range.release.is(&Release::of(meta))))
            .then_some("its release may change the LimitRange")
        };
        let counts_pods = finding.key.ends_with("pods");
        let is_about_amounts = !counts_pods && !NOT_ABOUT_REQUESTS.contains(check);
        let by_resizer =
            || pod_changes::resizer(stores, self.workload).filter(|_| is_about_amounts);
        finding.doubt.or_else(by_range).or_else(by_resizer)
    }

    /// Why a kind's rows are no ground for a denial, if they are not.
    fn doubt(&self, kind: WatchedKind) -> Option<&'static str> {
        let CheckInputs {
            stores,
            is_unconfirmed,
            now,
            ..
        } = *self.inputs;
        let health = stores.health_of(kind);
        if health.freshness(now) == Freshness::Stale {
            return Some("Plimsoll's view is out of date");
        }
        let has_gap = || stores.gap_in(kind, &self.workload.meta.namespace).is_some();
        let is_doubtful = || is_unconfirmed || health.has_failed() || has_gap();
        (kind.resource.scope == Scope::WorkloadNamespace && is_doubtful())
            .then_some("it could not be confirmed")
    }
}

impl Before {
    /// Whether fewer pods will work after the update than before it.
    fn loses_pods_to(&self, Found { check, finding }: &Found) -> bool {
        let is_lost = |working| working == Working::AllPods || !finding.spares_some_pods();
        finding.proved && ABOUT_THE_CLUSTER.contains(check) && self.at_stake.is_some_and(is_lost)
    }

    fn was_no_better(&self, Found { check, finding }: &Found) -> bool {
        let covers = |old: &Found| {
            let was = if *check == &node_size::CHECK {
                &self.pod.requests
            } else {
                &old.finding.measure
            };
            old.finding.proved
                && (old.check, &old.finding.key) == (*check, &finding.key)
                && finding
                    .measure
                    .iter()
                    .all(|(what, now)| *now <= was.of(what))
        };
        (!self.had_fewer_pods || finding.is_about_all_pods()) && self.found.iter().any(covers)
    }
}
