//! Implements `protect.blockDrain`, by keeping a PodDisruptionBudget in each namespace that has protected pods.
//!
//! The Eviction API fails with an error for a pod that has two budgets. So Plimsoll's budget selects a dedicated label,
//! which is put only on pods that no other budget covers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::Patch;
use serde_json::json;

use super::pace::{Pace, PaceLimits};
use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::budgets::Budgets;
use crate::cache::kinds::workloads::pods::Pods;
use crate::client::Object;
use crate::client::rights::Feature;
use crate::model::k8s::namespace_rules::Budget;
use crate::model::k8s::pod::Pod;
use crate::model::workload::Kind;
use crate::model::{Str, names};
use crate::protect::release::has_expired;

const PACE: PaceLimits = PaceLimits {
    least_pause: Duration::from_millis(250),
    most_percent: 3,
};
/// The budget's `minAvailable`. `maxUnavailable: 0` would need an owner that can be scaled, which a Job is not.
const MORE_THAN_THERE_ARE: i32 = 1_000_000;

#[derive(Debug, PartialEq)]
pub enum BudgetWrite<'a> {
    /// Adds the label if true, and removes it if false.
    Label(&'a Pod, bool),
    Create,
    /// The budget with this uid.
    Delete(&'a str),
}

/// Plans the writes for one namespace. `pods` are its active pods that are protected or have the label.
pub fn plan<'a>(
    may_block: &dyn Fn(&Pod) -> bool,
    pods: &'a [Arc<Pod>],
    budgets: &'a [Arc<Budget>],
) -> Vec<BudgetWrite<'a>> {
    let (own, others): (Vec<_>, Vec<_>) = budgets
        .iter()
        .partition(|budget| budget.metadata.name == names::DRAIN_BUDGET);
    let has_other_budget = |pod: &Pod| {
        let mut selectors = others.iter().flat_map(|budget| &budget.spec.selector);
        selectors.any(|selector| selector.matches(&pod.labels))
    };
    let should_hold = |pod: &Pod| pod.is_protected() && may_block(pod) && !has_other_budget(pod);
    let mislabelled = pods
        .iter()
        .filter(|pod| should_hold(pod) != pod.labels.has(names::BLOCK_DRAIN));
    let mut writes: Vec<BudgetWrite<'_>> = mislabelled
        .map(|pod| BudgetWrite::Label(pod, should_hold(pod)))
        .collect();
    match (pods.iter().any(|pod| should_hold(pod)), own.first()) {
        (true, None) => writes.push(BudgetWrite::Create),
        (false, Some(budget)) => writes.push(BudgetWrite::Delete(&budget.metadata.uid)),
        _ => {}
    }
    writes
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "budgets", 50);
    let (cluster, budgets) = (watcher.cluster(), watcher.cache.store::<Budgets>());
    let mut pace = Pace::new(watcher.changes.subscribe(), PACE);
    // With `blockDrain` off everywhere, pods are scanned only until no label and no budget is left.
    let mut is_tidy = false;
    loop {
        pace.wait(&watcher).await;
        let is_able = budgets.health().is_current(Instant::now()) && watcher.has(Feature::Budgets);
        let Some(policy) = cluster.fresh_policy().filter(|_| is_able) else {
            continue;
        };
        let own = budgets.filter(|budget| budget.metadata.name == names::DRAIN_BUDGET);
        let is_unused = own.is_empty() && !policy.blocks_drains_anywhere();
        if is_unused && is_tidy {
            continue;
        }
        let namespaces = pace.measure(|| concerned_pods(&watcher, &own));
        let has_label = |pod: &Arc<Pod>| pod.labels.has(names::BLOCK_DRAIN);
        is_tidy = is_unused && !namespaces.values().flatten().any(has_label);
        let now = watcher.cache.now();
        for (namespace, pods) in namespaces {
            let labels = cluster.namespace_labels(&namespace);
            let protection = policy.protection_in(&labels, cluster.is_gke_autopilot());
            // A pod that was too large to cache would keep the label, and so block drains, for ever.
            let is_on = protection.block_drain
                && !names::is_off_limits(&namespace, &cluster.own_namespace)
                && watcher.cache.store::<Pods>().is_complete_in(&namespace);
            let may_block = |pod: &Pod| is_on && !has_expired(pod, &protection, None, now);
            let present = budgets.in_namespace(&namespace);
            for write in plan(&may_block, &pods, &present) {
                carry_out(&writer, &namespace, write).await;
            }
        }
    }
}

/// The active pods that are protected or have the label, by namespace. A namespace with one of the `own` budgets is
/// listed even if it has no such pod.
fn concerned_pods(watcher: &Watcher, own: &[Arc<Budget>]) -> BTreeMap<Str, Vec<Arc<Pod>>> {
    let with_budget = own
        .iter()
        .map(|it| (it.metadata.namespace.clone(), Vec::new()));
    let mut namespaces = BTreeMap::from_iter(with_budget);
    let is_concerned =
        |pod: &Pod| pod.is_active() && (pod.is_protected() || pod.labels.has(names::BLOCK_DRAIN));
    for pod in watcher.cache.store::<Pods>().filter(is_concerned) {
        namespaces
            .entry(pod.namespace.clone())
            .or_default()
            .push(pod);
    }
    namespaces
}

async fn carry_out(writer: &Writer, namespace: &str, write: BudgetWrite<'_>) {
    let client = &writer.watcher.client;
    let budget = Object::of::<PodDisruptionBudget>(client, namespace, names::DRAIN_BUDGET);
    match write {
        BudgetWrite::Label(pod, holds) => {
            let patch = json!({"metadata": {"uid": pod.uid, "labels": {names::BLOCK_DRAIN: holds.then_some("true")}}});
            let pod = writer.watcher.object(Kind::Pod, namespace, &pod.name);
            writer.patch(&pod, Patch::Merge(patch)).await;
        }
        BudgetWrite::Create => {
            let object = json!({
                "apiVersion": "policy/v1",
                "kind": "PodDisruptionBudget",
                "metadata": {"name": names::DRAIN_BUDGET, "labels": {"app.kubernetes.io/managed-by": "plimsoll"}},
                "spec": {"minAvailable": MORE_THAN_THERE_ARE, "selector": {"matchLabels": {names::BLOCK_DRAIN: "true"}}},
            });
            writer.patch(&budget, Patch::Apply(object)).await;
        }
        BudgetWrite::Delete(uid) => {
            let deletion = budget.delete(Some(uid), None);
            writer.write(&budget.path(), deletion).await;
        }
    }
}
