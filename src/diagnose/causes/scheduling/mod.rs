//! Explains why a pod has no node. The scheduler gives its reason in the `PodScheduled` condition. An autoscaler's
//! Events say whether a node is coming, and the admission checks say whether one could ever fit.

pub mod autoscaling;
mod host_ports;
pub mod karpenter;

use super::containers::config;
use super::unhealthy_pod::UnhealthyPod;
use super::{rollout, volumes};
use crate::diagnose::nodes;
use crate::diagnose::pod_problem::PodProblem;
use crate::diagnose::problem::OutlookDetail;
use crate::diagnose::symptom::Symptom;
use crate::fit::checks::{daemon_overhead, node_size, placement};
use crate::fit::nodes::capacity::GrowthBasis;
use crate::fit::room::PodRoom;
use crate::fit::{Ruling, Severity};
use crate::model::api::cause::Cause;
use crate::model::names;
use crate::model::text::{contains_any, one_line};
use crate::model::workload::Kind;

/// An autoscaler announces a node within this many seconds.
const ANNOUNCE_TIME: i64 = 30;
/// If no autoscaler has reacted after this many seconds, the cluster is taken to have none.
const AUTOSCALER_TIMEOUT: i64 = 60;
/// A pod that is being replaced frees its resources within this many seconds.
const REPLACE_TIME: i64 = 120;

/// A pod that the scheduler has refused.
struct UnscheduledPod<'a> {
    unhealthy: &'a UnhealthyPod<'a>,
    reason: String,
    waited: i64,
    room: PodRoom,
    /// The checks' finding about the pod's size or placement.
    ruling: Option<Ruling>,
}

pub fn find(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    let UnhealthyPod {
        pod,
        status,
        context,
        ..
    } = unhealthy;
    let mut absent = context.nodes.absent.iter();
    if let Some(node) = absent.find(|node| node.reference.name == *pod.node) {
        let message = format!("it is bound to a node that never came up: {}", node.message);
        return Some(PodProblem::new(Cause::NodeNeverJoined, message, nodes::FIX));
    }
    let refusal = match status.conditions.get("PodScheduled") {
        Some(refusal) if refusal.status == "False" && refusal.reason == "Unschedulable" => refusal,
        None if pod.node.is_empty() => {
            return config::of_device_claims(unhealthy)
                .or_else(|| volumes::while_binding(unhealthy));
        }
        _ => return None,
    };
    let reason = refusal
        .message
        .split(" preemption:")
        .next()
        .unwrap_or_default();
    let reason = reason.replace(" no new claims to deallocate,", "");
    let about_nodes = [
        &node_size::CHECK,
        &placement::CHECK,
        &daemon_overhead::CHECK,
    ];
    let mut rulings = unhealthy.judge().rulings.into_iter();
    let unknown = || PodRoom {
        has_node: true,
        unknown_growth: Some(GrowthBasis::Unread),
        ..PodRoom::default()
    };
    let reason = reason.trim_end_matches(". not found");
    let refused = UnscheduledPod {
        unhealthy,
        reason: one_line(reason.trim_end_matches(['.', ',']), 400),
        waited: unhealthy.seconds_since(refusal.last_transition_time.unwrap_or(pod.created.time())),
        room: unhealthy.room().unwrap_or_else(unknown),
        ruling: rulings.find(|ruling| {
            about_nodes.contains(&ruling.found.check) && !ruling.found.finding.is_circumstantial
        }),
    };
    // An autoscaler's announcement overrides our conclusions.
    autoscaling::awaited_node(unhealthy, &refused.room)
        .or_else(|| Some(refused.in_view_of_nodes(refused.problem()?)))
}

