//! A Service selects no pod, or sends to a port that its pods do not have.

use serde::Deserialize;
use serde_json::Value;

use super::{Backend, WiredObject, Wiring};
use crate::cache::Stores;
use crate::fit::definition::Found;
use crate::fit::finding::Finding;
use crate::model::k8s::pod_spec::{IntOrString, Port, Protocol};
use crate::model::k8s::release::Release;
use crate::model::text::misspelt;
use crate::model::workload::uses::items;

/// Controllers put these labels on pods, so a template does not have them.
const ADDED_LABELS: [&str; 9] = [
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/job-name",
    "batch.kubernetes.io/job-completion-index",
];

const SELECTOR: &str = "spec.selector";

/// The labels that a template must have to be selected. It is empty if the Service gets its endpoints in another way.
fn selector(service: &WiredObject) -> Vec<(&str, &str)> {
    let labels = service.spec["selector"].as_object().into_iter().flatten();
    labels
        .filter(|(key, _)| !ADDED_LABELS.contains(&key.as_str()))
        .filter(|_| service.spec["type"] != "ExternalName")
        .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
        .collect()
}

fn has_all(backend: &Backend, selector: &[(&str, &str)]) -> bool {
    let mut wanted = selector.iter();
    !selector.is_empty() && wanted.all(|(key, value)| backend.has_label(key, value))
}

/// Whether the Service selects these pods, or its release or its name shows that it belongs with them.
pub fn belongs_with(service: &WiredObject, backend: &Backend) -> bool {
    let (meta, selector) = (&backend.workload.meta, selector(service));
    has_all(backend, &selector)
        || service.meta.name == meta.name
        || Release::of(&service.meta).is(&Release::of(meta))
        || NearMiss::of(backend, &selector).is_some_and(|it| it.is_typo)
}

/// Whether the finding is that the Service selects no pod.
pub fn is_about_the_selector(found: &Found) -> bool {
    found.finding.at == SELECTOR
}

/// Where one of a Service's ports sends its traffic.
pub(super) struct TargetPort {
    pub port: IntOrString,
    protocol: Protocol,
    /// The name of the Service's port.
    name: String,
    at: String,
}

impl TargetPort {
    fn all(service: &WiredObject) -> impl Iterator<Item = Self> {
        let read = |(port, at): (&Value, String)| {
            let written = IntOrString::deserialize(&port["targetPort"]).ok();
            let written = written.filter(|_| port["targetPort"] != 0 && port["targetPort"] != "");
            Some(Self {
                at: if written.is_some() {
                    at + ".targetPort"
                } else {
                    at
                },
                port: written.or_else(|| IntOrString::deserialize(&port["port"]).ok())?,
                protocol: Protocol::deserialize(&port["protocol"]).unwrap_or_default(),
                name: port["name"].as_str().unwrap_or_default().into(),
            })
        };
        let ports = items(&service.spec, "ports", "spec");
        ports.into_iter().filter_map(read)
    }

    /// The targets of every Service that selects these pods.
    pub(super) fn all_of(wiring: &Wiring, backend: &Backend) -> Vec<Self> {
        let services = wiring.services();
        let selecting = services.filter(|service| has_all(backend, &selector(service)));
        selecting.flat_map(Self::all).collect()
    }

    fn names(&self, declared: &Port) -> bool {
        match &self.port {
            IntOrString::Int(number) => *number == declared.container_port,
            IntOrString::String(name) => *name == declared.name,
        }
    }

    fn reaches(&self, declared: &Port) -> bool {
        self.names(declared) && self.protocol == declared.protocol
    }
}

pub(super) fn find(wiring: &Wiring, service: &WiredObject, stores: &Stores) -> Vec<Finding> {
    let (selector, all) = (selector(service), wiring.backends.iter());
    let selected: Vec<&Backend> = all.filter(|it| has_all(it, &selector)).collect();
    if selector.is_empty() || selected.iter().any(|it| it.is_a_sketch()) {
        Vec::new()
    } else if selected.is_empty() {
        Vec::from_iter(selects_nothing(wiring, service, &selector))
    } else {
        let wrong = |target| wrong_port(wiring, service, &selected, &target, stores);
        TargetPort::all(service).filter_map(wrong).collect()
    }
}

/// Pods that have all of a selector's labels but one.
struct NearMiss<'a> {
    backend: &'a Backend,
    /// What they have in its place, such as `app=api`.
    label: Option<String>,
    is_typo: bool,
}

impl<'a> NearMiss<'a> {
    fn of(backend: &'a Backend, selector: &[(&str, &str)]) -> Option<Self> {
        let mut unmet = (selector.iter()).filter(|(key, value)| !backend.has_label(key, value));
        let (key, wanted) = unmet.next().filter(|_| unmet.next().is_none())?;
        let labels = &backend.template.metadata.labels;
        let (label, is_typo) = match labels.text(key) {
            Some(value) => (
                Some(format!("{key}={value}")),
                misspelt(wanted, [value]).is_some(),
            ),
            None => {
                let alike = labels.iter().filter(|(_, value)| value == wanted);
                let meant = misspelt(key, alike.map(|(key, _)| key));
                (meant.map(|key| format!("{key}={wanted}")), meant.is_some())
            }
        };
        Some(Self {
            backend,
            label,
            is_typo,
        })
    }
}

