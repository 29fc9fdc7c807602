//! Clusters that can grow, or that change pods, as `check --cluster` judges them. Each good workload has a
//! doomed twin that is still caught.

use std::process::Command;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, limit_range, node, object, quota};
use testbed::{Run, Scratch};

/// The verdict and check of each finding, or `""`.
fn verdicts(cluster: &[Value], workload: &Value) -> String {
    let file = Scratch::default();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": cluster});
    let report = Command::new(env!("CARGO_BIN_EXE_plimsoll"))
        .args(["check", "-o", "json", "-n", "shop", "-f", "-", "--cluster"])
        .arg(file.write("cluster.json", list.to_string()))
        .feed(workload.to_string())
        .json();
    let findings = report["findings"].as_array().unwrap().iter();
    let each =
        findings.map(|found| format!("{} {}", found["verdict"], found["check"]).replace('"', ""));
    each.collect::<Vec<_>>().join(", ")
}

fn small() -> Value {
    node("small", 4, "16Gi")
}

fn labelled(labels: &str) -> Value {
    small().with(&format!("metadata: {{labels: {{{labels}}}}}"))
}

fn from(provider: &str) -> Value {
    small().with(&format!("spec: {{providerID: '{provider}://zone/1'}}"))
}

fn asks(cpu: impl std::fmt::Display) -> Value {
    deployment("api").requests(&format!("cpu: {cpu}"))
}

fn autoscaler(namespace: &str) -> Value {
    object("v1", "ConfigMap", "cluster-autoscaler-status").within(namespace)
}

fn machines(kind: &str, cpu: u32) -> Value {
    let hint = "capacity.cluster-autoscaler.kubernetes.io";
    let hints = format!("metadata: {{annotations: {{{hint}/cpu: '{cpu}', {hint}/memory: 128Gi}}}}");
    object("cluster.x-k8s.io/v1beta2", kind, "group").with(&hints)
}

fn node_pool(spec: &str) -> Value {
    object("karpenter.sh/v1", "NodePool", "spot").with(&format!("spec: {{{spec}}}"))
}

const DENIED: &str = "denied node-size";
const WARNED: &str = "warned node-size";

#[test]
fn where_unknown_nodes_may_come_only_what_no_machine_has_is_denied() {
    for cluster in [
        vec![from("aws")],
        vec![from("gce")],
        vec![small(), autoscaler("cluster-autoscaler")],
        vec![small(), autoscaler("openshift-machine-api")],
        vec![labelled("vcluster.loft.sh/fake-node: 'true'")],
        vec![labelled("provisioner.cast.ai/managed-by: cast.ai")],
        vec![labelled("spotinst.io/node-lifecycle: spot")],
        vec![labelled("karpenter.sh/nodepool: unseen")],
    ] {
        for (workload, expected) in [
            (asks(4), ""),
            (asks(24), WARNED),
            (asks(400), WARNED),
            (asks(500), DENIED),
            (asks("10M"), DENIED),
            (deployment("api").requests("memory: 9Ti"), DENIED),
        ] {
            assert_eq!(
                verdicts(&cluster, &workload),
                expected,
                "{cluster:?} {workload}"
            );
        }
    }
}

#[test]
fn a_cluster_that_cannot_grow_denies_what_is_larger_than_its_nodes() {
    for node in [small(), from("kind"), from("k3s")] {
        assert_eq!(verdicts(&[node], &asks(5)), DENIED);
    }
}

#[test]
fn a_pools_total_limit_does_not_raise_the_ceiling_and_a_giant_node_does() {
    let roomy = [from("aws"), node_pool("limits: {cpu: 1000}")];
    assert_eq!(
        [400, 500].map(|cpu| verdicts(&roomy, &asks(cpu))),
        ["", DENIED]
    );
    let giant = [from("aws"), node("giant", 448, "6Ti")];
    assert_eq!(
        [448, 500, 1000].map(|cpu| verdicts(&giant, &asks(cpu))),
        ["", WARNED, DENIED]
    );
    let bounded = [from("aws"), node_pool("limits: {cpu: 16}")];
    assert_eq!(
        [16, 17].map(|cpu| verdicts(&bounded, &asks(cpu))),
        ["", DENIED]
    );
}

#[test]
fn machine_pools_count_and_so_may_devices_that_only_the_template_states() {
    let gpus = small().with("status: {allocatable: {nvidia.com/gpu: 1}}");
    let cluster = [
        gpus,
        autoscaler("kube-system"),
        machines("MachineDeployment", 4),
        machines("MachinePool", 32),
    ];
    assert_eq!(
        verdicts(&cluster, &asks(24).limits("nvidia.com/gpu: 4")),
        ""
    );
    assert_eq!(verdicts(&cluster, &asks(33)), DENIED);
}

#[test]
fn another_clusters_machines_neither_explain_an_autoscaler_nor_make_room() {
    let of = |cluster: &str, cpu| {
        machines("MachineDeployment", cpu).with(&format!("spec: {{clusterName: {cluster}}}"))
    };
    let managed = small().with("metadata: {annotations: {cluster.x-k8s.io/cluster-name: here}}");
    let status = autoscaler("kube-system");
    assert_eq!(
        verdicts(&[small(), status.clone(), of("there", 8)], &asks(24)),
        WARNED
    );
    assert_eq!(
        verdicts(&[managed.clone(), status, of("here", 8)], &asks(24)),
        DENIED
    );
    assert_eq!(verdicts(&[managed, of("there", 64)], &asks(24)), DENIED);
}

