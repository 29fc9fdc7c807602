//! From findings to a verdict. A check says only what it found; this file alone decides what is denied.

use std::sync::Arc;

use super::case::{CheckInputs, Previous, namespace_labels};
use super::check::{Check, Found};
use super::checks::{
    self, admission, limit_range, node_size, patience, pod_spec, rollout, storage, units,
};
use super::findings::{self, Subject};
use super::gang::Members;
use super::verdict::{Remark, Ruling, Severity, Verdict};
use super::{bounds, changes, defaults};
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::namespaces::Namespaces;
use crate::cache::{Freshness, Gap, Scope, WatchedKind, watched};
use crate::model::demand::Footprint;
use crate::model::map::Labels;
use crate::model::names;
use crate::model::release::Release;
use crate::model::workload::{Kind, PodSet, Workload};
use crate::policy::{Action, Mode, Policy};

const NOT_ABOUT_REQUESTS: [&Check; 4] = [
    &admission::CHECK,
    &pod_spec::CHECK,
    &rollout::CHECK,
    &storage::CHECK,
];

/// Every kind that judging reads.
pub fn needs() -> impl Iterator<Item = WatchedKind> {
    let of_checks = checks::ALL.iter().flat_map(|check| check.kinds());
    of_checks
        .chain(defaults::NEEDS)
        .chain(changes::NEEDS)
        .chain([watched::<Namespaces>()])
}

pub fn judge(
    workload: &Workload,
    previous: Option<Previous<'_>>,
    inputs: &CheckInputs<'_>,
    policy: &Policy,
) -> Verdict {
    let judge = Judge::new(workload, previous, inputs, policy);
    let old = previous.map(|previous| previous.workload);
    let rulings: Vec<Ruling> = match bounds::excess(workload, old, inputs.stores) {
        Some(found) => vec![judge.rule(found, None, None)],
        None => workload
            .pod_sets
            .iter()
            .flat_map(|set| judge.pod_set(set))
            .chain(judge.gang())
            .collect(),
    };
    judge.verdict(rulings)
}

/// The verdict on what was found of one pod set by other means than `checks::run`.
pub fn rule_on(
    workload: &Workload,
    set: &PodSet,
    found: Vec<Found>,
    inputs: &CheckInputs<'_>,
    policy: &Policy,
) -> Verdict {
    let judge = Judge::new(workload, None, inputs, policy);
    let heeded = found
        .into_iter()
        .filter(|found| judge.action(found) != Action::Ignore);
    let named = heeded.filter_map(|found| judge.naming(set, found));
    judge.verdict(
        named
            .map(|found| judge.rule(found, None, workload.dormancy(set)))
            .collect(),
    )
}

struct Judge<'a> {
    workload: &'a Workload,
    previous: Option<Previous<'a>>,
    inputs: &'a CheckInputs<'a>,
    policy: &'a Policy,
    labels: Arc<Labels>,
    skipped: &'a str,
}

/// A pod set as it was before an update.
struct Before {
    pod: Footprint,
    found: Vec<Found>,
    had_fewer_pods: bool,
}

impl<'a> Judge<'a> {
    fn new(
        workload: &'a Workload,
        previous: Option<Previous<'a>>,
        inputs: &'a CheckInputs<'a>,
        policy: &'a Policy,
    ) -> Self {
        let skipped = workload.meta.annotations.text(names::SKIP);
        Self {
            workload,
            previous,
            inputs,
            policy,
            labels: namespace_labels(inputs.stores, &workload.meta.namespace),
            skipped: skipped.filter(|_| policy.allow_skip).unwrap_or_default(),
        }
    }

    fn verdict(&self, rulings: Vec<Ruling>) -> Verdict {
        if rulings.is_empty() || self.workload.meta.is_deleting() {
            return Verdict::default();
        }
        let skipped = self.policy.allow_skip.then_some(self.skipped);
        Verdict::new(self.workload.label(), rulings, skipped)
    }
    fn pod_set(&self, set: &PodSet) -> Vec<Ruling> {
        let old = self.previous.and_then(|previous| {
            let mut sets = previous.workload.pod_sets.iter();
            Some((previous, sets.find(|old| old.name == set.name)?))
        });
        let rolls_out = || {
            old.is_none_or(|(previous, old)| {
                old.template != set.template || (previous.differs_otherwise)()
            })
        };
        let running = old.map(|(Previous { workload, .. }, old)| match workload.kind {
            Kind::Pod => (old, 1),
            _ => (old, workload.status.replicas),
        });
        let subject = Subject {
            workload: self.workload,
            set,
            running,
            previous: self.previous.map(|previous| previous.workload),
            is_update: self.previous.is_some_and(|previous| !previous.is_scaled),
            rolls_out: &rolls_out,
        };
        let (mut found, dormancy) = self.find(&subject);
        found.retain(|found| self.action(found) != Action::Ignore && !self.lacks_ground(found));

        // Turning a workload on is judged in full, as if it were new.
        let old = old.filter(|(previous, old)| {
            previous.workload.dormancy(old).is_none() || dormancy.is_some()
        });
        if !found.is_empty() && old.is_some_and(|(_, old)| set.count <= old.count) && !rolls_out() {
            // The pods stay as they are, so only what is not about them is news.
            found.retain(|found| found.check == &patience::CHECK);
        }
        if found.is_empty() {
            return Vec::new();
        }
        let before = old.map(|(Previous { workload, .. }, old)| {
            let subject = Subject {
                workload,
                set: old,
                rolls_out: &|| false,
                ..subject
            };
            Before {
                pod: defaults::footprint(
                    self.inputs.stores,
                    &workload.meta.namespace,
                    &old.template.spec,
                ),
                found: findings::of(&subject, self.inputs, self.policy),
                had_fewer_pods: old.count < set.count,
            }
        });
        found
            .into_iter()
            .filter_map(|found| self.naming(set, found))
            .map(|found| self.rule(found, before.as_ref(), dormancy))
            .collect()
    }

