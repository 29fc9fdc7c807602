//! Protects the pods that the webhook missed, and releases those that are no longer working.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use serde_json::json;

use super::writer::Writer;
use super::{Watcher, timed};
use crate::cluster::api::Patch;
use crate::cluster::resource::PODS;
use crate::model::pod::Pod;
use crate::model::{Str, names};
use crate::protect::{self, release};
use crate::service::events::Notice;

const WRITES_PER_SECOND: u32 = 50;

enum Change {
    Protect,
    /// With the reason to note on the pod, if it is one that can pass, and the explanation.
    Release(Option<&'static str>, String),
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "protection", WRITES_PER_SECOND);
    let mut idle_since = HashMap::new();
    let mut next_sweep = Instant::now();
    loop {
        watcher
            .rest(Duration::from_millis(150), Duration::ZERO)
            .await;
        let changed = watcher
            .changed_pods
            .lock()
            .replace(Default::default())
            .unwrap_or_default();
        // Time, the policy and namespace labels change what is right for a pod that has not changed.
        let is_sweep = Instant::now() >= next_sweep;
        let (changes, cost) = timed(|| {
            let pods = if is_sweep {
                watcher.world.pods.filter(Pod::is_active)
            } else {
                changed
                    .iter()
                    .filter_map(|(namespace, name)| watcher.world.pods.get(namespace, name))
                    .collect()
            };
            let mut before = if is_sweep {
                std::mem::take(&mut idle_since)
            } else {
                HashMap::new()
            };
            let decide = |pod: Arc<Pod>| {
                let mut since = before
                    .remove(&pod.uid)
                    .or_else(|| idle_since.remove(&pod.uid));
                let change = decide(&watcher, &pod, &mut since);
                idle_since.extend(since.map(|since| (Str::clone(&pod.uid), since)));
                Some((pod, change?))
            };
            pods.into_iter().filter_map(decide).collect::<Vec<_>>()
        });
        if is_sweep {
            next_sweep = Instant::now() + Duration::from_secs(1).max(cost * 50);
        }
        futures::stream::iter(changes)
            .for_each_concurrent(4, |(pod, change)| apply(&writer, pod, change))
            .await;
    }
}

/// Whether the policy asks for this pod to be protected, however it is faring.
pub fn is_wanted(watcher: &Watcher, pod: &Pod) -> bool {
    let (policy, namespace) = (
        watcher.world.views.policy(),
        watcher.world.views.namespace_labels(&pod.namespace),
    );
    !names::is_off_limits(&pod.namespace, &watcher.home)
        && protect::is_wanted(&pod.into(), &namespace, &policy.protection_in(&namespace))
}

/// `idle_since` is when the pod was first seen idle, and is kept up to date.
fn decide(watcher: &Watcher, pod: &Pod, idle_since: &mut Option<Timestamp>) -> Option<Change> {
    let first_seen = idle_since.take();
    let is_ours = pod.annotations.has(names::ADDED);
    if !pod.is_active() || !is_wanted(watcher, pod) {
        let explanation = "no preset or rule asks for it any more, or it has opted out";
        return (is_ours && pod.is_active() && watcher.knows_policy())
            .then(|| Change::Release(None, explanation.into()));
    }
    let (policy, now) = (watcher.world.views.policy(), Timestamp::now());
    let protection = policy.protection_in(&watcher.world.views.namespace_labels(&pod.namespace));
    let Some(idleness) = release::idleness(pod, &protection, now) else {
        return (!is_ours).then_some(Change::Protect);
    };
    let since = idleness
        .since
        .unwrap_or(*idle_since.insert(first_seen.unwrap_or(now)));
    match (is_ours, idleness.patience.has_passed(since, now)) {
        (true, true) if watcher.knows_policy() => {
            Some(Change::Release(Some(idleness.reason), idleness.explanation))
        }
        (false, false) if !pod.annotations.has(names::RELEASED) => Some(Change::Protect),
        _ => None,
    }
}

async fn apply(writer: &Writer, pod: Arc<Pod>, change: Change) {
    let (watcher, path) = (&writer.watcher, PODS.object(&pod.namespace, &pod.name));
    if writer.is_pausing(&path) {
        return;
    }
    // The cache has few of a pod's annotations, and an author's must be seen to be kept.
    let meta = match watcher.api.head(&path).await {
        Ok(head) => head.metadata,
        Err(error) => return writer.failed(&path, &error),
    };
    if meta.uid != pod.uid
        || meta.annotations.has(names::ADDED) != pod.annotations.has(names::ADDED)
    {
        return;
    }
    let (edit, action, reason, message) = match change {
        Change::Protect => {
            let (policy, namespace) = (
                watcher.world.views.policy(),
                watcher.world.views.namespace_labels(&pod.namespace),
            );
            let why = if meta.annotations.has(names::RELEASED) {
                "it is working again"
            } else {
                "it was not when it was made"
            };
            (
                protect::add(
                    &meta.labels,
                    &meta.annotations,
                    &policy.protection_in(&namespace),
                ),
                "protect",
                "Protected",
                format!("Protected from disruption: {why}"),
            )
        }
        Change::Release(note, explanation) => {
            let mut edit = protect::remove(&meta.labels, &meta.annotations);
            edit.annotations
                .insert(names::RELEASED.into(), note.map(String::from));
            (
                edit,
                "release",
                "Released",
                format!("No longer protected from disruption: {explanation}"),
            )
        }
    };
    let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "labels": edit.labels, "annotations": edit.annotations}});
    if writer.patch(&path, Patch::Merge, &patch).await.is_some() {
        tracing::info!(
            action,
            namespace = pod.namespace.as_str(),
            pod = pod.name.as_str(),
            "{message}"
        );
        watcher.metrics.count_action(action);
        let (about, occasion) = (&pod.reference(), meta.resource_version.as_str());
        writer
            .announce(Notice {
                about,
                namespace: &pod.namespace,
                is_warning: false,
                reason,
                message: &message,
                occasion,
            })
            .await;
    }
}
