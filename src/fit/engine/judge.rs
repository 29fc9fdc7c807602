//! Judging a workload: each pod set, then the object as a whole, then the sum of a gang's sets.

use std::sync::Arc;

use super::bounds;
use super::ruling::{Judge, PodCircumstances};
use super::run_checks::{self, JudgedSet};
use super::update::{Before, Working};
use super::verdict::{Ruling, Verdict};
use crate::cache::kinds::cluster::namespaces::Namespaces;
use crate::cache::{WatchedKind, watched};
use crate::fit::definition::{Found, Trait};
use crate::fit::finding::MOST_FINDINGS;
use crate::fit::inputs::gang::{GangCase, Members};
use crate::fit::inputs::object::JudgedObject;
use crate::fit::inputs::rollback::Rollback;
use crate::fit::inputs::{CheckInputs, Previous, pod_changes};
use crate::fit::{checks, defaults};
use crate::model::workload::{Kind, PodSet, Workload};
use crate::policy::Policy;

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
    let pods = PodJudge::new(workload, previous, inputs, policy);
    let judge = &pods.judge;
    let old = previous.map(|previous| previous.workload);
    if let Some(found) = bounds::excess(workload, old, inputs.stores) {
        return judge.verdict(vec![pods.rule(found, None, None)]);
    }
    let of_sets = workload.pod_sets.iter().flat_map(|set| pods.pod_set(set));
    judge.verdict(
        of_sets
            .chain(judge.whole_object())
            .chain(pods.gang())
            .collect(),
    )
}

/// The verdict on findings about one pod set that the caller made itself, as `plimsoll check` does.
pub fn rule_on(
    workload: &Workload,
    set: &PodSet,
    mut found: Vec<Found>,
    inputs: &CheckInputs<'_>,
    policy: &Policy,
) -> Verdict {
    let pods = PodJudge::new(workload, None, inputs, policy);
    let judge = &pods.judge;
    found.retain(|found| !judge.ignores(found));
    let rule = |found| pods.rule(naming(set, found), None, workload.inactive_reason(set));
    judge.verdict(found.into_iter().map(rule).collect())
}

/// The warnings for findings about an object of any kind that the caller made itself. A check that the object skips is
/// silent, since that is the only way to accept one such finding.
pub fn warn_of(
    object: JudgedObject<'_>,
    found: Vec<Found>,
    inputs: &CheckInputs<'_>,
    policy: &Policy,
) -> Verdict {
    let judge = Judge::new(object, inputs, policy);
    let wanted = found
        .into_iter()
        .filter(|it| !judge.is_switched_off(it.check));
    let rule = |Found { check, finding }| {
        let finding = finding.unproved();
        judge.rule(Found { check, finding }, &PodCircumstances::default())
    };
    judge.verdict(wanted.take(MOST_FINDINGS).map(rule).collect())
}

/// Adds the pod set's name to the message, if the set has one.
fn naming(set: &PodSet, mut found: Found) -> Found {
    if !set.name.is_empty() {
        found.finding.message = format!("in \"{}\", {}", set.name, found.finding.message);
    }
    found
}

/// Finds what is wrong with a workload's pods, and tells the `Judge` their circumstances.
struct PodJudge<'a> {
    judge: Judge<'a>,
    workload: &'a Workload,
    previous: Option<Previous<'a>>,
}

