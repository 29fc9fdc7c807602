//! From findings to a verdict. A check says only what it found; this file alone decides what is denied.

use std::sync::Arc;

use super::case::{CheckInputs, Previous};
use super::check::Found;
use super::checks::{self, node_size};
use super::defaults;
use super::findings::{self, Subject};
use super::verdict::{Ruling, Severity, Verdict};
use crate::cache::kinds::namespaces::Namespaces;
use crate::cache::{Freshness, Scope, Stores, WatchedKind, watched};
use crate::model::demand::Footprint;
use crate::model::map::Labels;
use crate::model::names;
use crate::model::workload::{Kind, PodSet, Workload};
use crate::policy::{Action, Mode, Policy};

/// Every kind that judging reads.
pub fn needs() -> impl Iterator<Item = WatchedKind> {
    let of_checks = checks::ALL.iter().flat_map(|check| check.kinds());
    of_checks
        .chain(defaults::NEEDS)
        .chain([watched::<Namespaces>()])
}

pub fn namespace_labels(stores: &Stores, namespace: &str) -> Arc<Labels> {
    // The API server puts this label on every namespace, also on one too new to be seen yet.
    let usual = || {
        Arc::new(
            [("kubernetes.io/metadata.name", namespace.into())]
                .into_iter()
                .collect(),
        )
    };
    stores
        .get::<Namespaces>()
        .get("", namespace)
        .unwrap_or_else(usual)
}

pub fn judge(
    workload: &Workload,
    previous: Option<Previous<'_>>,
    inputs: &CheckInputs<'_>,
    policy: &Policy,
) -> Verdict {
    let skipped = workload
        .meta
        .annotations
        .text(names::SKIP)
        .filter(|_| policy.allow_skip)
        .unwrap_or_default();
    let labels = namespace_labels(inputs.stores, &workload.meta.namespace);
    let judge = Judge {
        workload,
        previous,
        inputs,
        policy,
        labels,
        skipped,
    };
    let rulings: Vec<Ruling> = workload
        .pod_sets
        .iter()
        .flat_map(|set| judge.pod_set(set))
        .collect();
    if rulings.is_empty() || workload.meta.is_deleting() {
        return Verdict::default();
    }
    Verdict::new(
        workload.label(),
        rulings,
        policy.allow_skip.then_some(skipped),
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

impl Judge<'_> {
    fn pod_set(&self, set: &PodSet) -> Vec<Ruling> {
        let old = self.previous.and_then(|previous| {
            Some((
                previous,
                previous
                    .workload
                    .pod_sets
                    .iter()
                    .find(|old| old.name == set.name)?,
            ))
        });
        let rolls_out = || {
            old.is_none_or(|(previous, old)| {
                old.template != set.template || (previous.differs_otherwise)()
            })
        };
        let running = old.map(|(Previous { workload, .. }, old)| {
            (
                old,
                if workload.kind == Kind::Pod {
                    1
                } else {
                    workload.status.replicas
                },
            )
        });
        let subject = Subject {
            workload: self.workload,
            set,
            running,
            rolls_out: &rolls_out,
        };
        let mut found = findings::of(&subject, self.inputs, self.policy);
        found.retain(|found| self.action(found) != Action::Ignore);

        let dormancy = self.workload.dormancy(set);
        // Turning a workload on is judged in full, as if it were new.
        let old = old.filter(|(previous, old)| {
            previous.workload.dormancy(old).is_none() || dormancy.is_some()
        });
        if found.is_empty() || (old.is_some_and(|(_, old)| set.count <= old.count) && !rolls_out())
        {
            return Vec::new();
        }
        let before = old.map(|(Previous { workload, .. }, old)| Before {
            pod: defaults::footprint(
                self.inputs.stores,
                &workload.meta.namespace,
                &old.template.spec,
            ),
            found: findings::of(
                &Subject {
                    workload,
                    set: old,
                    running,
                    rolls_out: &|| false,
                },
                self.inputs,
                self.policy,
            ),
            had_fewer_pods: old.count < set.count,
        });
        found
            .into_iter()
            .map(|found| self.rule(found, before.as_ref(), dormancy))
            .collect()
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
        if !found.finding.proved || self.action(&found) != Action::Deny {
            return Ruling {
                found,
                severity: Severity::Warn,
                excuse: None,
            };
        }
        let is_skipped = self
            .skipped
            .split(',')
            .any(|name| name.trim() == found.check.name);
        let by_choice = dormancy.or(is_skipped.then_some("skipped"));
        let excuse = before
            .filter(|before| before.was_no_better(&found))
            .map(|_| "it was no better before")
            .or(by_choice.filter(|_| !found.finding.ceiling))
            .or_else(|| found.rests_on().find_map(|kind| self.doubt(kind)));
        let severity = match (excuse, self.policy.mode_in(&self.labels)) {
            (Some(_), _) => Severity::Warn,
            (None, Mode::Warn) => Severity::WouldDeny,
            (None, Mode::Enforce) => Severity::Deny,
        };
        Ruling {
            found,
            severity,
            excuse,
        }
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
        let is_doubtful = || is_unconfirmed || health.has_failed() || stores.unreadable(kind) > 0;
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