#[test]
fn a_karpenter_providers_own_labels_can_be_selected() {
    let launched = labelled("karpenter.sh/nodepool: spot, cloud.example/shape: flex");
    let workload = asks(24).pod("nodeSelector: {cloud.example/shape: flex}");
    assert_eq!(verdicts(&[launched, node_pool("")], &workload), "");
    assert_eq!(
        verdicts(
            &[labelled("cloud.example/shape: flex"), node_pool("")],
            &workload
        ),
        DENIED
    );
}

#[test]
fn a_node_overlay_raises_what_a_pools_nodes_have() {
    let one_gpu = "{key: karpenter.k8s.aws/instance-gpu-count, operator: In, values: ['1']}";
    let pool = node_pool(&format!(
        "template: {{spec: {{requirements: [{one_gpu}]}}}}"
    ));
    let overlay = |pool: &str| {
        let selects = format!("[{{key: karpenter.sh/nodepool, operator: In, values: [{pool}]}}]");
        object("karpenter.sh/v1alpha1", "NodeOverlay", "slices").with(&format!(
            "spec: {{requirements: {selects}, capacity: {{nvidia.com/gpu: 4}}}}"
        ))
    };
    for (selected, gpus, expected) in [("spot", 2, ""), ("spot", 5, DENIED), ("other", 2, DENIED)] {
        let workload = deployment("api").limits(&format!("nvidia.com/gpu: {gpus}"));
        assert_eq!(
            verdicts(&[small(), pool.clone(), overlay(selected)], &workload),
            expected
        );
    }
}

#[test]
fn a_startup_taint_keeps_no_pod_off_a_node() {
    let pool =
        node_pool("replicas: 0, template: {spec: {startupTaints: [{key: setup.example/cni}]}}");
    for (key, expected) in [
        ("readiness.k8s.io/cni", ""),
        ("ignore-taint.cluster-autoscaler.kubernetes.io/x", ""),
        ("setup.example/cni", ""),
        ("dedicated", "warned placement"),
    ] {
        let tainted = small().with(&format!(
            "spec: {{taints: [{{key: {key}, effect: NoSchedule}}]}}"
        ));
        assert_eq!(
            verdicts(&[tainted, pool.clone()], &asks(1)),
            expected,
            "{key}"
        );
    }
}

#[test]
fn istio_fills_in_a_gateway() {
    let cluster = [small(), quota("limits.cpu: 4")];
    assert_eq!(
        verdicts(&cluster, &deployment("gateway").container("image: auto")),
        ""
    );
    assert_eq!(verdicts(&cluster, &deployment("gateway")), "denied quota");
}

#[test]
fn what_kueue_queues_may_run_elsewhere() {
    let queued =
        |workload: Value| workload.with("metadata: {labels: {kueue.x-k8s.io/queue-name: q}}");
    assert_eq!(
        [24, 5000].map(|cpu| verdicts(&[small()], &queued(asks(cpu)))),
        [WARNED, DENIED]
    );
}

#[test]
fn openshift_and_a_vpa_change_amounts_but_not_counts() {
    let label = "clusterresourceoverrides.admission.autoscaling.openshift.io/enabled";
    let overridden = object("v1", "Namespace", "shop")
        .with(&format!("metadata: {{labels: {{{label}: 'true'}}}}"));
    let vpa = |name: &str, mode: &str| {
        object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "v")
            .with(&format!("spec: {{targetRef: {{kind: Deployment, name: {name}}}, updatePolicy: {{updateMode: '{mode}'}}}}"))
    };
    let workload = deployment("api").limits("cpu: 2").replicas(4);
    for (changer, expected) in [
        (overridden, "warned quota"),
        (vpa("api", "Initial"), "warned quota"),
        (vpa("api", "Off"), "denied quota"),
        (vpa("other", "Recreate"), "denied quota"),
    ] {
        let with = |hard: &str| {
            [
                small(),
                node("more", 8, "16Gi"),
                quota(hard),
                changer.clone(),
            ]
        };
        assert_eq!(
            verdicts(&with("requests.cpu: 4"), &workload),
            expected,
            "{changer}"
        );
        assert_eq!(verdicts(&with("pods: 3"), &workload), "denied quota");
        assert_eq!(verdicts(&with("services: 1"), &asks(500)), DENIED);
    }
}

#[test]
fn pod_level_resources_follow_the_version() {
    let workload = deployment("api")
        .pod("resources: {limits: {cpu: 2}}")
        .replicas(4);
    for (version, expected) in [
        ("v1.33.1", ""),
        ("v1.36.0", "denied quota"),
        ("v1.37.0", ""),
        ("", ""),
    ] {
        let node = node("n", 8, "32Gi").with(&format!(
            "status: {{nodeInfo: {{kubeletVersion: '{version}'}}}}"
        ));
        let cluster = [
            node,
            quota("requests.cpu: 4"),
            limit_range("defaultRequest: {cpu: 100m}"),
        ];
        assert_eq!(verdicts(&cluster, &workload), expected, "{version}");
    }
}
