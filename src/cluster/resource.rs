//! The API resources that Plimsoll uses, and their paths.

use std::fmt;

use crate::model::Str;
use crate::model::meta::group_of;
use crate::model::workload::Kind;

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub api_version: Str,
    pub plural: Str,
    pub kind: Str,
    /// It may be absent, or served at another version than `api_version`.
    pub optional: bool,
}

const fn built_in(api_version: &'static str, plural: &'static str, kind: &'static str) -> Resource {
    Resource {
        api_version: Str::const_new(api_version),
        plural: Str::const_new(plural),
        kind: Str::const_new(kind),
        optional: false,
    }
}

const fn optional(api_version: &'static str, plural: &'static str, kind: &'static str) -> Resource {
    Resource {
        api_version: Str::const_new(api_version),
        plural: Str::const_new(plural),
        kind: Str::const_new(kind),
        optional: true,
    }
}

pub const NODES: Resource = built_in("v1", "nodes", "Node");
pub const NAMESPACES: Resource = built_in("v1", "namespaces", "Namespace");
pub const PODS: Resource = built_in("v1", "pods", "Pod");
pub const EVENTS: Resource = built_in("v1", "events", "Event");
pub const CONFIG_MAPS: Resource = built_in("v1", "configmaps", "ConfigMap");
pub const SECRETS: Resource = built_in("v1", "secrets", "Secret");
pub const SERVICE_ACCOUNTS: Resource = built_in("v1", "serviceaccounts", "ServiceAccount");
pub const QUOTAS: Resource = built_in("v1", "resourcequotas", "ResourceQuota");
pub const LIMIT_RANGES: Resource = built_in("v1", "limitranges", "LimitRange");
pub const RUNTIME_CLASSES: Resource = built_in("node.k8s.io/v1", "runtimeclasses", "RuntimeClass");
pub const PRIORITY_CLASSES: Resource =
    built_in("scheduling.k8s.io/v1", "priorityclasses", "PriorityClass");
pub const BUDGETS: Resource = built_in("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget");
pub const LEASES: Resource = built_in("coordination.k8s.io/v1", "leases", "Lease");
pub const VALIDATING: Resource = built_in(
    "admissionregistration.k8s.io/v1",
    "validatingwebhookconfigurations",
    "ValidatingWebhookConfiguration",
);
pub const MUTATING: Resource = built_in(
    "admissionregistration.k8s.io/v1",
    "mutatingwebhookconfigurations",
    "MutatingWebhookConfiguration",
);
pub const DEVICE_CLASSES: Resource = optional("resource.k8s.io/v1", "deviceclasses", "DeviceClass");
pub const NODE_POOLS: Resource = optional("karpenter.sh/v1", "nodepools", "NodePool");
pub const NODE_CLAIMS: Resource = optional("karpenter.sh/v1", "nodeclaims", "NodeClaim");
pub const MACHINE_DEPLOYMENTS: Resource = optional(
    "cluster.x-k8s.io/v1beta2",
    "machinedeployments",
    "MachineDeployment",
);
pub const MACHINE_SETS: Resource =
    optional("cluster.x-k8s.io/v1beta2", "machinesets", "MachineSet");
pub const DIAGNOSES: Resource = optional("plimsoll.dev/v1alpha1", "diagnoses", "Diagnosis");

/// Percent-encodes all that could end a path segment or a query value.
pub fn escape(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escaped).collect()
}

impl Resource {
    pub fn new(api_version: &str, plural: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.into(),
            plural: plural.into(),
            kind: kind.into(),
            optional: false,
        }
    }

    pub fn of(kind: Kind) -> Self {
        built_in(kind.api_version(), kind.resource(), kind.name())
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn root(&self) -> String {
        // An owner reference can give any text as its version.
        let version = escape(&self.api_version).replacen("%2F", "/", 1);
        format!(
            "/{}/{version}",
            if self.group().is_empty() {
                "api"
            } else {
                "apis"
            }
        )
    }

    /// An empty namespace means all of them, or a resource that has none.
    pub fn collection(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", self.root(), self.plural),
            _ => format!(
                "{}/namespaces/{}/{}",
                self.root(),
                escape(namespace),
                self.plural
            ),
        }
    }

    pub fn object(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), escape(name))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plural)
    }
}
