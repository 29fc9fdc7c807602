//! `NeverReady`: a container runs, but is not ready after all the time that its probes allow.

use jiff::Timestamp;

use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::diagnose::log::LogSource;
use crate::diagnose::pod_problem::{Nature, PodProblem};
use crate::diagnose::problem::OutlookDetail;
use crate::diagnose::revision::changes::Aspect;
use crate::diagnose::symptom::{FailedProbe, ProbeAnswer, Symptom};
use crate::model::api::cause::Cause;
use crate::model::duration::Duration;
use crate::model::k8s::container::ContainerStatus;
use crate::model::k8s::event::Event;
use crate::model::k8s::pod_spec::{Container, IntOrString, Probe};
use crate::model::text::{contains_any, one_line};

/// A container gets at least this many seconds, whatever its probe allows.
const LEAST_PATIENCE: i64 = 15;
/// A start that takes this many times as long as the last revision's is not just slow.
const FAR_LONGER: i64 = 4;
/// A load balancer's readiness gate takes a while even when all is well.
const GATE_PATIENCE: i64 = 300;

fn allowance(probe: &Probe) -> i64 {
    i64::from(probe.initial_delay_seconds)
        + (i64::from(probe.period_seconds) * i64::from(probe.failure_threshold)).max(LEAST_PATIENCE)
}

/// Describes a probe's port, as in ` on port 8080`, and gives its number.
pub fn describe_probe(probe: Option<&Probe>, container: &Container) -> (String, Option<i32>) {
    let target = probe.and_then(|probe| probe.target.as_ref());
    match target.map(|target| &target.port) {
        None => (String::new(), None),
        Some(IntOrString::Int(port)) => (format!(" on port {port}"), Some(*port)),
        Some(IntOrString::String(name)) => {
            match container.ports.iter().find(|port| port.name == name) {
                Some(port) => (
                    format!(" on port {} ({name})", port.container_port),
                    Some(port.container_port),
                ),
                None => (format!(" on the undeclared port \"{name}\""), None),
            }
        }
    }
}

/// A probe that names an undeclared port never passes, because the kubelet cannot run it.
fn on_undeclared_name(unhealthy: &UnhealthyPod<'_>, container: &Container) -> Option<PodProblem> {
    let probes = [
        ("startup", &container.startup_probe),
        ("readiness", &container.readiness_probe),
    ];
    probes.into_iter().find_map(|(kind, probe)| {
        let IntOrString::String(name) = &probe.as_ref()?.target.as_ref()?.port else {
            return None;
        };
        let who = unhealthy.label(container);
        container.ports.iter().all(|port| port.name != name).then(|| {
            PodProblem::new(
                Cause::NeverReady,
                format!("{who} can never be ready: its {kind} probe uses the undeclared port \"{name}\""),
                format!("declare a port named \"{name}\" in that container, or give the probe a number"),
            )
            .with(OutlookDetail::NeedsChange)
        })
    })
}

fn failures<'a>(
    unhealthy: &'a UnhealthyPod<'_>,
    container: &'a Container,
) -> impl Iterator<Item = &'a Event> {
    let events = unhealthy.events("Unhealthy");
    events
        .filter(|event| event.container == container.name && event.message.starts_with("Readiness"))
}

/// Since when the readiness probe has been failing, for a container that started at `running`.
fn unready_since(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    running: Timestamp,
) -> Timestamp {
    // The status does not say when a startup probe passed, but readiness is not probed before it has.
    let probed = container.startup_probe.as_deref().map(|startup| {
        let first = failures(unhealthy, container)
            .map(|event| event.first)
            .min();
        first.unwrap_or(Duration::seconds(allowance(startup)).after(running))
    });
    let ready = unhealthy.status.conditions.get("Ready");
    let unready = ready.and_then(|ready| ready.last_transition_time);
    [probed, unready]
        .into_iter()
        .flatten()
        .fold(running, Timestamp::max)
}

/// A failing startup probe is normally not reported. The exception is a StatefulSet's pod that may be waiting for
/// peers, which are created only after it is ready.
fn holding_up_peers(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
    running: Timestamp,
) -> Option<PodProblem> {
    let is_reported = unhealthy.revision.holds_back_pods(unhealthy.group)
        && container.startup_probe.is_some()
        && unhealthy.seconds_since(running) >= 2 * LEAST_PATIENCE;
    if !is_reported {
        return None;
    }
    let who = unhealthy.label(container);
    let (target, _) = describe_probe(container.startup_probe.as_deref(), container);
    let message = format!("{who} runs, and has not yet passed its startup probe{target}");
    Some(PodProblem {
        nature: Nature::BeingResolved,
        log_source: Some(unhealthy.log_source(status)),
        ..PodProblem::new(Cause::NeverReady, message, "read its log")
            .with(OutlookDetail::Starting(format!("the start of {who}")))
            .showing(Symptom::Unready(FailedProbe {
                container: container.name.clone(),
                answer: ProbeAnswer::Other,
                summary: String::new(),
                is_overdue: false,
                is_on_undeclared_port: false,
                other_port: None,
            }))
    })
}

