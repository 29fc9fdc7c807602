//! Whether a finding denies its object or only warns. No other file decides this.

use std::sync::Arc;

use super::run_checks;
use super::verdict::{Remark, Ruling, Severity, Verdict};
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::{Freshness, Gap, Scope, WatchedKind};
use crate::fit::definition::{Check, Found, Trait};
use crate::fit::inputs::object::JudgedObject;
use crate::fit::inputs::{CheckInputs, namespace_labels};
use crate::model::k8s::release::Release;
use crate::model::map::Labels;
use crate::model::names;
use crate::policy::{Action, Mode, Policy};

/// Rules on the findings about one object, of any kind.
pub struct Judge<'a> {
    object: JudgedObject<'a>,
    pub inputs: &'a CheckInputs<'a>,
    pub policy: &'a Policy,
    namespace_labels: Arc<Labels>,
    /// The value of the skip annotation, or `None` if the policy does not allow skipping.
    skipped: Option<&'a str>,
}

/// What a workload's pods add to the ruling on one finding. Other objects have the default.
#[derive(Default)]
pub struct PodCircumstances {
    /// The finding held before the update too, and the update does not make it worse.
    pub was_no_better: bool,
    pub inactive_reason: Option<&'static str>,
    /// Set if the update is, or may be, a rollback.
    pub rollback: Option<&'static str>,
    /// Set if something may give the pods other amounts than their template has.
    pub resizer: Option<&'static str>,
    /// The object is a Pod that no webhook will change any more.
    pub is_final: bool,
}

impl<'a> Judge<'a> {
    pub fn new(object: JudgedObject<'a>, inputs: &'a CheckInputs<'a>, policy: &'a Policy) -> Self {
        let skipped = object.annotation(names::SKIP).unwrap_or_default();
        Self {
            namespace_labels: namespace_labels(inputs.stores, &object.meta.namespace),
            skipped: policy.allow_skip.then_some(skipped),
            object,
            inputs,
            policy,
        }
    }

    /// Runs the checks of the object as a whole, and rules on their findings.
    pub fn whole_object(&self) -> Vec<Ruling> {
        let found = run_checks::on_object(&self.object).into_iter();
        found
            .filter(|found| !self.ignores(found) && !self.lacks_data_for(found))
            .map(|found| self.rule(found, &PodCircumstances::default()))
            .collect()
    }

    pub fn verdict(&self, rulings: Vec<Ruling>) -> Verdict {
        if rulings.is_empty() || self.object.meta.is_deleting() {
            return Verdict::default();
        }
        Verdict::new(self.object.label(), rulings, self.skipped)
    }

    fn action(&self, check: &Check) -> Action {
        self.policy
            .action_in(&self.namespace_labels, check.name)
            .unwrap_or(check.default)
    }

    pub fn ignores(&self, found: &Found) -> bool {
        self.action(found.check) == Action::Ignore
    }

    fn skips(&self, check: &Check) -> bool {
        let mut skipped = self.skipped.unwrap_or_default().split(',');
        skipped.any(|name| name.trim() == check.name)
    }

    /// Whether the policy ignores the check here, or the object skips it.
    pub fn is_switched_off(&self, check: &Check) -> bool {
        self.action(check) == Action::Ignore || self.skips(check)
    }

    /// Whether the finding depends on a store that dropped an object of this namespace for its size.
    pub fn lacks_data_for(&self, found: &Found) -> bool {
        let (stores, namespace) = (self.inputs.stores, &self.object.meta.namespace);
        found.depends_on().any(|kind| {
            kind.resource.scope == Scope::WorkloadNamespace
                && stores.gap_in(kind, namespace) == Some(Gap::Dropped)
        })
    }

