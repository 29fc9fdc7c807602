//! Whether a workload can run.
//!
//! ```text
//! workload -> the pod it would make -> checks/* -> findings -> policy, dormancy, history -> verdict
//! ```
//! A check says only what it found and whether that is proved. This file alone decides what is denied.

mod candidates;
pub mod capacity;
mod checks;
mod constraints;
mod finding;
mod nodes_by_size;
pub mod quota_usage;
pub mod remembered;
#[cfg(test)]
mod tests;
mod trace;
mod verdict;

use std::sync::Arc;

use self::candidates::Candidates;
use self::capacity::Capacity;
pub use self::finding::Finding;
use self::quota_usage::QuotaUsage;
pub use self::verdict::{Ruling, Severity, Verdict};
use crate::model::demand::{Defaults, EffectivePod, Footprint};
use crate::model::map::Labels;
use crate::model::namespace_rules::{LimitRange, RuntimeClass};
use crate::model::pod_spec::PodSpec;
use crate::model::quota::Quota;
use crate::model::workload::{Kind, Workload};
use crate::model::{Str, names};
use crate::policy::{Action, Check, Mode, Policy};

/// The part of the cluster that bears on one workload.
#[derive(Clone, Default)]
pub struct View {
    /// `None` when nothing is known about nodes.
    pub capacity: Option<Arc<Capacity>>,
    pub quotas: Vec<Arc<Quota>>,
    pub limit_ranges: Vec<Arc<LimitRange>>,
    pub runtime_class: Option<Arc<RuntimeClass>>,
    pub default_priority_class: Str,
    pub missing: Vec<MissingReference>,
    pub namespace_labels: Arc<Labels>,
    /// What others hold of the quotas. It takes a list of pods, so it is made only on request.
    pub usage: Option<Arc<QuotaUsage>>,
    /// The view has lost touch with the API server.
    pub stale: bool,
    /// The quotas and LimitRanges had to be read again, and could not be.
    pub unconfirmed: bool,
}

/// An object that the pod names and that does not exist.
#[derive(Clone)]
pub struct MissingReference {
    pub kind: &'static str,
    pub field: &'static str,
    pub name: Str,
    pub similar: Option<Str>,
}

/// What an update replaces.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    pub workload: &'a Workload,
    /// Whether the templates differ in a field that `Workload` does not keep. Asked only when it matters.
    pub differs_otherwise: &'a dyn Fn() -> bool,
}

/// What every check is given.
struct Case<'a> {
    workload: &'a Workload,
    pod: &'a EffectivePod<'a>,
    /// How many pods are wanted at once, a DaemonSet's included.
    replicas: i64,
    /// The pods that the workload has now, and how many.
    running: Option<(&'a Footprint, i64)>,
    rolls_out: &'a dyn Fn() -> bool,
    nodes: Option<&'a Candidates<'a>>,
    view: &'a View,
    policy: &'a Policy,
}

impl View {
    fn ranges(&self) -> Vec<&LimitRange> {
        self.limit_ranges.iter().map(Arc::as_ref).collect()
    }

    fn defaults<'a>(&'a self, limit_ranges: &'a [&'a LimitRange]) -> Defaults<'a> {
        Defaults {
            limit_ranges,
            runtime_class: self.runtime_class.as_deref(),
            priority_class: &self.default_priority_class,
        }
    }

    pub fn footprint(&self, spec: &PodSpec) -> Footprint {
        EffectivePod::new(spec, self.defaults(&self.ranges())).footprint
    }
}

