//! `StartFailed`, and the other problems that keep a scheduled pod from starting.

use super::config;
use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::diagnose::causes::volumes;
use crate::diagnose::pod_problem::{Nature, PodProblem};
use crate::diagnose::problem::{OutlookDetail, Tries};
use crate::diagnose::symptom::End;
use crate::fit::Ruling;
use crate::fit::checks::units;
use crate::model::api::cause::Cause;
use crate::model::k8s::container::{ContainerStatus, WRONG_ARCHITECTURE};
use crate::model::k8s::event::Event;
use crate::model::k8s::pod_spec::{Container, Mount, path_below};
use crate::model::text::{contains_any, one_line};

/// Mounts and sandboxes often fail once and then work, so a failure is reported after this many seconds.
const SETTLE_TIME: i64 = 20;

/// The runtime's or the kubelet's reason for not starting a container, and how recent that is.
fn error_of(status: &ContainerStatus) -> Option<(&str, Tries)> {
    let waiting = status.state.waiting.as_deref();
    let failed_start = status
        .last_end()
        .filter(|end| end.never_started() && status.state.running.is_none());
    let tries = status
        .last_end()
        .and_then(|end| end.finished_at)
        .map_or(Tries::Continual, Tries::Last);
    match (waiting.map_or("", |waiting| &waiting.reason), failed_start) {
        ("PostStartHookError", _) => Some(("its postStart hook fails", tries)),
        ("CreateContainerConfigError" | "CreateContainerError", _) => {
            Some((&waiting?.message, Tries::Frequent))
        }
        (_, Some(end)) => Some((&end.message, tries)),
        ("RunContainerError", _) => Some((&waiting?.message, tries)),
        _ => None,
    }
}

pub fn of_container(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<PodProblem> {
    let (error, tries) = error_of(status).filter(|(error, _)| !error.contains("failed to sync"))?;
    let context = format!("{} cannot start", unhealthy.label(container));
    let problem = |what: &str, fix: &str| {
        let message = format!("{context}: {}", one_line(what, 400));
        PodProblem::new(Cause::StartFailed, message, fix).tried(tries)
    };
    // The runtime quotes an environment variable that it rejects, and that may be a Secret's value.
    if error.contains("environment variable") {
        return Some(problem(
            "an environment variable is not valid",
            "correct its name, or remove the NUL bytes from its value",
        ));
    }
    if let Some(missing) = config::find(unhealthy, &context, error) {
        return Some(missing.tried(tries));
    }
    let symptom = |end: End| unhealthy.failed_run(container, status, end);
    if let Some((command, what)) = bad_command(error) {
        let problem = match mount_over(command, container) {
            Some(Mount { name, mount_path }) => problem(
                &format!(
                    "the command \"{command}\" {what} in the volume \"{name}\", whose mount at {mount_path} hides the image's files"
                ),
                "mount the volume somewhere else, mount single files with subPath, or correct the command or the volume",
            ),
            None => problem(
                &format!("the command \"{command}\" {what}"),
                "correct the command, or the image",
            ),
        };
        let needs_change = !may_come_from_volume(command, container);
        return Some(if needs_change {
            problem.with(OutlookDetail::NeedsChange)
        } else {
            problem.showing(symptom(End::BadCommand))
        });
    }
    let error = error
        .rsplit("unable to start container process: ")
        .next()
        .unwrap_or(error);
    let waiting = status.state.waiting.as_ref();
    let has_failed_hook = waiting.is_some_and(|it| it.reason == "PostStartHookError");
    Some(
        if contains_any(error, &["runAsNonRoot", "breaks non-root policy"]) {
            // The rest names the pod.
            let what = error.split(" (pod: ").next().unwrap_or(error);
            let fix = "set runAsUser to a number other than 0, or give the image a numeric USER";
            problem(what, fix).with(OutlookDetail::NeedsChange)
        } else if error.contains(WRONG_ARCHITECTURE) {
            for_another_architecture(unhealthy, problem(error, ""))
        } else if has_failed_hook || error.contains("postStart") {
            problem(
                error,
                "correct the hook: see kubectl describe pod for its output",
            )
        } else if contains_any(error, &["OOM", "memory limit"]) {
            problem(error, "raise limits.memory").showing(symptom(End::OutOfMemory))
        } else {
            problem(error, "correct that in the container's spec or image")
        },
    )
}

/// Adds the fix for an image of the wrong architecture. It needs a change only if all possible nodes have the same
/// architecture.
pub fn for_another_architecture(unhealthy: &UnhealthyPod<'_>, problem: PodProblem) -> PodProblem {
    let Some(name) = unhealthy.only_architecture() else {
        let fix =
            "build the image for every architecture, or select nodes by kubernetes.io/arch".into();
        return PodProblem { fix, ..problem };
    };
    PodProblem {
        fix: format!("build the image for {name}, which every node that could run it has"),
        ..problem.with(OutlookDetail::NeedsChange)
    }
}

fn bad_command(error: &str) -> Option<(&str, &'static str)> {
    let by_runc = error
        .split_once("exec: \"")
        .and_then(|(_, rest)| rest.split_once("\": "));
    let by_crun = || {
        let starts = ["executable file `", "the path `"];
        let (_, rest) = starts.iter().find_map(|start| error.split_once(start))?;
        rest.split_once("` ")
    };
    let (command, why) = by_runc.or_else(by_crun)?;
    let not_executable = [
        "permission denied",
        "is a directory",
        "is not executable",
        "is not a regular file",
    ];
    if contains_any(why, &not_executable) {
        Some((command, "is not executable"))
    } else {
        contains_any(why, &["no such file", "not found"]).then_some((command, "does not exist"))
    }
}

/// The innermost mount that covers an absolute command.
fn mount_over<'a>(command: &str, container: &'a Container) -> Option<&'a Mount> {
    let mounts = container.volume_mounts.iter();
    let covering = mounts.filter(|mount| path_below(command, &mount.mount_path).is_some());
    covering.max_by_key(|mount| mount.mount_path.len())
}

