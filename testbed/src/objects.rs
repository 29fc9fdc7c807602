//! Short ways to write Kubernetes objects.

use serde_json::{Value, json};

pub const KINDS: [&str; 8] = [
    "Pod",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
];

/// Parses YAML. Tests mostly use the flow style: `yaml("{a: [1, 2]}")`.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

pub trait Edit: Sized {
    /// Merges YAML in, map by map.
    fn with(self, text: &str) -> Self;
    /// Merges YAML into the pod spec.
    fn pod(self, text: &str) -> Self;
    /// Merges YAML into the first container.
    fn container(self, text: &str) -> Self;
    fn within(self, namespace: &str) -> Self;

    fn requests(self, list: &str) -> Self {
        self.container(&format!("resources: {{requests: {{{list}}}}}"))
    }

    fn limits(self, list: &str) -> Self {
        self.container(&format!("resources: {{limits: {{{list}}}}}"))
    }

    fn replicas(self, count: usize) -> Self {
        self.with(&format!("spec: {{replicas: {count}}}"))
    }
}

/// Merges `layer` into `base`, map by map. A null in `layer` removes the key.
pub fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer.into_iter() {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
            base.retain(|_, value| !value.is_null());
        }
        (base, layer) => *base = layer,
    }
}

pub fn pod_spec(object: &mut Value) -> &mut Value {
    match object["kind"].as_str().unwrap() {
        "Pod" => &mut object["spec"],
        "CronJob" => &mut object["spec"]["jobTemplate"]["spec"]["template"]["spec"],
        _ => &mut object["spec"]["template"]["spec"],
    }
}

impl Edit for Value {
    fn with(mut self, text: &str) -> Self {
        merge(&mut self, yaml(text));
        self
    }

    fn pod(mut self, text: &str) -> Self {
        merge(pod_spec(&mut self), yaml(text));
        self
    }

    fn container(mut self, text: &str) -> Self {
        merge(&mut pod_spec(&mut self)["containers"][0], yaml(text));
        self
    }

    fn within(mut self, namespace: &str) -> Self {
        self["metadata"]["namespace"] = namespace.into();
        self
    }
}

/// A minimal workload of a kind, with one container called `app`.
pub fn workload(kind: &str, name: &str) -> Value {
    let labels = json!({"app": &name[..name.len().min(63)]});
    let mut pod = json!({"terminationGracePeriodSeconds": 1, "containers": [{"name": "app", "image": crate::BUSYBOX}]});
    if kind.ends_with("Job") {
        pod["restartPolicy"] = "Never".into();
    }
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let (api_version, spec) = match kind {
        "Pod" => ("v1", pod),
        "ReplicationController" => ("v1", json!({"selector": labels, "template": template})),
        "Job" => ("batch/v1", json!({"template": template})),
        "CronJob" => (
            "batch/v1",
            json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": template}}}),
        ),
        "StatefulSet" => (
            "apps/v1",
            json!({"serviceName": "none", "selector": {"matchLabels": labels}, "template": template}),
        ),
        _ => (
            "apps/v1",
            json!({"selector": {"matchLabels": labels}, "template": template}),
        ),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn deployment(name: &str) -> Value {
    workload("Deployment", name)
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// A Node that has no kubelet, and can be scheduled on.
pub fn node(name: &str, cpu: impl ToString, memory: &str) -> Value {
    let size = json!({"cpu": cpu.to_string(), "memory": memory, "pods": "110", "ephemeral-storage": "100Gi"});
    let mut node = object("v1", "Node", name);
    node["metadata"]["labels"] =
        json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
    node["status"] = json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
    node
}

/// A Service that selects the pods of the workload of the same name. `ports` is the inside of a YAML list.
pub fn service(name: &str, ports: &str) -> Value {
    object("v1", "Service", name).with(&format!(
        "spec: {{selector: {{app: {name}}}, ports: [{ports}]}}"
    ))
}

/// A claim for 1Gi of this class.
pub fn claim(name: &str, class: &str) -> Value {
    object("v1", "PersistentVolumeClaim", name).with(&format!(
        "spec: {{storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}"
    ))
}

/// A volume that can serve such a claim.
pub fn volume(name: &str, class: &str) -> Value {
    object("v1", "PersistentVolume", name).with(&format!(
        "spec: {{storageClassName: {class}, accessModes: [ReadWriteOnce], capacity: {{storage: 1Gi}}, hostPath: {{path: /tmp}}}}"
    ))
}

pub fn quota(hard: &str) -> Value {
    object("v1", "ResourceQuota", "team").with(&format!("spec: {{hard: {{{hard}}}}}"))
}

/// A LimitRange with one entry, for containers unless `limit` gives a type.
pub fn limit_range(limit: &str) -> Value {
    let mut range = object("v1", "LimitRange", "bounds");
    range["spec"]["limits"] = json!([json!({"type": "Container"}).with(&format!("{{{limit}}}"))]);
    range
}

/// Makes `object` the child of `owner`, which must have the uid that the API server gave it.
pub fn owned(mut object: Value, owner: &Value) -> Value {
    let meta = &owner["metadata"];
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": true}]);
    object
}

/// The condition of this type, or `null`.
pub fn condition(object: &Value, name: &str) -> Value {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == name)
        .cloned()
        .unwrap_or_default()
}

pub fn merged(mut base: Value, layer: Value) -> Value {
    merge(&mut base, layer);
    base
}
