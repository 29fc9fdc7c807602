//! `NeverReady`: it runs, and has had all the time that its probes allow.

use super::unhealthy_pod::UnhealthyPod;
use crate::diagnose::fault::Fault;
use crate::diagnose::trouble::LogSource;
use crate::model::cause::Cause;
use crate::model::pod::ContainerStatus;
use crate::model::pod_spec::{Container, IntOrString, Probe};

/// However eager its probe, a container gets this many seconds.
const LEAST_PATIENCE: i64 = 15;
/// A load balancer's readiness gate takes a while even when all is well.
const GATE_PATIENCE: i64 = 300;

fn allowance(probe: &Probe) -> i64 {
    i64::from(probe.initial_delay_seconds)
        + (i64::from(probe.period_seconds) * i64::from(probe.failure_threshold)).max(LEAST_PATIENCE)
}

/// ` on port 8080`, and the port's number.
pub fn describe_probe(probe: Option<&Probe>, container: &Container) -> (String, Option<i32>) {
    match probe
        .and_then(|probe| probe.target.as_ref())
        .map(|target| &target.port)
    {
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

pub fn find(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<Fault> {
    let probe = container
        .readiness_probe
        .as_deref()
        .filter(|_| !status.ready && status.started != Some(false))?;
    let failures = || {
        unhealthy.events("Unhealthy").filter(|event| {
            event.container == container.name && event.message.starts_with("Readiness")
        })
    };
    let running = status.running_since()?;
    // The status does not say when a startup probe passed, but readiness is not probed before it has.
    let probed_from = match container.startup_probe.as_deref() {
        Some(startup) => failures()
            .map(|e| e.first.as_second())
            .min()
            .unwrap_or(running.as_second() + allowance(startup))
            .max(running.as_second()),
        None => running.as_second(),
    };
    let unready_from = unhealthy
        .status
        .conditions
        .get("Ready")
        .and_then(|ready| ready.last_transition_time)
        .unwrap_or(running);
    if unhealthy.context.now.as_second() - probed_from.max(unready_from.as_second())
        < allowance(probe)
    {
        return None;
    }

    let (target, probed_port) = describe_probe(Some(probe), container);
    let answer = failures()
        .max_by_key(|event| event.last)
        .filter(|_| probe.target.is_some())
        .map(|event| summary(&event.message));
    let declared: Vec<String> = container
        .ports
        .iter()
        .map(|port| port.container_port.to_string())
        .collect();
    let is_elsewhere = probed_port
        .is_some_and(|port| !declared.is_empty() && !declared.contains(&port.to_string()));
    let ports = if declared.is_empty() {
        String::new()
    } else {
        format!("; its declared ports are {}", declared.join(", "))
    };
    let message = format!(
        "{} runs, but its readiness probe{target} does not pass{}{ports}",
        unhealthy.label(container),
        answer.unwrap_or_default()
    );
    let fix = if is_elsewhere {
        format!(
            "probe port {} instead, or listen on the probed one",
            declared.join(" or ")
        )
    } else {
        "correct the probe, or if it only starts slowly, add a startupProbe".into()
    };
    Some(Fault {
        log_source: Some(LogSource {
            probed_port,
            ..unhealthy.log_source(container, false)
        }),
        ..Fault::new(Cause::NeverReady, message, fix)
    })
}

/// The kind of failure, without the address, which differs from pod to pod, or the app's own words.
fn summary(failure: &str) -> String {
    match failure.split_once("statuscode: ") {
        Some((_, rest)) => {
            format!(
                " (HTTP {})",
                rest.chars()
                    .take_while(char::is_ascii_digit)
                    .collect::<String>()
            )
        }
        None if failure.contains("connection refused") => " (connection refused)".into(),
        None if failure.contains("timeout") || failure.contains("deadline exceeded") => {
            " (timed out)".into()
        }
        None => String::new(),
    }
}

pub fn of_gates(unhealthy: &UnhealthyPod<'_>) -> Option<Fault> {
    let since = unhealthy
        .status
        .conditions
        .if_true("ContainersReady")?
        .last_transition_time?;
    let gate = unhealthy
        .status
        .conditions
        .get("Ready")
        .filter(|ready| ready.reason == "ReadinessGatesNotReady")?;
    let message = format!(
        "its containers are ready, but a readiness gate is not: {}",
        gate.message
    );
    (unhealthy.seconds_since(since) >= GATE_PATIENCE).then(|| {
        Fault::new(
            Cause::NeverReady,
            message,
            "check the controller that owns the gate",
        )
    })
}
