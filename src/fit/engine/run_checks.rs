//! Running every check on one pod set, under each order in which its defaults may be applied.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::bounds;
use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::fit::checks::{self, placement};
use crate::fit::defaults;
use crate::fit::definition::Found;
use crate::fit::inputs::{Case, CheckInputs};
use crate::fit::nodes::candidates::Candidates;
use crate::model::k8s::namespace_rules::LimitRange;
use crate::model::resources::demand::{Defaults, EffectivePod};
use crate::model::resources::quota::Quota;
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

/// Which LimitRange's default wins is undefined, so a finding is proved only if every order has one.
pub fn of(subject: &JudgedSet<'_>, inputs: &CheckInputs<'_>, policy: &Policy) -> Vec<Found> {
    let namespace = &subject.workload.meta.namespace;
    let defaults = defaults::of(inputs.stores, namespace, &subject.set.template.spec);
    let mut found = under(&defaults, subject, inputs, policy);
    let ranges = &defaults.limit_ranges;
    if !defaults_conflict(ranges)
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
            .rests_on()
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
    let quotas = quotas(inputs, &workload.meta.namespace, &pod);
    let running = running.filter(|_| !quotas.is_empty()).map(|(old, pods)| {
        (
            defaults::footprint(inputs.stores, &workload.meta.namespace, &old.template.spec),
            pods,
        )
    });
    let mut found = checks::run(Case {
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
    });
    if daemons == Some(0) {
        // A DaemonSet with no node to run on makes no pod, so nothing of it fails.
        for Found { check, finding } in &mut found {
            finding.proved &= finding.ceiling || *check == &placement::CHECK;
        }
    }
    found
}

pub fn quotas(
    inputs: &CheckInputs<'_>,
    namespace: &str,
    pod: &EffectivePod<'_>,
) -> Vec<Arc<Quota>> {
    let mut quotas = inputs.stores.get::<Quotas>().in_namespace(namespace);
    // The pod's class may be a default that cannot be seen.
    if pod.footprint.priority_class.is_empty() {
        quotas.retain(|quota| {
            !quota.has_scope("PriorityClass")
                || inputs.stores.get::<PriorityClasses>().is_complete()
        });
    }
    if inputs.is_audit {
        for quota in &mut quotas {
            Arc::make_mut(quota).used = Default::default();
        }
    }
    quotas
}

pub fn defaults_conflict(ranges: &[Arc<LimitRange>]) -> bool {
    let mut firsts = HashMap::new();
    let limits = ranges.iter().filter_map(|range| range.for_containers());
    let mut defaults = limits.flat_map(|limit| {
        let sides = [&limit.default, &limit.default_request]
            .into_iter()
            .enumerate();
        sides.flat_map(|(side, amounts)| amounts.iter().map(move |entry| (side, entry)))
    });
    ranges.len() > 1
        && defaults
            .any(|(side, (name, amount))| *firsts.entry((side, name)).or_insert(amount) != amount)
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
