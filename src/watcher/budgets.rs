//! `blockDrain`: a PodDisruptionBudget in each namespace that has protected pods.
//!
//! The Eviction API fails with an error for a pod that has two budgets. So this one selects a label of
//! its own, which only pods that no other budget covers are given.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::Patch;
use serde_json::json;

use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::budgets::Budgets;
use crate::cache::kinds::workloads::pods::Pods;
use crate::client::rights::Feature;
use crate::client::{self, Object};
use crate::model::k8s::namespace_rules::Budget;
use crate::model::k8s::pod::Pod;
use crate::model::workload::Kind;
use crate::model::{Str, names};
use crate::protect::claims;

/// `maxUnavailable: 0` needs an owner that can be scaled, which a Job is not.
const MORE_THAN_THERE_ARE: i32 = 1_000_000;

#[derive(Debug, PartialEq)]
pub enum BudgetWrite<'a> {
    /// Puts the label on, or takes it off.
    Label(&'a Pod, bool),
    Create,
    /// The budget with this uid.
    Delete(&'a str),
}

/// For one namespace. `pods` are the active ones that are protected or have the label.
pub fn plan<'a>(
    is_honoured: &dyn Fn(&Pod) -> bool,
    pods: &'a [Arc<Pod>],
    budgets: &'a [Arc<Budget>],
) -> Vec<BudgetWrite<'a>> {
    let (own, others): (Vec<_>, Vec<_>) = budgets
        .iter()
        .partition(|budget| budget.metadata.name == names::DRAIN_BUDGET);
    let selectors = || {
        others
            .iter()
            .filter_map(|budget| budget.spec.selector.as_ref())
    };
    let should_hold = |pod: &Pod| {
        pod.is_protected()
            && is_honoured(pod)
            && !selectors().any(|selector| selector.matches(&pod.labels))
    };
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
    let mut cost = Duration::ZERO;
    loop {
        watcher.rest(Duration::from_millis(250), cost).await;
        let started = Instant::now();
        let is_able = budgets.health().is_current(started) && watcher.has(Feature::Budgets);
        let Some(policy) = cluster.fresh_policy().filter(|_| is_able) else {
            continue;
        };
        let mut namespaces: BTreeMap<Str, Vec<Arc<Pod>>> = BTreeMap::new();
        for budget in budgets.filter(|budget| budget.metadata.name == names::DRAIN_BUDGET) {
            namespaces
                .entry(budget.metadata.namespace.clone())
                .or_default();
        }
        let is_concerned = |pod: &Pod| {
            pod.is_active() && (pod.is_protected() || pod.labels.has(names::BLOCK_DRAIN))
        };
        for pod in watcher.cache.store::<Pods>().filter(is_concerned) {
            namespaces
                .entry(pod.namespace.clone())
                .or_default()
                .push(pod);
        }
        cost = started.elapsed();
        for (namespace, pods) in namespaces {
            let labels = cluster.namespace_labels(&namespace);
            let protection = policy.protection_in(&labels, cluster.is_gke_autopilot());
            // A pod that was too large to keep could hold the label for ever.
            let is_on = protection.block_drain
                && !names::is_off_limits(&namespace, &cluster.own_namespace)
                && watcher.cache.store::<Pods>().is_complete_in(&namespace);
            let now = Timestamp::now();
            let is_honoured = |pod: &Pod| is_on && !claims::has_lapsed(pod, &protection, None, now);
            let present = budgets.in_namespace(&namespace);
            let writes = plan(&is_honoured, &pods, &present);
            for write in writes {
                carry_out(&writer, &namespace, write).await;
            }
        }
    }
}

async fn carry_out(writer: &Writer, namespace: &str, write: BudgetWrite<'_>) {
    let client = &writer.watcher.client;
    let budget = Object::of::<PodDisruptionBudget>(client, namespace, names::DRAIN_BUDGET);
    match write {
        BudgetWrite::Label(pod, holds) => {
            let patch = json!({"metadata": {"uid": pod.uid, "labels": {names::BLOCK_DRAIN: holds.then_some("true")}}});
            let pod = Object::new(client::workloads(client, Kind::Pod, namespace), &pod.name);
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
        BudgetWrite::Delete(uid) => drop(
            writer
                .write(&budget.path(), budget.delete(Some(uid), None))
                .await,
        ),
    }
}
