//! A pod's specification, in a Pod or in a template.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::affinity::{Affinity, NodeTerm, PodTerm};
use super::selector::Toleration;
use super::storage::ClaimTemplate;
use crate::model::Str;
use crate::model::map::{Labels, Resources};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "crate::model::or_default")]
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: Resources,
    pub node_name: Str,
    pub node_selector: Labels,
    pub affinity: Option<Box<Affinity>>,
    pub tolerations: Vec<Toleration>,
    pub host_network: bool,
    pub restart_policy: Str,
    pub scheduler_name: Str,
    pub scheduling_gates: Vec<IgnoredAny>,
    pub runtime_class_name: Str,
    pub priority_class_name: Str,
    pub service_account_name: Str,
    pub active_deadline_seconds: Option<i64>,
    pub volumes: Vec<Volume>,
    pub image_pull_secrets: Vec<LocalReference>,
    pub resource_claims: Vec<DeviceClaim>,
    pub topology_spread_constraints: Vec<Spread>,
    pub security_context: RunAs,
    pub os: Option<Box<LocalReference>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub topology_key: Str,
    pub when_unsatisfiable: Str,
}

/// The fields of a security context that say which user the process runs as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunAs {
    pub run_as_non_root: Option<bool>,
    pub run_as_user: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct LocalReference {
    #[serde(alias = "claimName")]
    pub name: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: Str,
    pub persistent_volume_claim: Option<LocalReference>,
    pub ephemeral: Option<Box<Ephemeral>>,
    pub empty_dir: Option<EmptyDir>,
    pub image: Option<Box<ImageVolume>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ImageVolume {
    pub reference: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ephemeral {
    pub volume_claim_template: Option<ClaimTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct EmptyDir {
    pub medium: Str,
}

impl Volume {
    /// The name of the volume's PersistentVolumeClaim, in a pod of this name.
    pub fn claim(&self, pod: &str) -> Option<Str> {
        match (&self.persistent_volume_claim, &self.ephemeral) {
            (Some(claim), _) => Some(claim.name.clone()),
            (None, Some(_)) => Some(format!("{pod}-{}", self.name).into()),
            (None, None) => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceClaim {
    pub resource_claim_name: Option<Str>,
    pub resource_claim_template_name: Option<Str>,
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    pub fn runs_to_completion(&self) -> bool {
        matches!(self.restart_policy.as_str(), "Never" | "OnFailure")
    }

    /// The terms of the required node affinity, of which one must match.
    pub fn node_terms(&self) -> Option<&[NodeTerm]> {
        let required = self.affinity.as_ref()?.node_affinity.required.as_ref()?;
        Some(&required.node_selector_terms)
    }

    pub fn required_anti_affinity(&self) -> &[PodTerm] {
        self.affinity
            .as_ref()
            .map_or(&[], |affinity| &affinity.pod_anti_affinity.required)
    }

    pub fn required_affinity(&self) -> &[PodTerm] {
        self.affinity
            .as_ref()
            .map_or(&[], |affinity| &affinity.pod_affinity.required)
    }

    pub fn has_cross_namespace_affinity(&self) -> bool {
        let Some(affinity) = &self.affinity else {
            return false;
        };
        let both = [&affinity.pod_affinity, &affinity.pod_anti_affinity];
        both.iter().any(|terms| {
            let preferred = terms.preferred.iter().map(|p| &p.pod_affinity_term);
            let mut all = terms.required.iter().chain(preferred);
            all.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
        })
    }

    /// The containers that run for as long as the pod does.
    pub fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        let sidecars = self.init_containers.iter().filter(|c| c.is_sidecar());
        self.containers.iter().chain(sidecars)
    }

    /// The node's ports that the pod occupies while it runs.
    pub fn held_ports(&self) -> impl Iterator<Item = HostPort> {
        let ports = self.lasting_containers().flat_map(|it| &it.ports);
        let held = ports.map(|port| HostPort {
            number: if self.host_network {
                port.container_port
            } else {
                port.host_port
            },
            protocol: port.protocol,
            address: (port.host_ip.clone()).filter(|it| !matches!(&**it, "" | "0.0.0.0")),
        });
        held.filter(|port| port.number > 0)
    }

    pub fn host_port(&self) -> Option<i32> {
        self.held_ports().next().map(|port| port.number)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub number: i32,
    pub protocol: Protocol,
    /// `None` stands for every address of the node.
    pub address: Option<Box<str>>,
}

impl HostPort {
    /// Whether the scheduler keeps two pods with these ports off the same node.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let addresses = self.address.as_ref().zip(other.address.as_ref());
        (self.number, self.protocol) == (other.number, other.protocol)
            && addresses.is_none_or(|(own, theirs)| own == theirs)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Str,
    pub image: Str,
    pub resources: Requirements,
    pub restart_policy: Str,
    pub ports: Vec<Port>,
    pub volume_mounts: Vec<Mount>,
    pub startup_probe: Option<Box<Probe>>,
    pub liveness_probe: Option<Box<Probe>>,
    pub readiness_probe: Option<Box<Probe>>,
    pub lifecycle: Option<Box<Lifecycle>>,
    pub security_context: RunAs,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub post_start: Option<LifecycleHandler>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LifecycleHandler {
    pub http_get: Option<ProbeTarget>,
}

impl Container {
    /// For an init container: whether it keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    pub fn probes(&self) -> impl Iterator<Item = &Probe> {
        let all = [
            &self.startup_probe,
            &self.readiness_probe,
            &self.liveness_probe,
        ];
        all.into_iter().filter_map(Option::as_deref)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

impl Requirements {
    /// Defaults each missing request to its limit, as the API server does in a Pod but not in a template.
    pub fn in_a_pod(&self) -> Self {
        let mut resources = self.clone();
        resources.requests.fill_from(&self.limits);
        resources
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Str,
    pub container_port: i32,
    pub host_port: i32,
    pub protocol: Protocol,
    #[serde(rename = "hostIP")]
    pub host_ip: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    Udp,
    Sctp,
    #[default]
    #[serde(other)]
    Tcp,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
            Self::Tcp => "TCP",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mount {
    pub name: Str,
    pub mount_path: Str,
}

/// The rest of an absolute `path`, if that is `folder` or lies below it.
pub fn path_below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    (path.starts_with('/') && (rest.is_empty() || rest.starts_with('/'))).then_some(rest)
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    pub initial_delay_seconds: i32,
    pub period_seconds: i32,
    pub failure_threshold: i32,
    #[serde(rename = "httpGet", alias = "tcpSocket", alias = "grpc")]
    pub target: Option<ProbeTarget>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ProbeTarget {
    pub path: Option<Str>,
    /// Zero where it is left to an operator, as Knative allows.
    #[serde(default = "no_port")]
    pub port: IntOrString,
}

fn no_port() -> IntOrString {
    IntOrString::Int(0)
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a whole number or a string")]
pub enum IntOrString {
    Int(i32),
    String(Str),
}
