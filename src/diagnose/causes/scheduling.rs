//! `Unschedulable`, `NodeNeverJoined`, and claims that keep a pod from being scheduled.

use super::unhealthy_pod::UnhealthyPod;
use crate::diagnose::fault::{Fault, Nature};
use crate::diagnose::nodes;
use crate::fit::checks::{daemon_overhead, node_size, placement};
use crate::model::cause::Cause;
use crate::model::meta::Meta;
use crate::model::text::one_line;
use crate::model::workload::Workload;

/// A healthy provisioner binds a claim within this many seconds.
const BINDING: i64 = 10;
/// An autoscaler announces a node within this many seconds.
const ANNOUNCING: i64 = 30;
/// A pod that is being replaced gives up its room within this many seconds.
const DISPLACING: i64 = 120;

pub fn find(unhealthy: &UnhealthyPod<'_>) -> Option<Fault> {
    let UnhealthyPod {
        pod,
        status,
        context,
        ..
    } = unhealthy;
    if let Some(node) = context
        .absent_nodes
        .iter()
        .find(|node| node.reference.name == *pod.node)
    {
        return Some(Fault::new(
            Cause::NodeNeverJoined,
            format!("it is bound to a node that never came up: {}", node.message),
            nodes::FIX,
        ));
    }
    let refusal = status
        .conditions
        .get("PodScheduled")
        .filter(|c| c.status == "False" && c.reason == "Unschedulable")?;
    let waited =
        unhealthy.seconds_since(refusal.last_transition_time.unwrap_or(pod.created.time()));
    let reason = refusal
        .message
        .split(" preemption:")
        .next()
        .unwrap_or_default()
        .replace(" no new claims to deallocate,", "");
    let reason = one_line(reason.trim_end_matches(['.', ',']), 400);

    let verdict = (context.judge)(&as_workload(unhealthy));
    if let Some(found) = verdict
        .fatal()
        .find(|found| found.check == &node_size::CHECK)
    {
        let finding = &found.finding;
        let fault = Fault::new(Cause::Unschedulable, &finding.message, &finding.fix);
        return Some(Fault {
            conclusive: true,
            ..fault
        });
    }
    if let Some(fault) = awaiting_node(unhealthy) {
        return Some(fault);
    }
    if !status.nominated_node_name.is_empty() {
        let message = format!(
            "other pods are making room on {}",
            status.nominated_node_name
        );
        return Some(Fault {
            nature: Nature::BeingResolved,
            ..Fault::new(Cause::Unschedulable, message, "")
        });
    }
    if reason.to_lowercase().contains("persistentvolume") || reason.contains("volume node affinity")
    {
        let fix = "see kubectl describe pvc: the claim must exist, and its StorageClass must be able to provision it";
        let is_binding = reason.contains("unbound") && waited < BINDING;
        return (!is_binding).then(|| {
            Fault::new(
                Cause::VolumeUnavailable,
                format!("a volume claim keeps it from being scheduled: {reason}"),
                fix,
            )
        });
    }
    let is_displacing = waited < DISPLACING
        && unhealthy
            .group
            .pods
            .iter()
            .any(|sibling| sibling.deleting && !sibling.is_finished());
    if is_displacing
        || (context.can_grow
            && waited < ANNOUNCING
            && unhealthy.latest("NotTriggerScaleUp").is_none())
    {
        return None;
    }
    let about_nodes = [
        &node_size::CHECK,
        &placement::CHECK,
        &daemon_overhead::CHECK,
    ];
    Some(
        match verdict
            .rulings
            .iter()
            .find(|ruling| about_nodes.contains(&ruling.found.check))
            .map(|ruling| &ruling.found.finding)
        {
            Some(finding) => Fault::new(Cause::Unschedulable, &finding.message, &finding.fix),
            None => Fault::new(
                Cause::Unschedulable,
                format!("it would fit an empty node, but none has room now: {reason}"),
                "free some room, request less, or add a node",
            ),
        },
    )
}

/// The pod as it really is, with the skips of its workload.
fn as_workload(
    UnhealthyPod {
        pod, spec, group, ..
    }: &UnhealthyPod<'_>,
) -> Workload {
    let annotations = group
        .workload
        .as_ref()
        .map_or(&*pod.annotations, |workload| &workload.meta.annotations)
        .clone();
    Workload::of_pod(
        Meta {
            name: pod.name.clone(),
            namespace: pod.namespace.clone(),
            annotations,
            ..Meta::default()
        },
        (*spec).clone(),
    )
}

fn awaiting_node(unhealthy: &UnhealthyPod<'_>) -> Option<Fault> {
    let UnhealthyPod { pod, context, .. } = unhealthy;
    let announcements = || {
        unhealthy
            .events("TriggeredScaleUp")
            .chain(unhealthy.events("Nominated"))
    };
    let (first, latest) = (
        announcements().map(|event| event.first).min()?,
        announcements().max_by_key(|event| event.last)?,
    );
    let absent = context
        .absent_nodes
        .iter()
        .filter(|node| node.created >= pod.created.time());
    let named = context.absent_nodes.iter().find(|node| {
        announcements().any(|event| event.message.contains(node.reference.name.as_str()))
    });
    let announced = one_line(&latest.message, 300);
    if let Some(node) = named.or(absent.min_by_key(|node| node.created)) {
        return Some(Fault::new(
            Cause::NodeNeverJoined,
            format!("it waits for a node that never came up: {}", node.message),
            nodes::FIX,
        ));
    }
    if unhealthy
        .latest("NotTriggerScaleUp")
        .is_some_and(|refusal| refusal.last > latest.last)
    {
        return None;
    }
    Some(if context.join_timeout.has_passed(first, context.now) {
        Fault::new(
            Cause::NodeNeverJoined,
            format!(
                "the node announced for it has not joined in {} ({announced})",
                context.join_timeout
            ),
            nodes::FIX,
        )
    } else {
        Fault {
            nature: Nature::BeingResolved,
            ..Fault::new(
                Cause::Unschedulable,
                format!("a node is being launched for it ({announced})"),
                "",
            )
        }
    })
}
