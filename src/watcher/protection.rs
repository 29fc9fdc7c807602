//! Protects the pods that the webhook missed, and releases those that are no longer working.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::Patch;
use tokio::time::Instant;

use super::pace::{Pace, PaceLimits};
use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::kinds::workloads::ray_jobs::RayJobs;
use crate::client::events::NewEvent;
use crate::model::k8s::pod::Pod;
use crate::model::workload::Kind;
use crate::model::{Str, names};
use crate::policy::{Policy, Protection};
use crate::protect::{self, PodTraits, release};
use crate::state::ClusterCache;

const CHANGED_PODS: PaceLimits = PaceLimits {
    least_pause: Duration::from_millis(150),
    most_percent: 100,
};
/// All pods are swept too, since time, the policy and namespace labels also affect the decision.
const SWEEPS: PaceLimits = PaceLimits {
    least_pause: Duration::from_secs(1),
    most_percent: 2,
};

#[derive(Debug, PartialEq)]
pub enum ProtectionChange {
    Protect,
    /// Holds the value for `plimsoll.dev/released`, if the pod may start working again, and the Event's explanation.
    Release(Option<&'static str>, String),
}

/// By pod uid, when the pod was first seen idle. This is kept only if its status does not show that time.
pub type IdleSince = HashMap<Str, Timestamp>;

/// Decides what to change on an active pod. `protection` is `None` if the policy does not ask to protect it.
pub fn plan(
    pod: &Pod,
    protection: Option<&Protection>,
    idle_since: &mut IdleSince,
    now: Timestamp,
) -> Option<ProtectionChange> {
    let first_seen = idle_since.remove(&pod.uid);
    let was_added = pod.annotations.has(names::ADDED);
    let Some(protection) = protection else {
        let explanation = "it no longer matches a preset or rule, or it has opted out";
        return was_added.then(|| ProtectionChange::Release(None, explanation.into()));
    };
    let Some(idleness) = release::idleness(pod, protection, now) else {
        return (!was_added).then_some(ProtectionChange::Protect);
    };
    let since = idleness.since.or(first_seen).unwrap_or(now);
    if idleness.since.is_none() {
        idle_since.insert(pod.uid.clone(), since);
    }
    match (was_added, idleness.patience.has_passed(since, now)) {
        (true, true) => Some(ProtectionChange::Release(
            Some(idleness.reason),
            idleness.explanation,
        )),
        (false, false) if !pod.annotations.has(names::RELEASED) => Some(ProtectionChange::Protect),
        _ => None,
    }
}

/// The protection that the policy asks for this pod, whether or not the pod is doing any work.
pub fn wanted<'a>(
    cluster: &ClusterCache,
    policy: &'a Policy,
    pod: &Pod,
) -> Option<std::borrow::Cow<'a, Protection>> {
    let namespace = cluster.namespace_labels(&pod.namespace);
    let protection = policy.protection_in(&namespace, cluster.is_gke_autopilot());
    let traits = PodTraits {
        serves_a_ray_job: serves_a_ray_job(cluster, pod),
        ..pod.into()
    };
    let is_wanted = !names::is_off_limits(&pod.namespace, &cluster.own_namespace)
        && protect::is_wanted(&traits, &namespace, &protection);
    is_wanted.then_some(protection)
}