fn may_come_from_volume(command: &str, container: &Container) -> bool {
    let mut mounts = container.volume_mounts.iter();
    mount_over(command, container).is_some()
        || (!command.starts_with('/') && mounts.any(|it| !it.mount_path.contains("/run/secrets/")))
}

/// A memory limit of a few bytes fails in odd ways, such as a volume with no space left. This names the limit instead.
pub fn in_view_of_units(unhealthy: &UnhealthyPod<'_>, problem: PodProblem) -> PodProblem {
    let is_on_its_node = !unhealthy.pod.node.is_empty() && problem.nature == Nature::Broken;
    let may_be_limit = matches!(problem.cause, Cause::VolumeUnavailable | Cause::StartFailed);
    if !is_on_its_node || !may_be_limit || !units::has_tiny_limit(unhealthy.spec) {
        return problem;
    }
    let mut rulings = unhealthy.judge().rulings.into_iter();
    let proof = rulings.find(|it| it.found.check == &units::CHECK && it.found.finding.proved);
    proof.map_or(problem, |Ruling { found, .. }| {
        PodProblem::new(Cause::StartFailed, found.finding.message, found.finding.fix)
            .with(OutlookDetail::NeedsChange)
    })
}

pub fn of_pod(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    let UnhealthyPod { pod, status, .. } = unhealthy;
    let has_sandbox = status.conditions.if_true("PodReadyToStartContainers");
    let all_wait = status.containers().all(|it| it.state.waiting.is_some());
    if has_sandbox.is_some() || pod.is_finished() || !all_wait {
        return None;
    }
    let reasons = [
        "FailedMount",
        "FailedAttachVolume",
        "FailedCreatePodSandBox",
    ];
    let event = reasons
        .iter()
        .filter_map(|reason| unhealthy.latest(reason))
        .max_by_key(|event| event.last)?;
    let error = one_line(&event.message, 500);
    // Kubernetes creates this ConfigMap shortly after the namespace.
    if error.contains("\"kube-root-ca.crt\"")
        && unhealthy.seconds_since(event.first) < SETTLE_TIME * 15
    {
        return None;
    }
    if let Some(missing) = config::find(unhealthy, "a volume cannot be mounted", &error) {
        return Some(missing.tried(Tries::LastBlind(event.last)));
    }
    // Each attempt to create a sandbox has a separate Event.
    let first = unhealthy
        .events(&event.reason)
        .map(|event| event.first)
        .min()?;
    let has_lasted = event.count >= 3 || unhealthy.seconds_since(first) >= SETTLE_TIME;
    has_lasted.then(|| of_mount_or_sandbox(unhealthy, event, &error))
}

fn of_mount_or_sandbox(unhealthy: &UnhealthyPod<'_>, event: &Event, error: &str) -> PodProblem {
    let node = &*unhealthy.pod.node;
    let is_about_the_node = contains_any(error, &["network", "list of registered CSI drivers"]);
    let young = &unhealthy.context.nodes.young;
    if is_about_the_node && young.iter().any(|it| it.name() == node) {
        let message = format!("its node is not yet set up: {error}");
        return PodProblem::being_resolved(
            Cause::StartFailed,
            message,
            format!("node {node} being set up"),
        );
    }
    if event.reason != "FailedCreatePodSandBox" {
        return volumes::unmounted(unhealthy, event);
    }
    let fix = if error.contains("network") {
        "check that the node's network plugin works and has addresses left"
    } else if error.contains("no runtime for") {
        "select nodes that have the runtime of its RuntimeClass"
    } else {
        "check the pod's memory limit and sysctls"
    };
    let message = format!("the pod's sandbox cannot be created: {error}");
    PodProblem::new(Cause::StartFailed, message, fix)
        .tried(Tries::Last(event.last))
        .with(OutlookDetail::Outage(format!(
            "the runtime and the network of node {node}"
        )))
}
