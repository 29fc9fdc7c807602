//! `VolumeUnavailable`: claims that are not bound, and volumes that cannot be attached or mounted.

use super::rollout;
use super::unhealthy_pod::UnhealthyPod;
use crate::cache::kinds::cluster::storage::{Binding, Claims, StorageClasses};
use crate::diagnose::pod_problem::PodProblem;
use crate::diagnose::problem::{OutlookDetail, Tries};
use crate::diagnose::revision::named::NamedObject;
use crate::diagnose::symptom::Symptom;
use crate::model::Str;
use crate::model::api::cause::Cause;
use crate::model::k8s::event::Event;
use crate::model::text::one_line;

/// A healthy provisioner often binds a claim within this many seconds.
const BINDING: i64 = 10;
const CLAIM: &str = "PersistentVolumeClaim";
const NOT_PROVISIONED: &str = "cannot be provisioned";

struct UnboundClaim {
    name: Str,
    uid: Str,
    class: Option<Str>,
}

fn unbound_claims(unhealthy: &UnhealthyPod<'_>) -> Vec<UnboundClaim> {
    let (pod, store) = (unhealthy.pod, unhealthy.context.store::<Claims>());
    let names = unhealthy
        .spec
        .volumes
        .iter()
        .filter_map(|volume| volume.claim(&pod.name));
    let if_unbound = |name: Str| {
        let claim = store.get(&pod.namespace, &name)?;
        let Binding::Unbound(uid) = &claim.binding else {
            return None;
        };
        Some(UnboundClaim {
            name,
            uid: Str::new(uid),
            class: claim.class.clone(),
        })
    };
    names.filter_map(if_unbound).collect()
}

fn is_only_slow(error: &str) -> bool {
    let error = error.to_lowercase();
    [
        "deadline exceeded",
        "deadlineexceeded",
        "timed out",
        "in progress",
        "already exists",
    ]
    .iter()
    .any(|words| error.contains(words))
}

/// Why nothing will bind a claim, or `None` if something may be working on it.
fn obstacle(claim: &UnboundClaim, unhealthy: &UnhealthyPod<'_>) -> Option<(String, &'static str)> {
    const MAKE_VOLUME: &str =
        "make a PersistentVolume that matches it, or name a StorageClass that provisions";
    let classes = unhealthy.context.store::<StorageClasses>();
    let Some(name) = claim.class.as_deref() else {
        let why = "names no StorageClass, and there is no default class".into();
        return Some((
            why,
            "set the claim's storageClassName, or mark a StorageClass as the default",
        ));
    };
    match classes.get("", name) {
        _ if name.is_empty() => Some((
            "asks for no StorageClass, and no volume matches it".into(),
            MAKE_VOLUME,
        )),
        None if classes.is_complete() => Some((
            format!("names StorageClass \"{name}\", which does not exist"),
            "create that StorageClass, or make the claim anew with another",
        )),
        Some(class) if class.provisioner == "kubernetes.io/no-provisioner" => Some((
            format!(
                "has StorageClass \"{name}\", which provisions nothing, and no volume matches it"
            ),
            MAKE_VOLUME,
        )),
        _ => {
            let events = (unhealthy.context.events)(&claim.uid);
            let failures = events
                .iter()
                .filter(|event| event.reason == "ProvisioningFailed");
            let error = &failures.max_by_key(|event| event.last)?.message;
            let why = format!(
                "{NOT_PROVISIONED} by StorageClass \"{name}\": {}",
                one_line(error, 300)
            );
            (!is_only_slow(error)).then_some((
                why,
                "correct the claim or that StorageClass, or see its provisioner",
            ))
        }
    }
}

fn of_obstacle(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    unbound_claims(unhealthy).iter().find_map(|claim| {
        let (why, fix) = obstacle(claim, unhealthy)?;
        let message = format!("the unbound claim \"{}\" {why}", claim.name);
        let pod_problem = PodProblem::new(Cause::VolumeUnavailable, message, fix);
        if why.starts_with(NOT_PROVISIONED) {
            return Some(pod_problem);
        }
        let class = claim
            .class
            .iter()
            .map(|name| NamedObject::new("StorageClass", name));
        let names = class
            .chain([NamedObject::new(CLAIM, &claim.name)])
            .collect();
        Some(pod_problem.blaming(Symptom::Missing(names)))
    })
}

