//! Very large objects that the API server admits, for testing Plimsoll's limits on time and memory.

use serde_json::{Value, json};

use crate::objects::{Edit, deployment, pod_spec, workload};

pub fn daemon_set(name: &str, tolerations: usize) -> Value {
    let mut set = workload("DaemonSet", name).pod("nodeSelector: {no-such: node}");
    pod_spec(&mut set)["tolerations"] = vec![json!({"key": "a"}); tolerations].into();
    set
}

/// A sidecar with `n` kinds of resource, and `n` init containers after it.
pub fn inits(n: usize) -> Value {
    let limits: Value = (0..n).map(|i| (format!("a.b/r{i}"), "1")).collect();
    let sidecar = json!({"name": "s", "image": "x", "restartPolicy": "Always", "resources": {"limits": limits}});
    let plain = (0..n).map(|i| json!({"name": format!("i{i}"), "image": "x"}));
    let mut object = deployment("inits");
    pod_spec(&mut object)["initContainers"] = [sidecar].into_iter().chain(plain).collect();
    object
}

pub fn anti_affinity(terms: usize) -> Value {
    let term = json!({"labelSelector": {}, "topologyKey": "kubernetes.io/hostname"});
    let mut object = deployment("apart").replicas(2_000_000_000);
    pod_spec(&mut object)["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        vec![term; terms].into();
    object
}

pub fn commas() -> Value {
    let mut object = deployment("commas");
    object["metadata"]["annotations"]["note"] = ",".repeat(200_001).into();
    object
}
