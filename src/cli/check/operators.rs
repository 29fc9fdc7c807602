//! The signs that an input will make further objects once it runs: a custom resource, or a Role that allows it.

use serde_json::Value;

use crate::cache::kinds::secret_makers;
use crate::input::manifest::Manifest;
use crate::model::k8s::meta::group_of;

pub fn may_write(role: &Value, group: &str, resource: &str) -> bool {
    let has = |list: &Value, wanted: &[&str]| {
        list.as_array()
            .into_iter()
            .flatten()
            .any(|item| item == "*" || wanted.iter().any(|word| item == word))
    };
    let mut rules = role["rules"].as_array().into_iter().flatten();
    rules.any(|rule| {
        has(&rule["apiGroups"], &[group])
            && has(&rule["resources"], &[resource])
            && has(&rule["verbs"], &["create", "update", "patch"])
    })
}

/// Whether this is a custom resource whose operator may create objects that Plimsoll does not know of.
pub fn is_for_an_operator(manifest: &Manifest) -> bool {
    let group = group_of(&manifest.api_version);
    let makes_none = [
        ".k8s.io",
        ".istio.io",
        "monitoring.coreos.com",
        "keda.sh",
        "traefik.io",
    ];
    let is_known = secret_makers::ALL
        .iter()
        .any(|kind| kind.resource.kind == manifest.kind);
    group.contains('.')
        && !makes_none.iter().any(|ending| group.ends_with(ending))
        && !is_known
        && !manifest.holds_containers()
        && !manifest.name().is_empty()
}

/// Whether the object may lead to pods or Services that the input does not show, or to labels on its pods.
pub fn may_add_backends(manifest: &Manifest) -> bool {
    if matches!(manifest.kind.as_str(), "Role" | "ClusterRole") {
        let role = manifest.json("");
        let written = [
            ("", "pods"),
            ("", "services"),
            ("apps", "deployments"),
            ("apps", "statefulsets"),
            ("apps", "daemonsets"),
        ];
        return written
            .iter()
            .any(|(group, resource)| may_write(&role, group, resource));
    }
    // These are of groups whose other kinds make nothing.
    let makes_pods = [
        "Prometheus",
        "PrometheusAgent",
        "Alertmanager",
        "ThanosRuler",
        "Gateway",
    ];
    is_for_an_operator(manifest)
        || makes_pods.contains(&manifest.kind.as_str())
        || (manifest.built_in().is_none() && manifest.holds_containers())
}