fn selects_nothing(
    wiring: &Wiring,
    service: &WiredObject,
    selector: &[(&str, &str)],
) -> Option<Finding> {
    let is_namesake = |it: &NearMiss<'_>| it.backend.workload.meta.name == service.meta.name;
    let near = wiring
        .backends
        .iter()
        .filter_map(|it| NearMiss::of(it, selector));
    let near = near.filter(|it| it.is_typo || is_namesake(it) || selector.len() > 1);
    let nearest = near.min_by_key(|it| (!it.is_typo, !is_namesake(it)));
    // Pods that nearly match, and that no other Service selects, are very likely the ones that were meant.
    let is_meant = |near: &NearMiss<'_>| {
        let mut services = wiring.services();
        near.is_typo
            || (!wiring.has_operator
                && near.label.is_some()
                && !services.any(|other| has_all(near.backend, &self::selector(other))))
    };
    let meant = nearest.filter(is_meant);
    if meant.is_none() && !wiring.rules_out(&["Deployment", "Pod"]) {
        return None;
    }
    let fix = match meant.and_then(|it| Some((it.label?, it.backend.workload.label()))) {
        Some((label, workload)) => {
            format!("did you mean {label}, which the pods of {workload} have?")
        }
        None => "correct the selector, or give the pods those labels".into(),
    };
    let labels = selector.iter().map(|(key, value)| format!("{key}={value}"));
    let labels = Vec::from_iter(labels).join(",");
    let message =
        format!("it gets no endpoint, because no pod or pod template has the labels {labels}");
    Some(Finding::new(message, SELECTOR, fix))
}

fn wrong_port(
    wiring: &Wiring,
    service: &WiredObject,
    selected: &[&Backend],
    target: &TargetPort,
    stores: &Stores,
) -> Option<Finding> {
    let declared = || selected.iter().flat_map(|backend| backend.ports());
    if declared().any(|port| target.reaches(port)) {
        return None;
    }
    let (who, protocol) = (selected[0].workload.label(), target.protocol.name());
    let targets = TargetPort::all_of(wiring, selected[0]);
    let is_unused = |port: &&Port| !targets.iter().any(|target| target.reaches(port));
    let may_gain_ports = selected.iter().any(|it| it.expects_a_sidecar(stores));
    let (message, fix) = match (declared().find(|port| target.names(port)), &target.port) {
        // A program can listen on a number with both protocols and declare one, but a name stands for just one.
        (Some(port), IntOrString::Int(_)) if !is_unused(&port) => return None,
        (Some(port), _) => (
            format!(
                "it sends {protocol} to port {}, which {who} declares as {}",
                port.container_port,
                port.protocol.name()
            ),
            "give both the same protocol".into(),
        ),
        (None, IntOrString::String(name)) => {
            let meant = misspelt(name, declared().map(|port| port.name.as_str()));
            // Charts often leave a port in the Service for a feature that is switched off, such as TLS or metrics.
            let has_a_working_port =
                TargetPort::all(service).any(|it| declared().any(|port| it.reaches(port)));
            if (may_gain_ports || has_a_working_port) && meant.is_none() {
                return None;
            }
            (
                format!(
                    "its targetPort \"{name}\" gets no endpoint, because {who} has no port of that name"
                ),
                match meant {
                    Some(meant) => format!("did you mean \"{meant}\"?"),
                    None => "give a container's port that name, or target its number".into(),
                },
            )
        }
        (None, IntOrString::Int(number)) => {
            let may_listen = may_gain_ports || selected.iter().any(|it| may_listen_on(it, *number));
            // A program that is reached on one port may listen on another by default, as for an admin page.
            let is_meant = |port: &&Port| {
                declared().all(|it| is_unused(&it))
                    || (!port.name.is_empty() && port.name == target.name)
            };
            let meant = declared().filter(is_unused).find(is_meant);
            let unused = meant.filter(|_| !may_listen)?.container_port;
            (
                format!(
                    "it sends to port {number}, but {who} declares port {unused}, to which no Service sends"
                ),
                format!(
                    "set targetPort: {unused}, or declare port {number} if a container does listen there"
                ),
            )
        }
    };
    Some(Finding::new(message, target.at.as_str(), fix))
}

/// Whether a container declares no port at all, is probed on this one, or has its number in a setting.
fn may_listen_on(backend: &Backend, number: i32) -> bool {
    let mut containers = backend.template.spec.lasting_containers();
    backend.numbers.contains(&number)
        || containers.any(|container| {
            let mut probed = container.probes().filter_map(|probe| probe.target.as_ref());
            container.ports.is_empty() || probed.any(|it| it.port == IntOrString::Int(number))
        })
}