    /// Says which set a finding is about. One that is about the whole workload is kept for the first set alone.
    fn naming(&self, set: &PodSet, mut found: Found) -> Option<Found> {
        if found.check == &patience::CHECK {
            return (set.name == self.workload.pod_sets[0].name).then_some(found);
        }
        if !set.name.is_empty() {
            found.finding.message = format!("in \"{}\", {}", set.name, found.finding.message);
        }
        Some(found)
    }

    /// All the sets together, against the quotas.
    fn gang(&self) -> Vec<Ruling> {
        if self.workload.gang.is_none() {
            return Vec::new();
        }
        let members = Members::of(self.workload, self.inputs);
        let old = self.previous.and_then(|previous| {
            let old = Members::of(previous.workload, self.inputs);
            // Turning it on is judged in full, as if it were new.
            (old.dormancy.is_none() || members.dormancy.is_some()).then_some(old)
        });
        if old.as_ref().is_some_and(|old| members.are_within(old)) {
            return Vec::new();
        }
        let is_applied = self.previous.is_some_and(|previous| !previous.is_scaled);
        let before = old.as_ref().map(|old| Before {
            pod: Footprint::default(),
            found: old.findings(Some(old), is_applied, self.inputs),
            had_fewer_pods: false,
        });
        let found = members
            .findings(old.as_ref(), is_applied, self.inputs)
            .into_iter();
        found
            .filter(|found| self.action(found) != Action::Ignore)
            .map(|found| self.rule(found, before.as_ref(), members.dormancy))
            .collect()
    }

    /// What is found, and why the set is dormant. Where a real pod contradicts the template, the pod is right.
    fn find(&self, subject: &Subject<'_>) -> (Vec<Found>, Option<&'static str>) {
        let mut written = findings::of(subject, self.inputs, self.policy);
        let Some((witness, (old, pods))) = self.inputs.witness.zip(subject.running) else {
            return (written, self.workload.dormancy(subject.set));
        };
        let [new, old] = [subject.set, old].map(|set| PodSet {
            template: Arc::new(changes::learn(&set.template, &old.template.spec, witness)),
            ..set.clone()
        });
        let learned = Subject {
            set: &new,
            running: Some((&old, pods)),
            ..*subject
        };
        let mut found: Vec<Found> = written
            .extract_if(.., |found| found.finding.is_outlandish)
            .collect();
        for Found { check, finding } in findings::of(&learned, self.inputs, self.policy) {
            let is_same =
                |other: &Found| (other.check, &other.finding.key) == (check, &finding.key);
            let doubt =
                (!written.iter().any(is_same)).then_some("its pods differ from the template");
            if !finding.is_outlandish {
                found.push(Found {
                    check,
                    finding: finding.doubted(doubt),
                });
            }
        }
        (found, self.workload.dormancy(&new))
    }

    /// Whether it rests on a kind of which an object in the namespace was too much to keep.
    fn lacks_ground(&self, found: &Found) -> bool {
        let (stores, namespace) = (self.inputs.stores, &self.workload.meta.namespace);
        let mut own = found
            .rests_on()
            .filter(|kind| kind.resource.scope == Scope::WorkloadNamespace);
        own.any(|kind| stores.gap_in(kind, namespace) == Some(Gap::Dropped))
    }

    fn action(&self, found: &Found) -> Action {
        self.policy
            .action_in(&self.labels, found.check.name)
            .unwrap_or(found.check.default)
    }

    fn rule(
        &self,
        found: Found,
        before: Option<&Before>,
        dormancy: Option<&'static str>,
    ) -> Ruling {
        let action = self.action(&found);
        let (severity, remark) = if action == Action::Warn {
            (Severity::Warn, None)
        } else if !found.finding.proved {
            (
                Severity::Warn,
                found.finding.needs_fixed_growth.then_some(Remark::Growth),
            )
        } else if let Some(excuse) = self.excuse(&found, before, dormancy) {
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
        dormancy: Option<&'static str>,
    ) -> Option<&'static str> {
        let is_skipped = self
            .skipped
            .split(',')
            .any(|name| name.trim() == found.check.name);
        let by_choice = dormancy.or(is_skipped.then_some("skipped"));
        before
            .filter(|before| before.was_no_better(found))
            .map(|_| "it was no better before")
            .or(by_choice.filter(|_| !found.finding.ceiling))
            .or_else(|| found.rests_on().find_map(|kind| self.doubt(kind)))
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
        let by_resizer = || changes::resizer(stores, self.workload).filter(|_| is_about_amounts);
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
