//! Judging a workload: each of its pod sets and their sum, against what they were before an update.

use std::sync::Arc;

use super::bounds;
use super::ruling::{Before, Judge, Working};
use super::run_checks::{self, JudgedSet};
use super::verdict::{Ruling, Verdict};
use crate::cache::kinds::cluster::namespaces::Namespaces;
use crate::cache::{Gap, Scope, WatchedKind, watched};
use crate::fit::checks::{self, patience};
use crate::fit::defaults;
use crate::fit::definition::Found;
use crate::fit::inputs::{CheckInputs, Previous, pod_changes};
use crate::fit::quota::gang::Members;
use crate::model::resources::demand::Footprint;
use crate::model::workload::{Kind, PodSet, Workload};
use crate::policy::{Action, Policy};

/// Every kind that judging reads.
pub fn needs() -> impl Iterator<Item = WatchedKind> {
    let of_checks = checks::ALL.iter().flat_map(|check| check.kinds());
    of_checks
        .chain(defaults::NEEDS)
        .chain(pod_changes::NEEDS)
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
            .map(|found| judge.rule(found, None, workload.inactive_reason(set)))
            .collect(),
    )
}

/// `None` if no pod works, or if a rollout is stuck already, since another then stops no more of them.
fn working_pods(old: &Workload, new: &PodSet) -> Option<Working> {
    let status = &old.status;
    let is_serving = status.available_replicas > 0 && status.updated_replicas >= status.replicas;
    is_serving.then_some(if status.available_replicas >= new.count {
        Working::AllPods
    } else {
        Working::SomePods
    })
}

impl Judge<'_> {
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
        let subject = JudgedSet {
            workload: self.workload,
            set,
            running,
            previous: self.previous.map(|previous| previous.workload),
            is_update: self.previous.is_some_and(|previous| !previous.is_scaled),
            rolls_out: &rolls_out,
        };
        let (mut found, inactive_reason) = self.find(&subject);
        found.retain(|found| self.action(found) != Action::Ignore && !self.lacks_ground(found));

        // Turning a workload on is judged in full, as if it were new.
        let old = old.filter(|(previous, old)| {
            previous.workload.inactive_reason(old).is_none() || inactive_reason.is_some()
        });
        if !found.is_empty() && old.is_some_and(|(_, old)| set.count <= old.count) && !rolls_out() {
            // The pods stay as they are, so only what is not about them is news.
            found.retain(|found| found.check == &patience::CHECK);
        }
        if found.is_empty() {
            return Vec::new();
        }
        let before = old.map(|(Previous { workload, .. }, old)| {
            let subject = JudgedSet {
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
                found: run_checks::of(&subject, self.inputs, self.policy),
                had_fewer_pods: old.count < set.count,
                at_stake: working_pods(workload, set)
                    .filter(|_| self.workload.stops_pods_first() && rolls_out()),
            }
        });
        found
            .into_iter()
            .filter_map(|found| self.naming(set, found))
            .map(|found| self.rule(found, before.as_ref(), inactive_reason))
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
            (old.inactive_reason.is_none() || members.inactive_reason.is_some()).then_some(old)
        });
        if old.as_ref().is_some_and(|old| members.are_within(old)) {
            return Vec::new();
        }
        let is_applied = self.previous.is_some_and(|previous| !previous.is_scaled);
        let before = old.as_ref().map(|old| Before {
            pod: Footprint::default(),
            found: old.findings(Some(old), is_applied, self.inputs),
            had_fewer_pods: false,
            at_stake: None,
        });
        let found = members
            .findings(old.as_ref(), is_applied, self.inputs)
            .into_iter();
        found
            .filter(|found| self.action(found) != Action::Ignore)
            .map(|found| self.rule(found, before.as_ref(), members.inactive_reason))
            .collect()
    }

    /// What is found, and why the set is dormant. Where a real pod contradicts the template, the pod is right.
    fn find(&self, subject: &JudgedSet<'_>) -> (Vec<Found>, Option<&'static str>) {
        let mut written = run_checks::of(subject, self.inputs, self.policy);
        let Some((sample_pod, (old, pods))) = self.inputs.sample_pod.zip(subject.running) else {
            return (written, self.workload.inactive_reason(subject.set));
        };
        let [new, old] = [subject.set, old].map(|set| PodSet {
            template: Arc::new(pod_changes::learn(
                &set.template,
                &old.template.spec,
                sample_pod,
            )),
            ..set.clone()
        });
        let learned = JudgedSet {
            set: &new,
            running: Some((&old, pods)),
            ..*subject
        };
        let mut found: Vec<Found> = written
            .extract_if(.., |found| found.finding.is_outlandish)
            .collect();
        for Found { check, finding } in run_checks::of(&learned, self.inputs, self.policy) {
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
        (found, self.workload.inactive_reason(&new))
    }

    /// Whether it rests on a kind of which an object in the namespace was too much to keep.
    fn lacks_ground(&self, found: &Found) -> bool {
        let (stores, namespace) = (self.inputs.stores, &self.workload.meta.namespace);
        let mut own = found
            .rests_on()
            .filter(|kind| kind.resource.scope == Scope::WorkloadNamespace);
        own.any(|kind| stores.gap_in(kind, namespace) == Some(Gap::Dropped))
    }
}
