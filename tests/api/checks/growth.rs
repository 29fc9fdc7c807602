//! Clusters that can grow. A pod may fit a node that an autoscaler has yet to add, or has removed.

use serde_json::Value;
use testbed::objects::{Edit, deployment, node, object, workload};
use testbed::{eventually, within};

use crate::case::Case;
use crate::case::Expect::{Allow, Deny, Warn};

fn asks(cpu: &str) -> Value {
    deployment("api").requests(&format!("cpu: {cpu}"))
}

fn node_pool(spec: &str) -> Value {
    object("karpenter.sh/v1", "NodePool", "spot").with(&format!("spec: {{{spec}}}"))
}

#[test]
fn a_node_pool_counts_up_to_its_bounds() {
    let mut case = Case::new();
    case.define("karpenter.sh/v1", "NodePool", false);
    let requiring = |requirement: &str| {
        node_pool(&format!(
            "template: {{spec: {{requirements: [{{{requirement}}}]}}}}"
        ))
    };
    case.given([node_pool("template: {metadata: {labels: {team: a}}}")]);
    case.expect(&asks("64"), Allow);
    case.expect(
        &asks("64")
            .pod("nodeSelector: {team: a, topology.kubernetes.io/zone: z}")
            .limits("nvidia.com/gpu: 8"),
        Allow,
    );
    case.expect(
        &asks("64").pod("nodeSelector: {kubernetes.io/hostname: worker-1}"),
        Deny("node-size", &["NodePool \"spot\""]),
    );
    case.expect(
        &asks("10M"),
        Deny("node-size", &["capacity.ceiling is 4096", "10m"]),
    );

    case.given([requiring(
        "key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['4', '8']",
    )]);
    case.expect(
        &asks("64"),
        Deny("node-size", &["NodePool \"spot\", has 8"]),
    );
    case.given([node_pool("limits: {cpu: 32}")]);
    case.expect(
        &asks("64"),
        Deny("node-size", &["NodePool \"spot\", has 32"]),
    );
    case.expect(&asks("32"), Allow);
    case.given([requiring(
        "key: karpenter.azure.com/sku-memory, operator: Lt, values: ['65537']",
    )]);
    case.expect(
        &deployment("api").requests("memory: 65Gi"),
        Deny("node-size", &["has 64Gi"]),
    );
    case.given([requiring(
        "key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]",
    )]);
    case.expect(&asks("64"), Warn("node-size", &["gives no node sizes"]));
    case.given([node_pool("template: {spec: {taints: [{key: a, effect: NoSchedule}], startupTaints: [{key: b, effect: NoSchedule}]}}")]);
    case.expect(&asks("64"), Warn("placement", &["a:NoSchedule"]));
    case.expect(
        &asks("64").pod("tolerations: [{key: a, operator: Exists}]"),
        Allow,
    );
    case.given([
        node_pool("replicas: 1"),
        node("static", 8, "32Gi").with("metadata: {labels: {karpenter.sh/nodepool: spot}}"),
    ]);
    case.expect(&asks("64"), Deny("node-size", &[]));
}

#[test]
fn a_cluster_api_group_counts_from_when_its_crd_is_installed() {
    let mut case = Case::new();
    case.expect(&asks("64"), Deny("node-size", &[]));
    case.define("cluster.x-k8s.io/v1beta1", "MachineDeployment", true);
    let hints = [
        "cpu: '96'",
        "memory: 384G",
        "gpu-count: '2'",
        "labels: pool=big,tier=1",
        "taints: big=yes:NoSchedule",
    ];
    let hints = hints
        .map(|hint| format!("    capacity.cluster-autoscaler.kubernetes.io/{hint}\n"))
        .concat();
    case.put(
        object("cluster.x-k8s.io/v1beta1", "MachineDeployment", "big").with(&format!(
            "metadata:\n  namespace: default\n  annotations:\n{hints}"
        )),
    );
    let tolerant = |cpu: &str| {
        asks(cpu)
            .pod("{nodeSelector: {pool: big}, tolerations: [{operator: Exists}]}")
            .limits("nvidia.com/gpu: 2")
    };
    eventually(
        "it is picked up with no restart",
        || case.api.dry_run(&case.place(tolerant("64"))),
        |reply| reply.is_ok(),
    );
    case.expect(&tolerant("96"), Allow);
    case.expect(
        &tolerant("97"),
        Deny("node-size", &["from a MachineDeployment, has 96"]),
    );
}

