//! Builders for the fields that limit where a pod can run: volumes, zones, affinity and rollout strategies.

use serde_json::Value;
use testbed::objects::{Edit, node, object, workload};
use testbed::{eventually, path_of};

use super::Case;

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const RECREATE: &str = "spec: {strategy: {type: Recreate, rollingUpdate: null}}";
pub const IN_PLACE: &str = "spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}";

pub fn zoned(name: &str, zone: &str) -> Value {
    node(name, 8, "32Gi").with(&format!("metadata: {{labels: {{{ZONE}: {zone}}}}}"))
}

pub fn claim_spec(size: &str) -> String {
    format!("accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}")
}

pub fn stateful(replicas: usize, spec: &str) -> Value {
    let templates =
        format!("spec: {{volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{spec}}}}}]}}");
    workload("StatefulSet", "db")
        .replicas(replicas)
        .with(&templates)
}

pub fn ephemeral(object: Value, size: &str) -> Value {
    object.pod(&format!(
        "volumes: [{{name: scratch, ephemeral: {{volumeClaimTemplate: {{spec: {{{}}}}}}}}}]",
        claim_spec(size)
    ))
}

/// A volume in the zone `a`, and a claim. Each names the other, or another test's pending claim could take the volume.
pub fn volume_and_claim(namespace: &str, name: &str, mode: &str) -> [Value; 2] {
    let volume = format!("{namespace}-{name}");
    let affinity = format!(
        "{{nodeSelectorTerms: [{{matchExpressions: [{{key: {ZONE}, operator: In, values: [a]}}]}}]}}"
    );
    [
        object("v1", "PersistentVolume", &volume).with(&format!(
            "spec: {{accessModes: [{mode}], capacity: {{storage: 1Gi}}, local: {{path: /data}}, nodeAffinity: {{required: {affinity}}}, \
             claimRef: {{namespace: {namespace}, name: {name}}}}}"
        )),
        object("v1", "PersistentVolumeClaim", name).within(namespace).with(&format!(
            "spec: {{accessModes: [{mode}], resources: {{requests: {{storage: 1Gi}}}}, storageClassName: '', volumeName: {volume}}}"
        )),
    ]
}

pub fn mounting(object: Value, claim: &str) -> Value {
    object.pod(&format!(
        "volumes: [{{name: v, persistentVolumeClaim: {{claimName: {claim}}}}}]"
    ))
}

pub fn apart(object: Value, key: &str, more: &str) -> Value {
    let name = object["metadata"]["name"].as_str().unwrap().to_owned();
    let term =
        format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {name}}}}}, {more}}}");
    object.pod(&format!(
        "affinity: {{podAntiAffinity: {{{REQUIRED}: [{term}]}}}}"
    ))
}

pub fn spread(object: Value, key: &str, how: &str) -> Value {
    object.pod(&format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: {key}, whenUnsatisfiable: {how}}}]"
    ))
}

impl Case {
    /// Creates a volume in zone `a` with a claim of this name, and waits until they are bound.
    pub fn bind_claim(&mut self, name: &str, mode: &str) {
        let [volume, claim] = volume_and_claim(&self.namespace, name, mode);
        self.put(volume);
        let path = path_of(&self.put(claim));
        eventually(
            "it is bound",
            || self.api.get(&path).body,
            |claim| claim["status"]["phase"] == "Bound",
        );
    }
}
