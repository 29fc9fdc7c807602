//! Protects the pods that the webhook missed, and releases those that are no longer working.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::Patch;

use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::kinds::workloads::ray_jobs::RayJobs;
use crate::client::events::Notice;
use crate::client::{self, Object};
use crate::model::k8s::pod::Pod;
use crate::model::workload::Kind;
use crate::model::{Str, names};
use crate::policy::{Policy, Protection};
use crate::protect::{self, PodMarks, release};
use crate::state::ClusterCache;

#[derive(Debug, PartialEq)]
pub enum ProtectionChange {
    Protect,
    /// With the reason to note on the pod, if it is one that can pass, and the explanation.
    Release(Option<&'static str>, String),
}

/// When each pod was first seen idle, where its status does not say.
pub type IdleSince = HashMap<Str, Timestamp>;

/// For an active pod. `protection` is `None` if the policy does not ask for this one.
pub fn plan(
    pod: &Pod,
    protection: Option<&Protection>,
    idle_since: &mut IdleSince,
    now: Timestamp,
) -> Option<ProtectionChange> {
    let first_seen = idle_since.remove(&pod.uid);
    let is_ours = pod.annotations.has(names::ADDED);
    let Some(protection) = protection else {
        let explanation = "no preset or rule asks for it any more, or it has opted out";
        return is_ours.then(|| ProtectionChange::Release(None, explanation.into()));
    };
    let Some(idleness) = release::idleness(pod, protection, now) else {
        return (!is_ours).then_some(ProtectionChange::Protect);
    };
    let since = idleness.since.unwrap_or_else(|| {
        *idle_since
            .entry(pod.uid.clone())
            .or_insert(first_seen.unwrap_or(now))
    });
    match (is_ours, idleness.patience.has_passed(since, now)) {
        (true, true) => Some(ProtectionChange::Release(
            Some(idleness.reason),
            idleness.explanation,
        )),
        (false, false) if !pod.annotations.has(names::RELEASED) => Some(ProtectionChange::Protect),
        _ => None,
    }
}

/// What the policy asks for this pod, however it is faring.
pub fn wanted<'a>(
    cluster: &ClusterCache,
    policy: &'a Policy,
    pod: &Pod,
) -> Option<std::borrow::Cow<'a, Protection>> {
    let namespace = cluster.namespace_labels(&pod.namespace);
    let protection = policy.protection_in(&namespace, cluster.is_gke_autopilot());
    let marks = PodMarks {
        serves_a_ray_job: serves_a_ray_job(cluster, pod),
        ..pod.into()
    };
    let is_wanted = !names::is_off_limits(&pod.namespace, &cluster.own_namespace)
        && protect::is_wanted(&marks, &namespace, &protection);
    is_wanted.then_some(protection)
}

/// While the RayJobs cannot be read, a pod stays as it is.
fn serves_a_ray_job(cluster: &ClusterCache, pod: &Pod) -> bool {
    let Some(owner) = pod
        .owner
        .as_ref()
        .filter(|owner| owner.is("ray.io", "RayCluster"))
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
    let (mut idle_since, mut next_sweep) = (IdleSince::new(), Instant::now());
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
        let started = Instant::now();
        let is_sweep = started >= next_sweep;
        let pods = if is_sweep {
            store.all()
        } else {
            changed
                .iter()
                .filter_map(|(namespace, name)| store.get(namespace, name))
                .collect()
        };
        let (policy, may_release, now) = (
            cluster.policy(),
            cluster.fresh_policy().is_some(),
            Timestamp::now(),
        );
        let mut changes = Vec::new();
        for pod in pods.iter().filter(|pod| pod.is_active()) {
            let change = plan(
                pod,
                wanted(cluster, &policy, pod).as_deref(),
                &mut idle_since,
                now,
            );
            changes.extend(
                change
                    .filter(|change| may_release || *change == ProtectionChange::Protect)
                    .map(|change| (pod.clone(), change)),
            );
        }
        if is_sweep {
            let still_idle = |pod: &Arc<Pod>| Some((pod.uid.clone(), *idle_since.get(&pod.uid)?));
            idle_since = pods.iter().filter_map(still_idle).collect();
            next_sweep = Instant::now() + Duration::from_secs(1).max(started.elapsed() * 50);
        }
        drop(pods);
        futures::stream::iter(changes)
            .for_each_concurrent(4, |(pod, change)| carry_out(&writer, pod, change, &policy))
            .await;
    }
}

async fn carry_out(writer: &Writer, pod: Arc<Pod>, change: ProtectionChange, policy: &Policy) {
    let object = Object::new(
        client::workloads(&writer.watcher.client, Kind::Pod, &pod.namespace),
        &pod.name,
    );
    // The cache has few of a pod's annotations, and an author's must be seen to be kept.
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
                "it was not when it was made"
            };
            let edit = protect::add(&meta.labels, &meta.annotations, &protection);
            (
                edit,
                "protect",
                "Protected",
                format!("Protected from disruption: {why}"),
            )
        }
        ProtectionChange::Release(note, explanation) => {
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
    let occasion = meta.resource_version.as_str();
    if writer
        .patch(&object, Patch::Merge(edit.patch_of(occasion)))
        .await
    {
        let (about, namespace) = (&pod.reference(), pod.namespace.as_str());
        writer
            .report(
                action,
                Notice {
                    about,
                    namespace,
                    is_warning: false,
                    reason,
                    message: &message,
                    occasion,
                },
            )
            .await;
    }
}
