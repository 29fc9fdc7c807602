//! `blockDrain`: a PodDisruptionBudget in each namespace that has protected pods.
//!
//! The Eviction API fails with an error for a pod that has two budgets. So this one selects a label of
//! its own, which only pods that no other budget covers are given.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::writer::Writer;
use super::{Watcher, timed};
use crate::cluster::api::Patch;
use crate::cluster::resource::{BUDGETS, PODS};
use crate::model::pod::Pod;
use crate::model::{Str, names};

/// `maxUnavailable: 0` needs an owner that can be scaled, which a Job is not.
const MORE_THAN_THERE_ARE: i32 = 1_000_000;

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "budgets", 50);
    let mut cost = Duration::ZERO;
    loop {
        watcher.rest(Duration::from_millis(250), cost).await;
        if !watcher.knows_policy() || !watcher.budgets.health.is_filled() {
            continue;
        }
        let mut namespaces: BTreeMap<Str, Vec<Arc<Pod>>> = BTreeMap::new();
        let pods;
        (pods, cost) = timed(|| {
            watcher.world.pods.filter(|pod| {
                pod.is_active() && (pod.is_protected() || pod.labels.has(names::BLOCK_DRAIN))
            })
        });
        for budget in watcher
            .budgets
            .filter(|budget| budget.metadata.name == names::DRAIN_BUDGET)
        {
            namespaces
                .entry(budget.metadata.namespace.clone())
                .or_default();
        }
        pods.into_iter().for_each(|pod| {
            namespaces
                .entry(pod.namespace.clone())
                .or_default()
                .push(pod)
        });
        for (namespace, pods) in namespaces {
            reconcile(&writer, &namespace, &pods).await;
        }
    }
}

async fn reconcile(writer: &Writer, namespace: &str, pods: &[Arc<Pod>]) {
    let watcher = &writer.watcher;
    let views = &watcher.world.views;
    let is_on = views
        .policy()
        .protection_in(&views.namespace_labels(namespace))
        .block_drain
        && !names::is_off_limits(namespace, &watcher.home);
    let (own, others): (Vec<_>, Vec<_>) = watcher
        .budgets
        .in_namespace(namespace)
        .into_iter()
        .partition(|budget| budget.metadata.name == names::DRAIN_BUDGET);
    let has_another = |pod: &Pod| {
        others.iter().any(|budget| {
            budget
                .spec
                .selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&pod.labels))
        })
    };
    let should_hold = |pod: &Pod| is_on && pod.is_protected() && !has_another(pod);

    for pod in pods
        .iter()
        .filter(|pod| should_hold(pod) != pod.labels.has(names::BLOCK_DRAIN))
    {
        let patch = json!({"metadata": {"uid": pod.uid, "labels": {names::BLOCK_DRAIN: should_hold(pod).then_some("true")}}});
        writer
            .patch(&PODS.object(namespace, &pod.name), Patch::Merge, &patch)
            .await;
    }
    let path = BUDGETS.object(namespace, names::DRAIN_BUDGET);
    match (pods.iter().any(|pod| should_hold(pod)), own.first()) {
        (true, None) => {
            let budget = json!({
                "apiVersion": BUDGETS.api_version,
                "kind": BUDGETS.kind,
                "metadata": {"name": names::DRAIN_BUDGET, "labels": {"app.kubernetes.io/managed-by": "plimsoll"}},
                "spec": {"minAvailable": MORE_THAN_THERE_ARE, "selector": {"matchLabels": {names::BLOCK_DRAIN: "true"}}},
            });
            writer.patch(&path, Patch::Apply, &budget).await;
        }
        (false, Some(budget)) => drop(
            writer
                .delete(&path, json!({"uid": budget.metadata.uid}))
                .await,
        ),
        _ => {}
    }
}
