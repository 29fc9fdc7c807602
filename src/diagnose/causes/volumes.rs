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
use crate::model::text::{contains_any, one_line};

/// A healthy provisioner often binds a claim within this many seconds.
const BIND_TIME: i64 = 10;
const ATTACHMENT: &str = "the attachment of its volume";
const CLAIM: &str = "PersistentVolumeClaim";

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
    let signs = [
        "deadline exceeded",
        "deadlineexceeded",
        "timed out",
        "in progress",
        "already exists",
    ];
    contains_any(&error.to_lowercase(), &signs)
}

/// Why nothing will bind a claim, or `None` if something may be working on it.
fn obstacle(claim: &UnboundClaim, unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    const MAKE_VOLUME: &str = "create a PersistentVolume that matches the claim, or use a StorageClass with a provisioner";
    let problem = |why: &str, fix: &str| {
        let message = format!("the unbound claim \"{}\" {why}", claim.name);
        PodProblem::new(Cause::VolumeUnavailable, message, fix)
    };
    let missing = |why: &str, fix: &str| {
        let class = claim
            .class
            .iter()
            .map(|name| NamedObject::new("StorageClass", name));
        let names = class.chain([NamedObject::new(CLAIM, &claim.name)]);
        Some(problem(why, fix).showing(Symptom::Missing(names.collect())))
    };
    let classes = unhealthy.context.store::<StorageClasses>();
    let Some(name) = claim.class.as_deref() else {
        return missing(
            "names no StorageClass, and there is no default class",
            "set the claim's storageClassName, or mark a StorageClass as the default",
        );
    };
    match classes.get("", name) {
        _ if name.is_empty() => missing(
            "asks for no StorageClass, and no volume matches it",
            MAKE_VOLUME,
        ),
        None if classes.is_complete() => missing(
            &format!("names StorageClass \"{name}\", which does not exist"),
            "create that StorageClass, or recreate the claim with another",
        ),
        Some(class) if class.provisioner == "kubernetes.io/no-provisioner" => missing(
            &format!(
                "has StorageClass \"{name}\", which provisions nothing, and no volume matches it"
            ),
            MAKE_VOLUME,
        ),
        // A provisioner's error may be an outage of its cloud, so it has no symptom.
        _ => {
            let events = (unhealthy.context.events)(&claim.uid);
            let failures = events.iter().filter(|it| it.reason == "ProvisioningFailed");
            let error = &failures.max_by_key(|event| event.last)?.message;
            let said = one_line(error, 300);
            let why = format!("cannot be provisioned by StorageClass \"{name}\": {said}");
            let fix = "correct the claim or that StorageClass, or check its provisioner";
            (!is_only_slow(error)).then(|| problem(&why, fix))
        }
    }
}

fn of_obstacle(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    let claims = unbound_claims(unhealthy);
    claims.iter().find_map(|claim| obstacle(claim, unhealthy))
}

/// The scheduler has chosen a node, and says nothing while it waits for the claims.
pub fn while_binding(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    of_obstacle(unhealthy)
        .filter(|_| unhealthy.seconds_since(unhealthy.pod.created.time()) >= 3 * BIND_TIME)
}

/// The problem of a pod that the scheduler has refused for `waited` seconds, giving `reason`.
pub fn unschedulable(
    unhealthy: &UnhealthyPod<'_>,
    reason: &str,
    waited: i64,
) -> Option<PodProblem> {
    let problem = |fix: &str| {
        PodProblem::new(
            Cause::VolumeUnavailable,
            format!("a volume claim keeps it from being scheduled: {reason}"),
            fix,
        )
    };
    if let Some((start, _)) = reason.split_once("\" not found") {
        let name = start.rsplit('"').next().unwrap_or(start);
        let fix = "create that claim in the pod's namespace, or correct claimName";
        return Some(problem(fix).missing(NamedObject::new(CLAIM, name)));
    } else if reason.contains("ReadWriteOncePod") {
        return Some(
            problem("run one pod for each such claim, or give it another access mode")
                .waiting_its_turn(),
        );
    } else if reason.contains("node affinity") {
        return Some(
            problem("let the pod run where its volume is, or add a node there").waiting_its_turn(),
        );
    } else if waited < BIND_TIME {
        return None;
    }
    of_obstacle(unhealthy).or_else(|| {
        let claims = unbound_claims(unhealthy);
        let what = claims.first().map_or("its claim".into(), |claim| {
            format!("claim \"{}\"", claim.name)
        });
        let awaited = format!("the provisioning of {what}");
        if unhealthy.awaiting(unhealthy.pod.created.time(), awaited.clone()) == OutlookDetail::Quiet
        {
            return Some(problem(
                "check that the provisioner of the claim's StorageClass is running",
            ));
        }
        let message = format!("{what} is unbound, and is being provisioned");
        Some(PodProblem::being_resolved(
            Cause::VolumeUnavailable,
            message,
            awaited,
        ))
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
        let problem = rollout::blocked_by_old_pod(
            Cause::VolumeUnavailable,
            group.kind(),
            "a ReadWriteOnce volume on another node",
        );
        return problem
            .with(OutlookDetail::NeedsOtherChange)
            .waiting_its_turn();
    }
    let message = format!("a volume cannot be mounted: {error}");
    // Another node releases a volume by itself, though that can take six minutes.
    let is_held = contains_any(&error, &["Multi-Attach", "Waiting for detach"]);
    if is_only_slow(&error) || is_held {
        let outlook = unhealthy.awaiting(unhealthy.pod.created.time(), ATTACHMENT.into());
        let fix = "check that no other node holds the volume";
        PodProblem::new(Cause::VolumeUnavailable, message, fix).with(outlook)
    } else {
        let fix = "correct the volume in the pod's spec, or check its driver on that node";
        let problem = PodProblem::new(Cause::VolumeUnavailable, message, fix)
            .tried(Tries::LastBlind(event.last));
        match event.reason.as_str() {
            "FailedAttachVolume" => problem.with(OutlookDetail::Outage(ATTACHMENT.into())),
            _ => problem,
        }
    }
}