impl UnscheduledPod<'_> {
    fn problem(&self) -> Option<PodProblem> {
        let (unhealthy, reason, room) = (self.unhealthy, &self.reason, &self.room);
        let too_large = self
            .ruling
            .as_ref()
            .filter(|ruling| ruling.found.check == &node_size::CHECK);
        if too_large.is_some_and(|ruling| ruling.severity != Severity::Warn) {
            return Some(self.as_found()?.with(OutlookDetail::NeedsChange));
        }
        let node = &unhealthy.status.nominated_node_name;
        if !node.is_empty() {
            let message = format!("other pods are making room on {node}");
            return Some(PodProblem::being_resolved(
                Cause::Unschedulable,
                message,
                "the end of the pods that it preempts",
            ));
        }
        let held = rollout::held_by_old_pod(unhealthy, reason);
        if let Some(problem) = held.filter(|_| self.is_overdue(room.expects_growth)) {
            return Some(self.of_blocked_rollout(problem));
        }
        if reason.to_lowercase().contains("persistentvolume")
            || reason.contains("volume node affinity")
        {
            return volumes::unschedulable(unhealthy, reason, self.waited);
        }
        if !self.is_overdue(room.expects_growth || room.unknown_growth.is_some()) {
            return None;
        }
        let is_skipped = unhealthy.group.annotation(names::SKIP).is_some();
        let has_no_autoscaler =
            room.unknown_growth == Some(GrowthBasis::Cloud) && self.waited >= AUTOSCALER_TIMEOUT;
        if too_large.is_some() && has_no_autoscaler && !is_skipped {
            return Some(self.as_found()?.with(OutlookDetail::NeedsChange));
        }
        karpenter::refusal(unhealthy, room)
            .or_else(|| autoscaling::refusal(unhealthy, room))
            .or_else(|| self.as_found())
            .or_else(|| Some(self.for_now()))
    }

    /// A node that is being added or may recover could still take the pod. If there is none, the pod's requirements
    /// may be the cause.
    fn in_view_of_nodes(&self, problem: PodProblem) -> PodProblem {
        let context = self.unhealthy.context;
        let may_be_helped = problem.outlook == OutlookDetail::Quiet || problem.waits_its_turn;
        if problem.cause != Cause::Unschedulable || !may_be_helped {
            return problem;
        }
        // A pod gets no Event if it fits a node that was requested for another pod.
        if context.nodes.is_scaling_up && self.waited < context.policy.nodes.join_timeout.as_secs()
        {
            let message = format!(
                "no node can take it now, and an autoscaler is adding one: {}",
                self.reason
            );
            return PodProblem::being_resolved(
                Cause::Unschedulable,
                message,
                "the scale-up that is in progress",
            );
        }
        // The scheduler does not say which taint keeps a pod off a node.
        if let Some(node) = self.unhealthy.ailing_node() {
            let unavailable_reason = node.unavailable_reason().unwrap_or_default();
            return problem.with(OutlookDetail::Outage(format!(
                "node {}, which is {unavailable_reason}",
                node.name()
            )));
        }
        if self.room.expects_growth || context.inputs.capacity.is_none() {
            return problem;
        }
        problem.showing(Symptom::NoNode)
    }

    /// Whether the pod has waited for longer than is routine.
    fn is_overdue(&self, may_grow: bool) -> bool {
        let (unhealthy, waited) = (self.unhealthy, self.waited);
        let mut own = unhealthy.group.pods.iter();
        let is_displacing =
            waited < REPLACE_TIME && own.any(|pod| pod.deleting && !pod.is_finished());
        !is_displacing
            && (!may_grow
                || waited >= ANNOUNCE_TIME
                || autoscaling::last_refusal(unhealthy).is_some())
    }

    fn as_found(&self) -> Option<PodProblem> {
        let finding = &self.ruling.as_ref()?.found.finding;
        Some(PodProblem::new(
            Cause::Unschedulable,
            &finding.message,
            &finding.fix,
        ))
    }

    fn of_blocked_rollout(&self, problem: PodProblem) -> PodProblem {
        // A full or cordoned node may take the pod later, and so may an added one. Without the right to read nodes,
        // we cannot tell whether a taint is temporary.
        let is_blind = self.unhealthy.context.inputs.capacity.is_none();
        let passing = ["Insufficient", "Too many pods", "were unschedulable"];
        let may_get_a_node = self.room.expects_growth
            || (is_blind && self.reason.contains("taint"))
            || contains_any(&self.reason, &passing);
        let needs_change = problem.cause == Cause::VolumeUnavailable || !may_get_a_node;
        problem
            .with(if needs_change {
                OutlookDetail::NeedsOtherChange
            } else {
                OutlookDetail::Quiet
            })
            .waiting_its_turn()
    }

    /// The problem of a pod that passes the checks, and so is kept out by other pods or by the nodes' state.
    fn for_now(&self) -> PodProblem {
        let (unhealthy, reason) = (self.unhealthy, &self.reason);
        let has = |words: &str| reason.contains(words);
        let is_full = has("Insufficient") || has("Too many pods");
        let fix = if is_full && unhealthy.revision.keeps_old_pods {
            // The old pods' requests are not cached, so removing those pods may or may not make room.
            &format!(
                "request less, or add a node; or, if its old pods hold that room, {}",
                rollout::strategy_fix(unhealthy.group.kind())
            )
        } else if is_full {
            "free some room, request less, or add a node"
        } else if has("free ports") && unhealthy.group.kind() == Kind::DaemonSet {
            "use another host port, or keep it off the nodes of the pods that hold this one"
        } else if has("free ports") {
            "use another host port, run fewer replicas, or add a node"
        } else if has("topology spread") {
            "label the nodes with that topology key, add nodes, or set whenUnsatisfiable: ScheduleAnyway"
        } else if has("anti-affinity") {
            "make the anti-affinity preferred, run fewer replicas, or add a node"
        } else if has("pod affinity") {
            "start the pods that its affinity names, or make the affinity preferred"
        } else if has("claim") {
            "see kubectl describe resourceclaims: a node must have the devices that it asks for"
        } else {
            "check with kubectl get nodes that a suitable node is ready and not cordoned"
        };
        let how = if is_full && self.room.has_node {
            "it would fit an empty node, but none has room now"
        } else {
            "no node can take it now"
        };
        let port = has("free ports").then(|| host_ports::taken(unhealthy));
        let port = port.flatten().map_or(String::new(), |it| format!("; {it}"));
        PodProblem::new(Cause::Unschedulable, format!("{how}: {reason}{port}"), fix)
            .waiting_its_turn()
    }
}
