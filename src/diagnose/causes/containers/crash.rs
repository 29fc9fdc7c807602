//! `CrashLoop` and `OOMKilled`. Exit 137 alone is never taken for an OOM kill.

use super::readiness::describe_probe;
use super::start;
use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::diagnose::log::{self, LogSource};
use crate::diagnose::pod_problem::{Nature, PodProblem};
use crate::diagnose::problem::{OutlookDetail, Tries};
use crate::diagnose::symptom::{End, FailedRun, Symptom};
use crate::model::api::cause::Cause;
use crate::model::k8s::container::{ContainerStatus, Terminated, WRONG_ARCHITECTURE};
use crate::model::k8s::pod_spec::{Container, Probe};

/// A kill is seen, and its log read, within this many seconds.
const AFTER_A_KILL: i64 = 30;

fn is_expected_exit(unhealthy: &UnhealthyPod<'_>, container: &Container, end: &Terminated) -> bool {
    let is_init = unhealthy.is_init(container);
    let is_finite = unhealthy.pod.runs_to_completion;
    let must_keep_running = if is_init {
        container.is_sidecar()
    } else {
        !is_finite
    };
    let mut apps = unhealthy.status.container_statuses.iter();
    let work_is_over = is_finite && apps.all(|app| app.state.terminated.is_some());
    end.never_started()
        || matches!(end.reason.as_str(), "Unknown" | "ContainerStatusUnknown")
        // Another container's exit made the kubelet restart all containers.
        || end.reason == "RestartingAllContainers"
        || (end.exit_code == 0 && !must_keep_running)
        || (is_init && container.is_sidecar() && work_is_over)
}

/// The name and spec of the probe for which the kubelet killed this run.
fn fatal_probe<'a>(
    unhealthy: &UnhealthyPod<'_>,
    container: &'a Container,
    end: &Terminated,
) -> Option<(&'static str, Option<&'a Probe>)> {
    let kills = unhealthy.events("Killing");
    let own = kills
        .filter(|event| event.container == container.name && Some(event.last) >= end.started_at);
    let kill = own.max_by_key(|event| event.last)?;
    Some(if kill.message.contains("startup") {
        ("startup", container.startup_probe.as_deref())
    } else {
        ("liveness", container.liveness_probe.as_deref())
    })
}

pub fn find(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<PodProblem> {
    let end = status
        .last_end()
        .filter(|end| !is_expected_exit(unhealthy, container, end))?;
    let probe = fatal_probe(unhealthy, container, end);
    let is_running = status.state.running.is_some();
    // The runtime misses some OOM kills, so the same exit code next to an OOM kill counts as one too.
    let mut ends = [&status.state, &status.last_state]
        .into_iter()
        .filter_map(|state| state.terminated.as_deref());
    let is_oom = ends.any(|other| other.reason == "OOMKilled" && other.exit_code == end.exit_code);
    let comparison = unhealthy.context.past.last_good.comparison();
    let mut log_source = LogSource {
        unexplained_kill: end.exit_code == 137 && !is_oom && probe.is_none(),
        previous: is_running,
        is_running: false,
        lost_variables: comparison
            .map(|it| it.lost_variables(&container.name))
            .unwrap_or_default(),
        ..unhealthy.log_source(status)
    };
    let symptom = |how: End| unhealthy.failed_run(container, status, how);
    let mut problem = match probe {
        _ if is_oom => out_of_memory(unhealthy, container, symptom(End::OutOfMemory)),
        Some((name, probe)) => {
            let (target, port) = describe_probe(probe, container);
            log_source.probed_port = port;
            let (who, code) = (unhealthy.label(container), end.exit_code);
            PodProblem::new(
                Cause::CrashLoop,
                format!("{who} was killed for failing its {name} probe{target} (exit code {code})"),
                format!("correct the {name} probe, or give the container longer to start"),
            )
            .showing(symptom(End::Killed(name)))
        }
        None => exited(unhealthy, container, end).showing(symptom(End::Exit)),
    };
    if end.lasted() <= 1 && !is_oom {
        log_source.only_architecture = unhealthy.only_architecture();
    }
    let is_foreign = unhealthy
        .context
        .log_of(&log_source)
        .is_some_and(|log| log.is_for_another_architecture);
    if let Some(name) = log_source.only_architecture.as_ref().filter(|_| is_foreign) {
        problem.fix = format!("build the image for {name}, or start its script with #!");
        problem.outlook = OutlookDetail::NeedsChange;
    }

    let steady = status.is_steady(unhealthy.context.now) && (status.ready || probe.is_none());
    let past = &unhealthy.context.past;
    let is_killed_at_start = probe.is_some() && past.has_never_served();
    let is_looping = (status.ended_runs() >= 2 || is_killed_at_start)
        && !steady
        && !unhealthy.pod.is_finished()
        && (end.was_brief() || probe.is_some() || status.state.waiting.is_some());
    let at = end.finished_at.unwrap_or(unhealthy.pod.created.time());
    // After a probe's kill the next run starts at once, so the decision cannot wait for a pause between runs.
    let is_just_killed = probe.is_some()
        && status.ended_runs() >= FailedRun::ENOUGH
        && unhealthy.seconds_since(at) <= AFTER_A_KILL;
    Some(PodProblem {
        nature: if is_looping {
            Nature::Broken
        } else {
            Nature::Passing {
                at,
                brief: end.was_brief(),
                steady,
            }
        },
        tries: if is_running && !steady && !is_just_killed {
            Tries::Undecided
        } else {
            Tries::Last(end.started_at.unwrap_or(at))
        },
        log_source: Some(log_source),
        ..problem
    })
}

fn out_of_memory(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    symptom: Symptom,
) -> PodProblem {
    let who = unhealthy.label(container);
    let limits = [
        &container.resources.limits,
        &unhealthy.spec.resources.limits,
    ];
    match limits
        .iter()
        .map(|limits| limits.of("memory"))
        .find(|limit| limit.is_positive())
    {
        Some(limit) => PodProblem::new(
            Cause::OOMKilled,
            format!("{who} was OOM-killed at its memory limit of {limit}"),
            "raise limits.memory, or use less memory",
        )
        .showing(symptom),
        None => PodProblem::new(
            Cause::OOMKilled,
            format!(
                "{who} has no memory limit, and was OOM-killed when its node ran out of memory"
            ),
            "set requests.memory to what it uses",
        ),
    }
}

fn exited(unhealthy: &UnhealthyPod<'_>, container: &Container, end: &Terminated) -> PodProblem {
    let (who, code, pod) = (unhealthy.label(container), end.exit_code, unhealthy.pod);
    let problem = |how: &str, fix: &str| {
        let message = format!("{who} exits with code {code}{how}");
        PodProblem::new(Cause::CrashLoop, message, fix)
    };
    if end.message == WRONG_ARCHITECTURE && end.lasted() <= 1 {
        start::for_another_architecture(unhealthy, problem(&format!(" ({WRONG_ARCHITECTURE})"), ""))
    } else if code == 0 {
        problem(
            ", but is meant to keep running",
            "keep it in the foreground, or run it as a Job",
        )
    } else {
        let fix = format!("read its log: {}", log::command(pod, &container.name));
        problem(meaning(code), &fix)
    }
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
