//! What keeps a scheduled pod from starting: `ConfigMissing`, `VolumeUnavailable`, `StartFailed`.

use super::unhealthy_pod::UnhealthyPod;
use crate::diagnose::fault::Fault;
use crate::model::cause::Cause;
use crate::model::pod::ContainerStatus;
use crate::model::pod_spec::Container;
use crate::model::text::one_line;

/// Mounts and sandboxes often fail once and then work; after this many seconds it is no longer that.
const SETTLING: i64 = 20;
const CREATE_IT: &str = "create it in the pod's namespace, or correct the reference";

fn names_missing_config(error: &str) -> bool {
    let is_about_config = error.contains("secret \"") || error.contains("configmap \"");
    (is_about_config && error.contains("not found"))
        || error.contains("couldn't find key")
        || error.contains("references non-existent")
}

pub fn of_container(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<Fault> {
    let who = unhealthy.label(container);
    let error = match (
        &status.state.waiting,
        status.last_end().filter(|end| end.never_started()),
    ) {
        (Some(waiting), _)
            if waiting.reason == "CreateContainerConfigError"
                && names_missing_config(&waiting.message) =>
        {
            return Some(Fault::new(
                Cause::ConfigMissing,
                format!("{who} cannot start: {}", waiting.message),
                CREATE_IT,
            ));
        }
        (Some(waiting), _) if waiting.reason == "PostStartHookError" => "its postStart hook fails",
        (Some(waiting), _)
            if matches!(
                waiting.reason.as_str(),
                "CreateContainerConfigError" | "CreateContainerError"
            ) =>
        {
            &waiting.message
        }
        (_, Some(end)) if status.state.running.is_none() => &end.message,
        (Some(waiting), _) if waiting.reason == "RunContainerError" => &waiting.message,
        _ => return None,
    };
    if error.contains("failed to sync") {
        return None;
    }
    if let Some((command, problem)) = bad_command(error) {
        let fault = Fault::new(
            Cause::StartFailed,
            format!("{who} cannot start: the command \"{command}\" {problem}"),
            "correct the command, or the image",
        );
        return Some(Fault {
            conclusive: !may_come_from_volume(command, container),
            ..fault
        });
    }
    // The runtime quotes an environment variable that it rejects, and that may be a Secret's value.
    let error = if error.contains("environment variable") {
        "an environment variable is not valid"
    } else {
        error
    };
    let error = error
        .rsplit("unable to start container process: ")
        .next()
        .unwrap_or(error);
    Some(Fault::new(
        Cause::StartFailed,
        format!("{who} cannot start: {}", one_line(error, 400)),
        "correct that in the container's spec or image",
    ))
}

fn bad_command(error: &str) -> Option<(&str, &'static str)> {
    let by_runc = error
        .split_once("exec: \"")
        .and_then(|(_, rest)| rest.split_once("\": "));
    let (command, problem) =
        by_runc.or_else(|| error.split_once("executable file `")?.1.split_once("` "))?;
    if problem.contains("no such file") || problem.contains("not found") {
        Some((command, "does not exist"))
    } else if problem.contains("permission denied") || problem.contains("is a directory") {
        Some((command, "is not executable"))
    } else {
        None
    }
}

fn may_come_from_volume(command: &str, container: &Container) -> bool {
    let mut mounts = container
        .volume_mounts
        .iter()
        .map(|mount| mount.mount_path.trim_end_matches('/'));
    if command.starts_with('/') {
        mounts.any(|mount| {
            command
                .strip_prefix(mount)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    } else {
        mounts.any(|mount| !mount.contains("/run/secrets/"))
    }
}

pub fn of_pod(unhealthy: &UnhealthyPod<'_>) -> Option<Fault> {
    let has_sandbox = unhealthy
        .status
        .conditions
        .if_true("PodReadyToStartContainers")
        .is_some();
    if has_sandbox
        || unhealthy.pod.is_finished()
        || unhealthy
            .status
            .containers()
            .any(|container| container.state.waiting.is_none())
    {
        return None;
    }
    let event = [
        "FailedMount",
        "FailedAttachVolume",
        "FailedCreatePodSandBox",
    ]
    .iter()
    .filter_map(|reason| unhealthy.latest(reason))
    .max_by_key(|e| e.last)?;
    let error = one_line(&event.message, 500);
    // Kubernetes itself makes this one, moments after the namespace.
    if error.contains("\"kube-root-ca.crt\"") && unhealthy.seconds_since(event.first) < SETTLING * 3
    {
        return None;
    }
    if names_missing_config(&error) {
        return Some(Fault::new(
            Cause::ConfigMissing,
            format!("a volume cannot be mounted: {error}"),
            CREATE_IT,
        ));
    }
    let is_sandbox = event.reason == "FailedCreatePodSandBox";
    // Each try at a sandbox is an event of its own.
    let first = unhealthy
        .events(&event.reason)
        .map(|event| event.first)
        .min()?;
    (event.count >= 3 || unhealthy.seconds_since(first) >= SETTLING).then(|| {
        if is_sandbox {
            Fault::new(
                Cause::StartFailed,
                format!("the pod's sandbox cannot be made: {error}"),
                "check the pod's memory limit, and the node's network plugin",
            )
        } else {
            Fault::new(
                Cause::VolumeUnavailable,
                format!("a volume cannot be mounted: {error}"),
                "check the volume, and that no other node holds it",
            )
        }
    })
}