pub fn find(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<PodProblem> {
    let running = status.running_since().filter(|_| !status.ready)?;
    if let Some(problem) =
        on_undeclared_name(unhealthy, container).filter(|_| !unhealthy.pod.runs_to_completion)
    {
        return Some(problem);
    }
    if status.started == Some(false) {
        return holding_up_peers(unhealthy, container, status, running);
    }
    let probe = container.readiness_probe.as_deref()?;
    let since = unready_since(unhealthy, container, running);
    if unhealthy.seconds_since(since) < allowance(probe) {
        return None;
    }

    let who = unhealthy.label(container);
    let (target, probed_port) = describe_probe(Some(probe), container);
    let last = failures(unhealthy, container).max_by_key(|event| event.last);
    let answer = last
        .filter(|_| probe.target.is_some())
        .map_or(ProbeAnswer::Other, |event| answer_in(&event.message));
    let summary = match (answer, path_of(probe)) {
        (ProbeAnswer::NOT_FOUND, Some(path)) => format!("HTTP 404 from {path}"),
        (ProbeAnswer::Status(code), _) => format!("HTTP {code}"),
        (ProbeAnswer::Refused, _) => "connection refused".into(),
        (ProbeAnswer::TimedOut, _) => "timed out".into(),
        (ProbeAnswer::Other, _) => String::new(),
    };
    let declared: Vec<String> = container
        .ports
        .iter()
        .map(|port| port.container_port.to_string())
        .collect();
    // An HTTP answer shows that something listens on the port, such as a service mesh's proxy.
    let is_elsewhere = !matches!(answer, ProbeAnswer::Status(_))
        && probed_port
            .is_some_and(|port| !declared.is_empty() && !declared.contains(&port.to_string()));
    let mut message = format!("{who} runs, but its readiness probe{target} does not pass");
    if !summary.is_empty() {
        message += &format!(" ({summary})");
    }
    if !declared.is_empty() {
        message += &format!("; its declared ports are {}", declared.join(", "));
    }
    let has_no_such_path = answer == ProbeAnswer::NOT_FOUND;
    let is_refused = answer == ProbeAnswer::Refused;
    let log_source = LogSource {
        probed_port,
        ..unhealthy.log_source(status)
    };
    // If both the probed and the logged port are declared, the logged one is only a second listener.
    let logged_port = unhealthy
        .context
        .log_of(&log_source)
        .and_then(|log| log.other_port);
    let other_port = logged_port
        .filter(|port| is_refused && (is_elsewhere || !declared.contains(&port.to_string())));
    let fix = if let Some(port) = other_port {
        format!("probe port {port} instead, or listen on the probed one")
    } else if is_elsewhere {
        format!(
            "probe port {} instead, or listen on the probed one",
            declared.join(" or ")
        )
    } else if has_no_such_path {
        "probe a path that the container serves".into()
    } else {
        "correct the probe, or if it only starts slowly, add a startupProbe".into()
    };
    let earlier_start = unhealthy.revision.earlier_start(unhealthy.context);
    let is_overdue = earlier_start
        .is_some_and(|took| unhealthy.seconds_since(since) >= FAR_LONGER * i64::from(took).max(5));
    let comparison = unhealthy.context.past.last_good.comparison();
    let has_moved = is_refused
        && comparison.is_some_and(|it| it.change(Aspect::MOVED_PROBE, &container.name).is_some());
    // An app may open its metrics port long before its main port.
    let other_port = other_port.filter(|_| is_overdue || earlier_start.is_none());
    let outlook = match unhealthy.starting(since, format!("{who} becoming ready")) {
        // A Job completes whether it is ready or not.
        _ if unhealthy.pod.runs_to_completion => {
            OutlookDetail::Starting("the end of its work".into())
        }
        _ if other_port.is_some() => OutlookDetail::Quiet,
        _ if is_overdue && (is_elsewhere || has_no_such_path || has_moved) => OutlookDetail::Quiet,
        outlook => outlook,
    };
    let failed = FailedProbe {
        container: container.name.clone(),
        answer,
        summary,
        is_overdue,
        is_on_undeclared_port: is_elsewhere,
        other_port,
    };
    Some(PodProblem {
        log_source: Some(log_source),
        ..PodProblem::new(Cause::NeverReady, message, fix)
            .with(outlook)
            .showing(Symptom::Unready(failed))
    })
}

/// An HTTP probe's path, without the query, which may hold a token.
fn path_of(probe: &Probe) -> Option<String> {
    let path = probe.target.as_ref()?.path.as_deref()?;
    Some(one_line(path.split('?').next()?, 100))
}

/// Reads the kind of failure from a kubelet's Event, which also holds the pod's address and the app's output.
fn answer_in(failure: &str) -> ProbeAnswer {
    match failure.split_once("statuscode: ") {
        Some((_, rest)) => {
            let digits: String = rest.chars().take_while(char::is_ascii_digit).collect();
            ProbeAnswer::Status(digits.parse().unwrap_or_default())
        }
        None if failure.contains("connection refused") => ProbeAnswer::Refused,
        None if contains_any(failure, &["timeout", "deadline exceeded"]) => ProbeAnswer::TimedOut,
        None => ProbeAnswer::Other,
    }
}

pub fn of_gates(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
    let conditions = &unhealthy.status.conditions;
    let since = conditions
        .if_true("ContainersReady")?
        .last_transition_time?;
    let gate = conditions
        .get("Ready")
        .filter(|ready| ready.reason == "ReadinessGatesNotReady")?;
    let message = format!(
        "its containers are ready, but a readiness gate is not: {}",
        gate.message
    );
    (unhealthy.seconds_since(since) >= GATE_PATIENCE).then(|| {
        PodProblem::new(
            Cause::NeverReady,
            message,
            "check the controller that owns the gate",
        )
        .with(unhealthy.starting(since, "its readiness gate".into()))
    })
}