/// Whether a RayJob is running on the pod's RayCluster. While RayJobs cannot be read, a protected pod stays protected.
fn serves_a_ray_job(cluster: &ClusterCache, pod: &Pod) -> bool {
    let Some(owner) = pod
        .owner
        .as_ref()
        .filter(|it| it.is("ray.io", "RayCluster"))
    else {
        return false;
    };
    let jobs = cluster.stores.get::<RayJobs>();
    let is_busy = jobs
        .select(&pod.namespace, |_, cluster| **cluster == owner.name)
        .contains(&true);
    is_busy || (pod.is_protected() && !jobs.health().is_known())
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "protection", 50);
    let (cluster, store) = (watcher.cluster(), watcher.cache.store::<Pods>());
    let mut pace = Pace::new(watcher.changes.subscribe(), CHANGED_PODS);
    let mut sweeps = Pace::new(watcher.changes.subscribe(), SWEEPS);
    let mut idle_since = IdleSince::new();
    loop {
        pace.wait(&watcher).await;
        let changed = watcher.changed_pods.lock().replace(Default::default());
        let policy = cluster.policy();
        let changes = if sweeps.is_due(Instant::now()) {
            sweeps.measure(|| {
                let pods = store.all();
                let still_idle =
                    |pod: &Arc<Pod>| Some((pod.uid.clone(), *idle_since.get(&pod.uid)?));
                idle_since = pods.iter().filter_map(still_idle).collect();
                plan_all(&watcher, &policy, pods, &mut idle_since)
            })
        } else {
            let keys = changed.iter().flatten();
            let pods = keys.filter_map(|(namespace, name)| store.get(namespace, name));
            plan_all(&watcher, &policy, pods.collect(), &mut idle_since)
        };
        // A write may fail, and the next sweep tries it again.
        if !changes.is_empty() {
            sweeps.go_on();
        }
        futures::stream::iter(changes)
            .for_each_concurrent(4, |(pod, change)| carry_out(&writer, pod, change, &policy))
            .await;
    }
}

fn plan_all(
    watcher: &Watcher,
    policy: &Policy,
    pods: Vec<Arc<Pod>>,
    idle_since: &mut IdleSince,
) -> Vec<(Arc<Pod>, ProtectionChange)> {
    let (cluster, now) = (watcher.cluster(), watcher.cache.now());
    let may_release = cluster.fresh_policy().is_some();
    let mut changes = Vec::new();
    for pod in pods.into_iter().filter(|pod| pod.is_active()) {
        let protection = wanted(cluster, policy, &pod);
        if let Some(change) = plan(&pod, protection.as_deref(), idle_since, now)
            && (may_release || change == ProtectionChange::Protect)
        {
            changes.push((pod, change));
        }
    }
    changes
}

async fn carry_out(writer: &Writer, pod: Arc<Pod>, change: ProtectionChange, policy: &Policy) {
    let object = writer.watcher.object(Kind::Pod, &pod.namespace, &pod.name);
    // The cache keeps only a few annotations, and all are needed so that none of the author's is overwritten.
    let Some(meta) = writer.read(&object.path(), object.metadata()).await else {
        return;
    };
    if meta.uid != pod.uid
        || meta.annotations.has(names::ADDED) != pod.annotations.has(names::ADDED)
    {
        return;
    }
    let (edit, action, reason, message) = match change {
        ProtectionChange::Protect => {
            let Some(protection) = wanted(writer.watcher.cluster(), policy, &pod) else {
                return;
            };
            let why = if meta.annotations.has(names::RELEASED) {
                "it is working again"
            } else {
                "it was created without protection"
            };
            let edit = protect::add(&meta.labels, &meta.annotations, &protection);
            let message = format!("Protected from disruption: {why}");
            (edit, "protect", "Protected", message)
        }
        ProtectionChange::Release(note, explanation) => {
            let mut edit = protect::remove(&meta.labels, &meta.annotations);
            edit.annotations
                .insert(names::RELEASED.into(), note.map(String::from));
            let message = format!("No longer protected from disruption: {explanation}");
            (edit, "release", "Released", message)
        }
    };
    let occasion = meta.resource_version.as_str();
    let patch = Patch::Merge(edit.patch_of(occasion));
    if writer.patch(&object, patch).await {
        let notice = NewEvent {
            about: &pod.reference(),
            namespace: &pod.namespace,
            is_warning: false,
            reason,
            message: &message,
            occasion,
        };
        writer.report(action, notice).await;
    }
}