/// The scheduler has chosen a node, and says nothing while it waits for the claims.
pub fn while_binding(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    of_obstacle(unhealthy)
        .filter(|_| unhealthy.seconds_since(unhealthy.pod.created.time()) >= 3 * BINDING)
}

/// The problem of a pod that the scheduler has refused for `waited` seconds, giving `reason`.
pub fn unschedulable(
    unhealthy: &UnhealthyPod<'_>,
    reason: &str,
    waited: i64,
) -> Option<PodProblem> {
    let pod_problem = |fix: &str| {
        PodProblem::new(
            Cause::VolumeUnavailable,
            format!("a volume claim keeps it from being scheduled: {reason}"),
            fix,
        )
    };
    if let Some((start, _)) = reason.split_once("\" not found") {
        let name = start.rsplit('"').next().unwrap_or(start);
        let fix = "create that claim in the pod's namespace, or correct claimName";
        return Some(pod_problem(fix).missing(NamedObject::new(CLAIM, name)));
    } else if reason.contains("ReadWriteOncePod") {
        return Some(
            pod_problem("run one pod for each such claim, or give it another access mode")
                .waiting_its_turn(),
        );
    } else if reason.contains("node affinity") {
        return Some(
            pod_problem("let it run where its volume is, or add a node there").waiting_its_turn(),
        );
    } else if waited < BINDING {
        return None;
    }
    of_obstacle(unhealthy).or_else(|| {
        let claims = unbound_claims(unhealthy);
        let what = claims.first().map_or("its claim".into(), |claim| {
            format!("claim \"{}\"", claim.name)
        });
        let awaited = format!("the provisioning of {what}");
        Some(
            match unhealthy.awaiting(unhealthy.pod.created.time(), awaited.clone()) {
                OutlookDetail::Quiet => {
                    pod_problem("see that the provisioner of the claim's StorageClass is running")
                }
                _ => PodProblem::being_resolved(
                    Cause::VolumeUnavailable,
                    format!("{what} is unbound, and is being provisioned"),
                    awaited,
                ),
            },
        )
    })
}

pub fn unmounted(unhealthy: &UnhealthyPod<'_>, event: &Event) -> PodProblem {
    let UnhealthyPod {
        revision, group, ..
    } = unhealthy;
    let error = one_line(&event.message, 500);
    let attachment = unhealthy
        .latest("FailedAttachVolume")
        .map_or("", |event| &event.message);
    let is_held_by_old = revision
        .old_pods
        .iter()
        .any(|old| old.is_active() && attachment.contains(old.name.as_str()));
    if is_held_by_old && revision.keeps_old_pods {
        let pod_problem = rollout::blocked_by_old_pod(
            Cause::VolumeUnavailable,
            group.kind(),
            "a ReadWriteOnce volume on another node",
        );
        return pod_problem
            .with(OutlookDetail::NeedsOtherChange)
            .waiting_its_turn();
    }
    let message = format!("a volume cannot be mounted: {error}");
    // Another node releases a volume by itself, though that can take six minutes.
    let is_held = ["Multi-Attach", "Waiting for detach"]
        .iter()
        .any(|words| error.contains(words));
    if is_only_slow(&error) || is_held {
        let outlook = unhealthy.awaiting(
            unhealthy.pod.created.time(),
            "the attachment of its volume".into(),
        );
        PodProblem::new(
            Cause::VolumeUnavailable,
            message,
            "check that no other node holds the volume",
        )
        .with(outlook)
    } else {
        let fix = "correct the volume in the pod's spec, or see its driver on that node";
        let pod_problem = PodProblem::new(Cause::VolumeUnavailable, message, fix)
            .tried(Tries::LastBlind(event.last));
        match event.reason.as_str() {
            "FailedAttachVolume" => {
                pod_problem.with(OutlookDetail::Outage("the attachment of its volume".into()))
            }
            _ => pod_problem,
        }
    }
}
