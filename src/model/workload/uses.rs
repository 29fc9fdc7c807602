//! Finds the Secrets, ConfigMaps and other objects that a pod cannot start without. It reads the raw manifest, because
//! `PodSpec` leaves those fields out.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Used {
    Secret,
    ConfigMap,
    PersistentVolumeClaim,
    StorageClass,
    ServiceAccount,
}

impl Used {
    pub const ALL: [Self; 5] = [
        Self::Secret,
        Self::ConfigMap,
        Self::PersistentVolumeClaim,
        Self::StorageClass,
        Self::ServiceAccount,
    ];

    /// The kind and the resource.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Secret => ("Secret", "secrets"),
            Self::ConfigMap => ("ConfigMap", "configmaps"),
            Self::PersistentVolumeClaim => ("PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::StorageClass => ("StorageClass", "storageclasses"),
            Self::ServiceAccount => ("ServiceAccount", "serviceaccounts"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    pub kind: Used,
    pub name: String,
    pub key: Option<String>,
    /// The path of the field that names it.
    pub at: String,
}

/// The items of a list, each with its path.
pub fn items<'a>(parent: &'a Value, field: &str, path: &str) -> Vec<(&'a Value, String)> {
    let all = parent[field].as_array().into_iter().flatten().enumerate();
    all.map(|(index, item)| (item, format!("{path}.{field}[{index}]")))
        .collect()
}

fn named(kind: Used, name: &Value, at: String) -> Option<Use> {
    let name = name.as_str().filter(|name| !name.is_empty())?.into();
    Some(Use {
        kind,
        name,
        key: None,
        at,
    })
}

/// A reference to a Secret or a ConfigMap, and to those of its keys that are named.
fn source(kind: Used, parent: &Value, field: &str, path: &str) -> Vec<Use> {
    let (source, at) = (&parent[field], format!("{path}.{field}"));
    let name = source.get("secretName").unwrap_or(&source["name"]);
    let Some(whole) = named(kind, name, at.clone()).filter(|_| source["optional"] != true) else {
        return Vec::new();
    };
    let keyed = [(source, at.clone())]
        .into_iter()
        .chain(items(source, "items", &at));
    let keys = keyed.filter_map(|(item, at)| {
        Some(Use {
            key: Some(item["key"].as_str()?.into()),
            at: format!("{at}.key"),
            ..whole.clone()
        })
    });
    [whole.clone()].into_iter().chain(keys).collect()
}

fn sources(parent: &Value, [secret, config_map]: [&str; 2], path: &str) -> Vec<Use> {
    [
        source(Used::Secret, parent, secret, path),
        source(Used::ConfigMap, parent, config_map, path),
    ]
    .concat()
}

/// The StorageClass of a claim or claim template, unless the claim names its volume.
pub fn of_claim(claim: &Value, path: &str) -> Option<Use> {
    let at = format!("{path}.spec.storageClassName");
    named(Used::StorageClass, &claim["spec"]["storageClassName"], at)
        .filter(|_| claim["spec"]["volumeName"].is_null())
}

/// What the pod spec at `path` uses. `object` is the whole workload.
pub fn of_pod(object: &Value, spec: &Value, path: &str) -> Vec<Use> {
    // A StatefulSet's claim template replaces the volume of its name.
    let templates = object["spec"]["volumeClaimTemplates"].as_array();
    let replaced: HashSet<&str> = (templates.into_iter().flatten())
        .filter_map(|template| template["metadata"]["name"].as_str())
        .collect();
    let account = named(
        Used::ServiceAccount,
        &spec["serviceAccountName"],
        format!("{path}.serviceAccountName"),
    );
    let (mut uses, mut mounted) = (Vec::from_iter(account), HashSet::new());
    for (container, at) in [
        items(spec, "initContainers", path),
        items(spec, "containers", path),
    ]
    .concat()
    {
        for (variable, at) in items(container, "env", &at) {
            let at = format!("{at}.valueFrom");
            uses.extend(sources(
                &variable["valueFrom"],
                ["secretKeyRef", "configMapKeyRef"],
                &at,
            ));
        }
        for (from, at) in items(container, "envFrom", &at) {
            uses.extend(sources(from, ["secretRef", "configMapRef"], &at));
        }
        let mounts = container["volumeMounts"].as_array().into_iter().flatten();
        mounted.extend(mounts.filter_map(|mount| mount["name"].as_str()));
    }
    for (volume, at) in items(spec, "volumes", path) {
        let name = volume["name"].as_str().unwrap_or_default();
        if replaced.contains(name) {
            continue;
        }
        let claim = &volume["persistentVolumeClaim"]["claimName"];
        uses.extend(named(
            Used::PersistentVolumeClaim,
            claim,
            format!("{at}.persistentVolumeClaim"),
        ));
        let template = &volume["ephemeral"]["volumeClaimTemplate"];
        uses.extend(of_claim(
            template,
            &format!("{at}.ephemeral.volumeClaimTemplate"),
        ));
        // The kubelet sets up no volume that is not mounted.
        if mounted.contains(name) {
            let projected = items(&volume["projected"], "sources", &format!("{at}.projected"));
            for (parent, at) in [(volume, at)].into_iter().chain(projected) {
                uses.extend(sources(parent, ["secret", "configMap"], &at));
            }
        }
    }
    uses
}

/// The keys of a ConfigMap or a Secret.
pub fn keys_of(object: &Value) -> BTreeSet<String> {
    let maps = ["data", "stringData", "binaryData"].map(|field| object[field].as_object());
    maps.into_iter()
        .flatten()
        .flat_map(|map| map.keys().cloned())
        .collect()
}