    pub fn rule(&self, found: Found, pods: &PodCircumstances) -> Ruling {
        let action = self.action(found.check);
        let (severity, remark) = if action == Action::Warn {
            (Severity::Warn, None)
        } else if !found.finding.proved {
            let remark = found.finding.needs_fixed_growth.then_some(Remark::Growth);
            (Severity::Warn, remark)
        } else if let Some(excuse) = self.excuse(&found, pods) {
            (Severity::Warn, Some(Remark::Excused(excuse)))
        } else if let Some(doubt) = self
            .doubt(&found, pods)
            .filter(|_| action != Action::Strict)
        {
            (Severity::Warn, Some(Remark::Doubted(doubt)))
        } else if self.policy.mode_in(&self.namespace_labels) == Mode::Warn {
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

    /// Why a proved finding is not denied, even if its check is `strict`.
    fn excuse(&self, found: &Found, pods: &PodCircumstances) -> Option<&'static str> {
        let is_skipped = self.skips(found.check);
        let by_choice = pods.inactive_reason.or(is_skipped.then_some("skipped"));
        pods.was_no_better
            .then_some("it was no better before")
            .or(by_choice.filter(|_| !found.finding.ceiling))
            .or_else(|| {
                found
                    .depends_on()
                    .find_map(|kind| self.why_unreliable(kind))
            })
            .or(pods.rollback)
    }

    /// What may still make a proved finding untrue. The finding then warns, unless its check is `strict`.
    fn doubt(
        &self,
        Found { check, finding }: &Found,
        pods: &PodCircumstances,
    ) -> Option<&'static str> {
        if finding.is_outlandish || check.has(Trait::NeverDoubted) || pods.is_final {
            return None;
        }
        let by_range = || {
            let (stores, meta) = (self.inputs.stores, self.object.meta);
            let ranges = stores.get::<LimitRanges>().in_namespace(&meta.namespace);
            (self.inputs.is_dry_run
                && (finding.uses_defaults || check.has(Trait::EnforcesLimitRanges))
                && ranges
                    .iter()
                    .any(|range| range.release.is(&Release::of(meta))))
            .then_some("its release may change the LimitRange")
        };
        finding.doubt.or_else(by_range).or(pods.resizer)
    }

    /// Why a kind's store cannot be trusted for a denial, if it cannot.
    fn why_unreliable(&self, kind: WatchedKind) -> Option<&'static str> {
        let inputs = self.inputs;
        let health = inputs.stores.health_of(kind);
        if health.freshness(inputs.now) == Freshness::Stale {
            return Some("Plimsoll's view is out of date");
        }
        let has_gap = || {
            inputs
                .stores
                .gap_in(kind, &self.object.meta.namespace)
                .is_some()
        };
        let is_doubtful = || inputs.is_unconfirmed || health.has_failed() || has_gap();
        (kind.resource.scope == Scope::WorkloadNamespace && is_doubtful())
            .then_some("it could not be confirmed")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cache::kinds::quotas::Quotas;
    use crate::cache::watched;
    use crate::fit::definition::Check;
    use crate::fit::finding::Finding;
    use crate::fit::tests::cluster;

    const PORTS: Check = Check {
        name: "ports",
        default: Action::Deny,
        needs: &[watched::<Quotas>()],
        runs_on: &[],
        traits: &[],
    };

    #[test]
    fn a_finding_about_a_service_is_ruled_on_and_rendered() {
        let cluster = cluster(&[]);
        let verdict = |skip: &str, mode: Mode, is_unconfirmed: bool| {
            let meta = json!({"name": "api", "annotations": {names::SKIP: skip}});
            let meta = serde_json::from_value(meta).unwrap();
            let (mut inputs, mut policy) = (cluster.inputs(), Policy::default());
            (inputs.is_unconfirmed, policy.mode) = (is_unconfirmed, mode);
            let judge = Judge::new(JudgedObject::new("Service", &meta), &inputs, &policy);
            let finding = Finding::new("no pod has port 80".into(), "spec.ports", "use 8080");
            let found = Found {
                check: &PORTS,
                finding,
            };
            judge.verdict(vec![judge.rule(found, &PodCircumstances::default())])
        };
        let denial = verdict("", Mode::Enforce, false).denial().unwrap();
        assert!(denial.starts_with("Service \"api\" "), "{denial}");
        assert!(denial.contains("[ports] no pod has port 80."), "{denial}");
        for (verdict, remark) in [
            (verdict("", Mode::Warn, false), "would be denied"),
            (
                verdict("ports", Mode::Enforce, false),
                "not denied: skipped",
            ),
            (
                verdict("", Mode::Enforce, true),
                "not denied: it could not be confirmed",
            ),
        ] {
            let rest = "no pod has port 80. Fix: use 8080 (at spec.ports)";
            let warning = format!("[ports] Service \"api\" ({remark}): {rest}");
            assert_eq!(
                (verdict.denial(), verdict.warnings()),
                (None, vec![warning])
            );
        }
    }
}
