//! `probes` finds two probes that speak different protocols to one port, and `probe-port` a probe on a port that nothing
//! else names. Only `plimsoll check` runs them, since it takes the release's Services and configuration to tell.

use serde_json::Value;

use super::services::TargetPort;
use super::{Backend, Wiring};
use crate::fit::checks::wiring::{PROBE_PORT, PROBES};
use crate::fit::definition::Found;
use crate::fit::finding::Finding;
use crate::model::k8s::pod_spec::IntOrString;
use crate::model::workload::uses::items;

struct PortProbe {
    /// The probe's field, such as `readinessProbe`.
    field: &'static str,
    /// `None` for a `tcpSocket`, which any server answers.
    protocol: Option<&'static str>,
    number: i32,
    at: String,
}

fn declared(container: &Value) -> impl Iterator<Item = &Value> {
    container["ports"].as_array().into_iter().flatten()
}

/// The probes that connect to the container's own pod.
fn probes_of(container: &Value, path: &str) -> Vec<PortProbe> {
    let read = |field: &'static str| {
        let mut handlers = ["httpGet", "grpc", "tcpSocket"].into_iter();
        let (name, handler) =
            handlers.find_map(|name| Some((name, container[field].get(name)?)))?;
        let port = Some(&handler["port"]).filter(|_| handler["host"].is_null())?;
        let named = declared(container).find(|it| it["name"] == *port);
        let number = named.map_or(port, |it| &it["containerPort"]).as_i64()?;
        Some(PortProbe {
            field,
            protocol: match name {
                "httpGet" if handler["scheme"] == "HTTPS" => Some("HTTPS"),
                "httpGet" => Some("HTTP"),
                "grpc" => Some("gRPC"),
                _ => None,
            },
            number: number.try_into().ok()?,
            at: format!("{path}.{field}.{name}.port"),
        })
    };
    let fields = ["startupProbe", "readinessProbe", "livenessProbe"];
    fields.into_iter().filter_map(read).collect()
}

/// `spec` is the pod spec at `path`, from which `backend` was made.
pub fn find(wiring: &Wiring, backend: &Backend, spec: &Value, path: &str) -> Vec<Found> {
    let mut findings = Vec::new();
    let containers = [
        items(spec, "initContainers", path),
        items(spec, "containers", path),
    ];
    for (container, at) in containers
        .concat()
        .into_iter()
        .filter(|_| !backend.is_a_sketch())
    {
        let probes = probes_of(container, &at);
        findings.extend(PROBE_PORT.found(on_a_stray_port(wiring, backend, container, &probes)));
        findings.extend(PROBES.found(at_odds(container, &probes)));
    }
    findings
}

fn label(container: &Value) -> String {
    format!(
        "container \"{}\"",
        container["name"].as_str().unwrap_or_default()
    )
}

fn on_a_stray_port(
    wiring: &Wiring,
    backend: &Backend,
    container: &Value,
    probes: &[PortProbe],
) -> Option<Finding> {
    let first = &declared(container).next()?["containerPort"];
    let is_known = |number: i32| {
        let targets = || TargetPort::all_of(wiring, backend).into_iter();
        backend.ports().any(|port| port.container_port == number)
            || backend.numbers.contains(&number)
            || targets().any(|target| target.port == IntOrString::Int(number))
    };
    let PortProbe {
        field, number, at, ..
    } = probes.iter().find(|probe| !is_known(probe.number))?;
    Some(Finding::new(
        format!(
            "the {field} of {} uses port {number}, which no container declares and no Service or setting names",
            label(container)
        ),
        at,
        format!("probe port {first}, or declare port {number} if the container does listen there"),
    ))
}

fn at_odds(container: &Value, probes: &[PortProbe]) -> Option<Finding> {
    let mut pairs = probes
        .iter()
        .flat_map(|a| probes.iter().map(move |b| (a, b)));
    pairs.find_map(|(a, b)| {
        let (first, second) = (a.protocol?, b.protocol?);
        (a.number == b.number && first != second).then(|| {
            let message = format!(
                "the {} of {} speaks {first} to port {}, and its {} speaks {second} to the same port",
                a.field, label(container), a.number, b.field
            );
            Finding::new(message, &b.at, "use the protocol that the container serves in both")
        })
    })
}