#[test]
fn an_autoscaler_of_unknown_sizes_leaves_only_a_warning() {
    let mut case =
        Case::with([object("v1", "ConfigMap", "cluster-autoscaler-status").within("kube-system")]);
    case.expect(
        &asks("64"),
        Warn("node-size", &["cluster-autoscaler", "capacity.nodeShapes"]),
    );
    case.expect(&asks("10M"), Deny("node-size", &["10m"]));
    let shapes = "nodeShapes: [{name: big, allocatable: {cpu: 96, memory: 1Ti}}]";
    case.policy(&format!("capacity: {{{shapes}}}"));
    case.expect(
        &asks("64").pod("nodeSelector: {kubernetes.io/os: linux}"),
        Allow,
    );
    case.policy(&format!("capacity: {{growth: fixed, {shapes}}}"));
    case.expect(&asks("97"), Deny("node-size", &["declared shape \"big\""]));
}

#[test]
fn a_node_that_left_counts_across_a_restart_until_it_is_forgotten() {
    let mut case = Case::with_nodes([node("small", 8, "32Gi"), node("large", 64, "32Gi")]);
    let shapes = "/api/v1/namespaces/plimsoll/configmaps/plimsoll-shapes";
    let stored = eventually(
        "the shape is stored",
        || case.api.get(shapes).body["data"]["shapes.v1.json"].take(),
        |json| json.to_string().contains("large"),
    );
    case.webhook = None;
    case.api.delete("/api/v1/nodes/large").ok();
    let an_hour_ago = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1)).to_string();
    let mut sightings: Vec<Value> = serde_json::from_str(stored.as_str().unwrap()).unwrap();
    for sighting in sightings.iter_mut() {
        sighting["lastSeen"] = an_hour_ago.as_str().into();
    }
    case.api
        .patch(
            shapes,
            &serde_json::json!({"data": {"shapes.v1.json": Value::from(sightings).to_string()}}),
        )
        .ok();
    case.restart_webhook();
    case.expect(
        &asks("60"),
        Warn("placement", &["such as large, have left"]),
    );
    case.policy("capacity: {growth: elastic}");
    case.expect(&asks("60"), Allow);
    case.policy("capacity: {remember: 30m}");
    case.expect(&asks("60"), Deny("node-size", &["small, has 8"]));
}

#[test]
fn no_nodes_or_only_fargate_nodes_prove_nothing() {
    let mut case = Case::with_nodes([]);
    case.expect(&asks("16"), Warn("node-size", &["no nodes"]));
    case.expect(&asks("10M"), Deny("node-size", &[]));
    case.given([node("fargate-1", 2, "4Gi")
        .with("metadata: {labels: {eks.amazonaws.com/compute-type: fargate}}")]);
    case.expect(&asks("16"), Warn("node-size", &["Fargate"]));
}

#[test]
fn an_extended_resource_that_no_node_has_may_yet_come() {
    let mut case = Case::new();
    let gpus = |count: usize| deployment("api").limits(&format!("nvidia.com/gpu: {count}"));
    case.expect(
        &gpus(1),
        Warn("placement", &["nvidia.com/gpu", "no node offers"]),
    );
    case.put(
        node("gpu", 8, "32Gi")
            .with("status: {capacity: {nvidia.com/gpu: 8}, allocatable: {nvidia.com/gpu: 8}}"),
    );
    within(150, "a new node is seen with no restart", || {
        Some(case.api.dry_run(&case.place(gpus(8))).warnings)
            .filter(|warnings| !warnings.is_empty())
            .map_or(Ok(()), Err)
    });
    case.expect(&gpus(9), Deny("node-size", &["gpu, has 8"]));
}

#[test]
fn a_likely_but_unproved_problem_is_only_a_warning() {
    let mut case = Case::with_nodes(
        ["a", "b", "c"]
            .map(|name| node(name, 8, "32Gi").with("metadata: {labels: {disktype: ssd}}")),
    );
    case.expect(
        &deployment("api").pod("nodeSelector: {disktype: sdd}"),
        Warn("placement", &["did you mean disktype=ssd?"]),
    );

    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: api}}}]}}";
    case.expect(
        &deployment("api").pod(apart).replicas(4),
        Warn("replica-fit", &["only 3 of 4", "anti-affinity"]),
    );
    case.expect(&deployment("api").pod(apart).replicas(3), Allow);
    case.expect(
        &deployment("api")
            .container("ports: [{containerPort: 80, hostPort: 80}]")
            .replicas(4),
        Warn("replica-fit", &["host port 80"]),
    );
    case.expect(
        &asks("5").replicas(4),
        Warn("replica-fit", &["only 3 of 4"]),
    );

    let agent = workload("DaemonSet", "agent").limits("cpu: 500m");
    case.put(agent.clone());
    case.await_daemons();
    case.expect(
        &asks("7900m"),
        Warn("daemon-overhead", &["7500m", "/agent"]),
    );
    case.expect(&asks("7500m"), Allow);
    case.expect(&agent.limits("cpu: 7900m"), Allow);
}