impl<'a> PodJudge<'a> {
    fn new(
        workload: &'a Workload,
        previous: Option<Previous<'a>>,
        inputs: &'a CheckInputs<'a>,
        policy: &'a Policy,
    ) -> Self {
        Self {
            judge: Judge::new(workload.into(), inputs, policy),
            workload,
            previous,
        }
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
        let subject = JudgedSet {
            workload: self.workload,
            set,
            running,
            previous: self.previous.map(|previous| previous.workload),
            is_update: self.previous.is_some_and(|previous| !previous.is_scaled),
            rolls_out: &rolls_out,
        };
        let (mut found, inactive_reason) = self.find(&subject);
        found.retain(|found| !self.judge.ignores(found) && !self.judge.lacks_data_for(found));

        // An update that activates an inactive workload is judged as if it created the workload.
        let old = old.filter(|(previous, old)| {
            previous.workload.inactive_reason(old).is_none() || inactive_reason.is_some()
        });
        let keeps_its_pods = || old.is_some_and(|(_, old)| set.count <= old.count) && !rolls_out();
        if found.is_empty() || keeps_its_pods() {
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
                    self.judge.inputs.stores,
                    &workload.meta.namespace,
                    &old.template.spec,
                ),
                found: self.run(&subject),
                had_fewer_pods: old.count < set.count,
                at_stake: Working::of(workload, set)
                    .filter(|_| self.workload.stops_pods_first() && rolls_out()),
            }
        });
        found
            .into_iter()
            .map(|found| self.rule(naming(set, found), before.as_ref(), inactive_reason))
            .collect()
    }

    /// Judges all the pod sets together, if they are a gang.
    fn gang(&self) -> Vec<Ruling> {
        if self.workload.gang.is_none() {
            return Vec::new();
        }
        let members = Members::of(self.workload, self.judge.inputs);
        let old = self.previous.and_then(|previous| {
            let old = Members::of(previous.workload, self.judge.inputs);
            // As for a pod set, activating a gang is judged like creating it.
            (old.inactive_reason.is_none() || members.inactive_reason.is_some()).then_some(old)
        });
        if old.as_ref().is_some_and(|old| members.are_within(old)) {
            return Vec::new();
        }
        let find = |gang: &Members<'_>| {
            run_checks::on_gang(&GangCase {
                gang,
                running: old.as_ref(),
                is_update: self.previous.is_some_and(|previous| !previous.is_scaled),
                inputs: self.judge.inputs,
            })
        };
        let before = old.as_ref().map(|old| Before {
            found: find(old),
            ..Before::default()
        });
        find(&members)
            .into_iter()
            .filter(|found| !self.judge.ignores(found))
            .map(|found| self.rule(found, before.as_ref(), members.inactive_reason))
            .collect()
    }

    fn run(&self, subject: &JudgedSet<'_>) -> Vec<Found> {
        run_checks::on_pod_set(subject, self.judge.inputs, self.judge.policy)
    }

    /// The findings about a pod set, and why the set is inactive, if it is. If there is a sample pod,
    /// the template is judged with the changes that other webhooks made to that pod.
    fn find(&self, subject: &JudgedSet<'_>) -> (Vec<Found>, Option<&'static str>) {
        let mut written = self.run(subject);
        let Some((sample_pod, (old, pods))) = self.judge.inputs.sample_pod.zip(subject.running)
        else {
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
        for mut real in self.run(&learned) {
            if !written.iter().any(|other| other.is_same_as(&real)) {
                real.finding = real
                    .finding
                    .doubted(Some("its pods differ from the template"));
            }
            if !real.finding.is_outlandish {
                found.push(real);
            }
        }
        (found, self.workload.inactive_reason(&new))
    }

    fn rule(
        &self,
        mut found: Found,
        before: Option<&Before>,
        inactive_reason: Option<&'static str>,
    ) -> Ruling {
        let (inputs, workload) = (self.judge.inputs, self.workload);
        let loses_pods = before.is_some_and(|before| before.loses_pods_to(&found));
        if loses_pods {
            found.finding.message += "; this update stops working pods before it replaces them";
        }
        let Found { check, finding } = &found;
        let resizing_matters =
            finding.proved && !finding.counts_pods() && !check.has(Trait::IgnoresRequests);
        let pods = PodCircumstances {
            was_no_better: !loses_pods && before.is_some_and(|before| before.was_no_better(&found)),
            inactive_reason,
            rollback: match inputs.rollback {
                Rollback::Yes => Some("it is a rollback"),
                Rollback::Unknown if !finding.is_outlandish => Some("it may be a rollback"),
                _ => None,
            },
            resizer: resizing_matters
                .then(|| pod_changes::resizer(inputs.stores, workload))
                .flatten(),
            // A Pod has been through every mutating webhook by the time it has a uid.
            is_final: workload.kind == Kind::Pod && !workload.meta.uid.is_empty(),
        };
        self.judge.rule(found, &pods)
    }
}
