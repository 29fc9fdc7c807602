//! `CrashLoop` and `OOMKilled`. Exit 137 alone is never taken for an OOM kill.

use super::readiness::describe_probe;
use super::unhealthy_pod::UnhealthyPod;
use crate::diagnose::fault::{Fault, Nature};
use crate::diagnose::trouble::LogSource;
use crate::model::cause::Cause;
use crate::model::pod::ContainerStatus;
use crate::model::pod_spec::Container;

pub fn find(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<Fault> {
    let end = status.last_end()?;
    let is_init = unhealthy.is_init(container);
    let must_keep_running = if is_init {
        container.is_sidecar()
    } else {
        !unhealthy.pod.runs_to_completion
    };
    let work_is_over = unhealthy
        .status
        .container_statuses
        .iter()
        .all(|app| app.state.terminated.is_some())
        && unhealthy.pod.runs_to_completion;
    let is_excused = end.never_started()
        || matches!(end.reason.as_str(), "Unknown" | "ContainerStatusUnknown")
        || (end.exit_code == 0 && !must_keep_running)
        || (is_init && container.is_sidecar() && work_is_over);
    if is_excused {
        return None;
    }

    let who = unhealthy.label(container);
    let previous = status.state.running.is_some();
    let logs = format!(
        "kubectl logs {} -n {} -c {}",
        unhealthy.pod.name, unhealthy.pod.namespace, container.name
    );
    let kill = unhealthy
        .events("Killing")
        .filter(|event| event.container == container.name && Some(event.last) >= end.started_at)
        .max_by_key(|e| e.last);
    let probe = kill.map(|kill| {
        if kill.message.contains("startup") {
            ("startup", &container.startup_probe)
        } else {
            ("liveness", &container.liveness_probe)
        }
    });
    // The runtime sometimes misses the kernel's notice, so one OOM kill vouches for the same exit after it.
    let oom = [&status.state, &status.last_state]
        .iter()
        .filter_map(|s| s.terminated.as_deref())
        .any(|e| e.reason == "OOMKilled" && e.exit_code == end.exit_code);
    let unexplained_kill = end.exit_code == 137 && !oom && probe.is_none();
    let mut log_source = LogSource {
        unexplained_kill,
        ..unhealthy.log_source(container, previous)
    };
    let fault = match (oom, probe) {
        (true, _) => {
            let limit = container.resources.limits.get("memory").or(unhealthy
                .spec
                .resources
                .limits
                .get("memory"));
            match limit.filter(|limit| limit.is_positive()) {
                Some(limit) => Fault::new(
                    Cause::OOMKilled,
                    format!("{who} was OOM-killed at its memory limit of {limit}"),
                    "raise limits.memory, or use less memory",
                ),
                None => Fault::new(
                    Cause::OOMKilled,
                    format!("{who} has no memory limit, and was OOM-killed when its node ran out"),
                    "set requests.memory to what it uses",
                ),
            }
        }
        (false, Some((name, probe))) => {
            let (target, probed_port) = describe_probe(probe.as_deref(), container);
            log_source = LogSource {
                probed_port,
                ..log_source
            };
            let message = format!(
                "{who} was killed for failing its {name} probe{target} (exit code {})",
                end.exit_code
            );
            Fault::new(
                Cause::CrashLoop,
                message,
                format!("correct the {name} probe, or give the container longer to start"),
            )
        }
        (false, None) if end.exit_code == 0 => Fault::new(
            Cause::CrashLoop,
            format!("{who} exits with code 0, but is meant to keep running"),
            "keep it in the foreground, or run it as a Job",
        ),
        (false, None) => Fault::new(
            Cause::CrashLoop,
            format!(
                "{who} exits with code {}{}",
                end.exit_code,
                meaning(end.exit_code)
            ),
            format!("read its log: {logs}"),
        ),
    };

    let steady = status.is_steady(unhealthy.context.now) && (status.ready || probe.is_none());
    let failures = status.restart_count + i32::from(status.state.running.is_none());
    let is_looping = failures >= 2
        && !steady
        && !unhealthy.pod.is_finished()
        && (end.was_brief() || probe.is_some() || status.state.waiting.is_some());
    let at = end.finished_at.unwrap_or(unhealthy.pod.created.time());
    let nature = if is_looping {
        Nature::Broken
    } else {
        Nature::Passing {
            at,
            brief: end.was_brief(),
            steady,
        }
    };
    Some(Fault {
        nature,
        log_source: Some(log_source),
        ..fault
    })
}

fn meaning(exit_code: i32) -> &'static str {
    match exit_code {
        126 => " (a command is not executable)",
        127 => " (a command was not found)",
        134 => " (SIGABRT)",
        137 => " (SIGKILL)",
        139 => " (SIGSEGV)",
        143 => " (SIGTERM)",
        _ => "",
    }
}
