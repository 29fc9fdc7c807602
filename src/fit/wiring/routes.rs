//! An Ingress or a Gateway API route names a Service, or a port of one, that does not exist.

use serde_json::Value;

use super::{WiredKind, WiredObject, Wiring};
use crate::fit::finding::Finding;
use crate::model::text::misspelt;
use crate::model::workload::uses::items;

struct ServiceLink<'a> {
    service: &'a str,
    /// A number, a name, or null.
    port: &'a Value,
    at: String,
}

fn of_ingress(spec: &Value) -> Vec<ServiceLink<'_>> {
    let rules = items(spec, "rules", "spec").into_iter();
    let paths = rules.flat_map(|(rule, at)| items(&rule["http"], "paths", &format!("{at}.http")));
    let backends = paths.map(|(path, at)| (&path["backend"], format!("{at}.backend")));
    let all = backends.chain([(&spec["defaultBackend"], "spec.defaultBackend".into())]);
    let links = all.filter_map(|(backend, at)| {
        let (service, port) = (&backend["service"], &backend["service"]["port"]);
        Some(ServiceLink {
            service: service["name"].as_str()?,
            port: port.get("number").unwrap_or(&port["name"]),
            at: format!("{at}.service"),
        })
    });
    // With this port, the name is that of an action of the AWS Load Balancer Controller.
    links
        .filter(|link| *link.port != "use-annotation")
        .collect()
}

/// Only the Services of the route's own namespace.
fn of_route(WiredObject { spec, meta, .. }: &WiredObject) -> Vec<ServiceLink<'_>> {
    let rules = items(spec, "rules", "spec").into_iter();
    let backends = rules.flat_map(|(rule, at)| items(rule, "backendRefs", &at));
    let links = backends.filter_map(|(backend, at)| {
        let has = |field: &str, usual: &str| backend[field].is_null() || backend[field] == usual;
        let is_local =
            has("group", "") && has("kind", "Service") && has("namespace", &meta.namespace);
        Some(ServiceLink {
            service: backend["name"].as_str().filter(|_| is_local)?,
            port: &backend["port"],
            at,
        })
    });
    links.collect()
}

pub(super) fn find(wiring: &Wiring, route: &WiredObject) -> Vec<Finding> {
    let links = match route.kind {
        WiredKind::Ingress => of_ingress(&route.spec),
        _ => of_route(route),
    };
    let mut findings: Vec<Finding> = links.iter().filter_map(|it| broken(wiring, it)).collect();
    findings.dedup_by(|a, b| a.message == b.message);
    findings
}

fn broken(wiring: &Wiring, link: &ServiceLink<'_>) -> Option<Finding> {
    let ServiceLink { service, port, at } = link;
    // A folder may hold the same Service twice, for two environments.
    let named = || wiring.services().filter(|it| it.meta.name == service);
    if named().next().is_none() {
        let fix = match misspelt(service, wiring.services().map(|it| it.meta.name.as_str())) {
            Some(meant) => format!("did you mean \"{meant}\"?"),
            None if wiring.rules_out(&["Service"]) => "create it, or correct the name".into(),
            None => return None,
        };
        let message = format!("it routes to Service \"{service}\", which does not exist");
        return Some(Finding::new(message, at, fix));
    }
    let field = if port.is_string() { "name" } else { "port" };
    let ports = || {
        named()
            .filter_map(|it| it.spec["ports"].as_array())
            .flatten()
    };
    let is_external = named().any(|it| it.spec["type"] == "ExternalName");
    if port.is_null() || is_external || ports().any(|it| it[field] == **port) {
        return None;
    }
    let offered = ports().map(|it| it.get(field).unwrap_or(&it["port"]).to_string());
    let fix = match Vec::from_iter(offered.take(5)).join(", ") {
        offered if offered.is_empty() => "add that port to the Service".into(),
        offered => format!("use one of the Service's own ports: {offered}"),
    };
    let message =
        format!("it routes to port {port} of Service \"{service}\", which has no such port");
    Some(Finding::new(message, format!("{at}.port"), fix))
}