pub fn judge(
    workload: &Workload,
    previous: Option<Previous<'_>>,
    view: &View,
    policy: &Policy,
) -> Verdict {
    let template_changed = || {
        previous.is_none_or(|p| p.workload.template != workload.template || (p.differs_otherwise)())
    };
    let old = previous.map(|previous| previous.workload);
    let mut findings = findings(workload, old, &template_changed, view, policy);
    findings.retain(|finding| {
        policy.action_in(&view.namespace_labels, finding.check) != Action::Ignore
    });
    if findings.is_empty() || workload.meta.is_deleting() {
        return Verdict::default();
    }

    let dormancy = workload.dormancy();
    // Turning a workload on is judged in full, as if it were new.
    let old = old.filter(|old| old.dormancy().is_none() || dormancy.is_some());
    if old.is_some_and(|old| workload.replicas <= old.replicas) && !template_changed() {
        return Verdict::default();
    }
    let before = old.map(|old| {
        (
            old,
            view.footprint(old.pod()),
            self::findings(old, Some(old), &|| false, view, policy),
        )
    });
    let skipped = workload
        .meta
        .annotations
        .text(names::SKIP)
        .filter(|_| policy.allow_skip)
        .unwrap_or_default();

    let rule = |finding: Finding| {
        let no_worse = before.as_ref().is_some_and(|(old, pod, had)| {
            finding.is_no_worse(had, pod, workload.replicas > old.replicas)
        });
        let self_evident = finding.ceiling || finding.check == Check::Units;
        let excuses = [
            no_worse.then_some("it was no better before"),
            dormancy.filter(|_| !finding.ceiling),
            (!finding.ceiling
                && skipped
                    .split(',')
                    .any(|name| name.trim() == finding.check.name()))
            .then_some("skipped"),
            (view.stale && !self_evident).then_some("Plimsoll's view is out of date"),
            (view.unconfirmed && finding.rests_on_namespace).then_some("it could not be confirmed"),
        ];
        let denies = finding.proved
            && policy.action_in(&view.namespace_labels, finding.check) == Action::Deny;
        let (severity, excuse) = match excuses.into_iter().flatten().next() {
            _ if !denies => (Severity::Warn, None),
            Some(excuse) => (Severity::Warn, Some(excuse)),
            None if policy.mode_in(&view.namespace_labels) == Mode::Warn => {
                (Severity::WouldDeny, None)
            }
            None => (Severity::Deny, None),
        };
        Ruling {
            finding,
            severity,
            excuse,
        }
    };
    Verdict::new(
        workload.label(),
        findings.into_iter().map(rule).collect(),
        policy.allow_skip.then_some(skipped),
    )
}

/// Which LimitRange's default wins is undefined, so a finding is proved only if every order has one.
fn findings(
    workload: &Workload,
    old: Option<&Workload>,
    rolls_out: &dyn Fn() -> bool,
    view: &View,
    policy: &Policy,
) -> Vec<Finding> {
    let running = old.map(|old| {
        let pods = if old.kind == Kind::Pod {
            1
        } else {
            old.status.replicas
        };
        (
            if view.quotas.is_empty() {
                Footprint::default()
            } else {
                view.footprint(old.pod())
            },
            pods,
        )
    });
    let running = running.as_ref().map(|(pod, count)| (pod, *count));
    let run = |ranges: &[&LimitRange]| {
        let pod = EffectivePod::new(workload.pod(), view.defaults(ranges));
        let nodes = view
            .capacity
            .as_deref()
            .map(|capacity| Candidates::new(capacity, &pod, workload.kind, policy));
        let daemons = nodes
            .as_ref()
            .filter(|_| workload.kind == Kind::DaemonSet)
            .map(Candidates::eligible_count);
        let replicas = daemons.unwrap_or(workload.replicas);
        let mut found = checks::run(&Case {
            workload,
            pod: &pod,
            replicas,
            running,
            rolls_out,
            nodes: nodes.as_ref(),
            view,
            policy,
        });
        if daemons == Some(0) {
            // A DaemonSet with no node to run on makes no pod, so nothing of it fails.
            found.iter_mut().for_each(|finding| {
                finding.proved &= finding.ceiling || finding.check == Check::Placement
            });
        }
        (found, pod.defaulted)
    };

    let ranges = view.ranges();
    let (mut found, defaulted) = run(&ranges);
    if !defaulted || !defaults_conflict(&ranges) {
        return found;
    }
    let is_fatal =
        |finding: &Finding| finding.proved && finding.check.default_action() == Action::Deny;
    let mut always_fatal = ranges.len() <= MAX_ORDERED_RANGES;
    for order in orders(&ranges[..ranges.len().min(MAX_ORDERED_RANGES)]) {
        let (other, _) = run(&[&order[..], &ranges[order.len()..]].concat());
        always_fatal &= other.iter().any(is_fatal);
        if found.is_empty() {
            found = other;
        }
    }
    found
        .iter_mut()
        .filter(|finding| finding.rests_on_namespace)
        .for_each(|finding| finding.proved &= always_fatal);
    found
}

const MAX_ORDERED_RANGES: usize = 4;

fn defaults_conflict(ranges: &[&LimitRange]) -> bool {
    let limits = || ranges.iter().filter_map(|range| range.for_containers());
    limits().any(|a| {
        limits().any(|b| {
            let sides = [
                (&a.default, &b.default),
                (&a.default_request, &b.default_request),
            ];
            sides.iter().any(|(a, b)| {
                a.iter()
                    .any(|(name, amount)| b.get(name).is_some_and(|other| other != amount))
            })
        })
    })
}

fn orders<T: Copy>(items: &[T]) -> Vec<Vec<T>> {
    let Some((first, rest)) = items.split_first() else {
        return vec![Vec::new()];
    };
    let with_first = |order: Vec<T>| {
        (0..=order.len()).map(move |at| [&order[..at], &[*first], &order[at..]].concat())
    };
    orders(rest).into_iter().flat_map(with_first).collect()
}
