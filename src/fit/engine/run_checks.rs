//! Running every check on what its definition says: an object, a gang or a pod set.

use std::cell::OnceCell;

use super::bounds;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::watched;
use crate::fit::definition::{Check, Found, RunsOn, Trait};
use crate::fit::finding::{Finding, MOST_FINDINGS};
use crate::fit::inputs::gang::GangCase;
use crate::fit::inputs::object::JudgedObject;
use crate::fit::inputs::{Case, CheckInputs};
use crate::fit::nodes::candidates::Candidates;
use crate::fit::{checks, defaults};
use crate::model::resources::demand::{Defaults, EffectivePod};
use crate::model::workload::{Kind, PodSet, Workload};
use crate::policy::{Action, Policy};

const MAX_ORDERED_RANGES: usize = 4;

#[derive(Clone, Copy)]
pub struct JudgedSet<'a> {
    pub workload: &'a Workload,
    pub set: &'a PodSet,
    /// The same set before an update, and how many pods it has.
    pub running: Option<(&'a PodSet, i64)>,
    pub previous: Option<&'a Workload>,
    pub is_update: bool,
    pub rolls_out: &'a dyn Fn() -> bool,
}

fn each(mut run: impl FnMut(&Check, &RunsOn, &mut Vec<Finding>)) -> Vec<Found> {
    let (mut found, mut findings) = (Vec::new(), Vec::new());
    for &check in checks::ALL {
        for runs_on in check.runs_on {
            run(check, runs_on, &mut findings);
            found.extend(findings.drain(..).map(|finding| Found { check, finding }));
        }
    }
    found
}

pub fn on_object(object: &JudgedObject<'_>) -> Vec<Found> {
    each(|_, runs_on, findings| {
        if let RunsOn::Object(find) = runs_on {
            find(object, findings);
        }
    })
}

pub fn on_gang(case: &GangCase<'_>) -> Vec<Found> {
    each(|_, runs_on, findings| {
        if let RunsOn::Gang(find) = runs_on {
            find(case, findings);
        }
    })
}

/// Kubernetes does not define which of several LimitRanges supplies a default. If they disagree,
/// each order is tried, and a finding that depends on them is proved only if the pod fails in all.
pub fn on_pod_set(
    subject: &JudgedSet<'_>,
    inputs: &CheckInputs<'_>,
    policy: &Policy,
) -> Vec<Found> {
    let namespace = &subject.workload.meta.namespace;
    let defaults = defaults::of(inputs.stores, namespace, &subject.set.template.spec);
    let mut found = under(&defaults, subject, inputs, policy);
    let ranges = &defaults.limit_ranges;
    if !defaults::conflict(ranges)
        || !EffectivePod::new(&subject.set.template.spec, &defaults).defaulted
    {
        return found;
    }
    let is_fatal = |found: &Found| found.finding.proved && found.check.default == Action::Deny;
    let ordered = if bounds::is_small(subject.workload, inputs.stores) {
        ranges.len().min(MAX_ORDERED_RANGES)
    } else {
        0
    };
    let mut always_fatal = ordered == ranges.len();
    for mut order in orders(&ranges[..ordered]) {
        order.extend_from_slice(&ranges[order.len()..]);
        let reordered = Defaults {
            limit_ranges: order,
            ..defaults.clone()
        };
        let other = under(&reordered, subject, inputs, policy);
        always_fatal &= other.iter().any(is_fatal);
        if found.is_empty() {
            found = other;
        }
    }
    for found in &mut found {
        if found
            .depends_on()
            .any(|kind| kind == watched::<LimitRanges>())
        {
            found.finding.proved &= always_fatal;
        }
    }
    found
}

fn under(
    defaults: &Defaults,
    subject: &JudgedSet<'_>,
    inputs: &CheckInputs<'_>,
    policy: &Policy,
) -> Vec<Found> {
    let JudgedSet {
        workload,
        set,
        running,
        previous,
        is_update,
        rolls_out,
    } = *subject;
    let previous = previous.zip(running.map(|(old, _)| old));
    let pod = EffectivePod::new(&set.template.spec, defaults);
    let capacity = inputs.capacity.as_deref();
    let nodes = capacity.map(|capacity| Candidates::new(capacity, &pod, workload.kind, policy));
    let daemons = nodes
        .as_ref()
        .filter(|_| workload.kind == Kind::DaemonSet)
        .map(Candidates::eligible_count);
    let quotas = inputs.quotas_for(&workload.meta.namespace, &pod);
    let running = running.filter(|_| !quotas.is_empty()).map(|(old, pods)| {
        (
            defaults::footprint(inputs.stores, &workload.meta.namespace, &old.template.spec),
            pods,
        )
    });
    let mut case = Case {
        workload,
        set,
        pod: &pod,
        replicas: daemons.unwrap_or(set.count),
        running: running.as_ref().map(|(pod, count)| (pod, *count)),
        previous,
        is_update,
        rolls_out,
        nodes: nodes.as_ref(),
        quotas: &quotas,
        inputs,
        policy,
        needs: &[],
        is_mutated: OnceCell::new(),
    };
    let mut found = each(|check, runs_on, findings| {
        if let RunsOn::PodSet(find) = runs_on {
            case.needs = check.needs;
            find(&case, findings);
            findings.truncate(MOST_FINDINGS);
        }
    });
    if daemons == Some(0) {
        // A DaemonSet with no node to run on makes no pod, so no pod can fail.
        for Found { check, finding } in &mut found {
            finding.proved &= finding.ceiling || check.has(Trait::HoldsWithoutPods);
        }
    }
    found
}

fn orders<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    let Some((first, rest)) = items.split_first() else {
        return vec![Vec::new()];
    };
    let mut all = Vec::new();
    for order in orders(rest) {
        for at in 0..=order.len() {
            let mut order = order.clone();
            order.insert(at, first.clone());
            all.push(order);
        }
    }
    all
}
