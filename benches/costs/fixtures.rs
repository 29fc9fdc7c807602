//! Objects of the size and shape that real clusters have.

use serde_json::{Value, json};
use testbed::objects::{Edit, node, object, pod_spec, quota, workload};
use testbed::{Api, Chart, ControlPlane, path_of};

pub const NAMESPACES: usize = 5000;

pub struct Cluster {
    pub chart: Chart,
    pub nodes: Vec<Value>,
    pub plane: ControlPlane,
}

impl Cluster {
    /// 5,000 nodes, 5,000 namespaces with quotas, and 20,000 claims with their volumes.
    pub fn large() -> Self {
        let cluster = Self::with_nodes(5000);
        let api = &cluster.plane.api;
        let limits = quota("requests.cpu: 100, requests.memory: 200Gi, pods: 500");
        in_parallel(0..NAMESPACES, |n| {
            api.namespace(&format!("team-{n}"));
            api.create(&limits.clone().within(&format!("team-{n}")))
                .ok();
        });
        in_parallel(0..20_000, |n| {
            add_storage(api, n, &format!("team-{}", n % NAMESPACES))
        });
        cluster
    }

    /// A cluster without controllers, which would only take CPU from the process being measured.
    pub fn with_nodes(count: usize) -> Self {
        let plane = ControlPlane::start_at("127.0.0.1");
        let nodes: Vec<Value> = (0..count).map(cloud_node).collect();
        in_parallel(0..count, |n| drop(plane.api.create(&nodes[n]).ok()));
        plane.api.namespace("default");
        Self {
            chart: Chart::install(
                &plane,
                crate::BINARY,
                &json!({"webhook": {"excludeNamespaces": ["floor", "patching"]}}),
            ),
            nodes,
            plane,
        }
    }
}

/// A bound claim and its zonal volume, named as a CSI driver and a StatefulSet name them.
fn add_storage(api: &Api, n: usize, namespace: &str) {
    let (volume, claim) = (
        format!("pvc-{n:08x}-7f3a-4c1e-9d2b-5e6f70819a2b"),
        format!("data-orders-postgres-{n}"),
    );
    let zone = json!({"key": "topology.disk.csi.example.com/zone", "operator": "In", "values": [format!("region-1{}", ["a", "b", "c"][n % 3])]});
    let common = "accessModes: [ReadWriteOnce], storageClassName: standard";
    let mut disk = object("v1", "PersistentVolume", &volume).with(&format!(
        "spec: {{{common}, capacity: {{storage: 10Gi}}, csi: {{driver: disk.csi.example.com, volumeHandle: vol-{n}}}}}"
    ));
    disk["spec"]["nodeAffinity"] =
        json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}});
    api.create(&disk).ok();
    let claim = object("v1", "PersistentVolumeClaim", &claim)
        .within(namespace)
        .with(&format!(
            "spec: {{{common}, volumeName: {volume}, resources: {{requests: {{storage: 10Gi}}}}}}"
        ));
    api.create(&claim).ok();
    api.patch(
        &(path_of(&claim) + "/status"),
        &json!({"status": {"phase": "Bound"}}),
    )
    .ok();
}

pub fn in_parallel(range: std::ops::Range<usize>, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for lane in 0..8 {
            let (range, work) = (range.clone(), &work);
            scope.spawn(move || range.skip(lane).step_by(8).for_each(work));
        }
    });
}

pub fn node_name(n: usize) -> String {
    format!("ip-10-{}-{}-{}.compute.internal", n % 3, n / 250, n % 250)
}

fn cloud_node(n: usize) -> Value {
    let (name, cpu, zone) = (
        node_name(n),
        [4, 8, 16, 32, 64][n % 5],
        format!("region-1{}", ["a", "b", "c"][n % 3]),
    );
    let mut node = node(
        &name,
        format!("{}m", cpu * 1000 - 90),
        &format!("{}Ki", cpu * 3_900_000 + n * 37 % 4000 * 4),
    );
    let labels = json!({
        "pool": format!("pool-{}", n % 10), "team": "platform", "kubernetes.io/arch": "amd64", "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": format!("m7.{cpu}x"), "beta.kubernetes.io/instance-type": format!("m7.{cpu}x"),
        "topology.kubernetes.io/region": "region-1", "topology.kubernetes.io/zone": zone, "topology.disk.csi.example.com/zone": zone,
        "failure-domain.beta.kubernetes.io/region": "region-1", "failure-domain.beta.kubernetes.io/zone": zone,
        "nodes.example.com/capacity-type": "on-demand", "nodes.example.com/image": "image-0123456789abcdef0",
    });
    testbed::objects::merge(&mut node["metadata"]["labels"], labels);
    let time = "2026-01-01T00:00:00Z";
    let condition = |name: &str| json!({"type": name, "status": if name == "Ready" { "True" } else { "False" }, "reason": format!("Kubelet{name}"), "message": "the kubelet is posting its status", "lastHeartbeatTime": time, "lastTransitionTime": time});
    let image = |i: usize| json!({"names": [format!("example/team/service-{i}@sha256:{i:064x}"), format!("example/team/service-{i}:1.{i}.0")], "sizeBytes": 50_000_000 + i});
    node["status"]["conditions"] = ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"]
        .map(condition)
        .into();
    node["status"]["images"] = (0..30).map(image).collect();
    node["status"]["addresses"] =
        json!([{"type": "InternalDNS", "address": name}, {"type": "Hostname", "address": name}]);
    node
}

/// A service with probes, ports and a sidecar, whose environment brings it to about `bytes` of JSON.
pub fn service(kind: &str, name: &str, bytes: usize) -> Value {
    let probe = "{httpGet: {path: /healthz, port: 8080, scheme: HTTP}, periodSeconds: 10, timeoutSeconds: 1, successThreshold: 1, failureThreshold: 3}";
    let mut object = workload(kind, name)
        .with("metadata: {labels: {app.kubernetes.io/name: shop, app.kubernetes.io/version: 1.2.3, app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: shop}}")
        .container(&format!("{{image: 'example/team/service:1.2.3', readinessProbe: {probe}, livenessProbe: {probe}, ports: [{{name: http, containerPort: 8080}}]}}"))
        .container("{volumeMounts: [{name: scratch, mountPath: /scratch}], securityContext: {runAsNonRoot: true, capabilities: {drop: [ALL]}}}")
        .pod("{volumes: [{name: scratch, emptyDir: {}}], dnsPolicy: ClusterFirst, schedulerName: default-scheduler}")
        .requests("cpu: 250m, memory: 256Mi")
        .limits("memory: 512Mi");
    let sidecar = json!({"name": "proxy", "image": "example/proxy:2", "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}}});
    pod_spec(&mut object)["containers"]
        .as_array_mut()
        .unwrap()
        .push(sidecar);
    let variables = bytes.saturating_sub(object.to_string().len()) / 60;
    pod_spec(&mut object)["containers"][0]["env"] = (0..variables)
        .map(|n| json!({"name": format!("SETTING_{n:04}"), "value": "a value of the usual size"}))
        .collect();
    object
}

pub fn review(object: &Value, namespace: &str) -> String {
    let (kind, resource) = (
        json!({"group": "apps", "version": "v1", "kind": "Deployment"}),
        json!({"group": "apps", "version": "v1", "resource": "deployments"}),
    );
    let request = json!({
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
        "name": object["metadata"]["name"], "namespace": namespace, "operation": "CREATE", "dryRun": false, "object": object, "oldObject": null,
        "userInfo": {"username": "system:serviceaccount:ci:deployer", "groups": ["system:serviceaccounts", "system:authenticated"]},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
}
