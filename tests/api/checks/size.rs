//! The `node-size` and `units` checks: pods that fit on no node, and amounts with the wrong suffix.

use testbed::objects::{Edit, KINDS, deployment, node, object, workload};

use crate::case::Case;
use crate::case::Expect::{Allow, Deny, Warn};

#[test]
fn a_mistyped_suffix_is_denied_with_the_likely_meaning() {
    let case = Case::new();
    for kind in KINDS {
        let named = format!("{kind} \"api\" can never run");
        let words = [
            &named,
            "requests cpu 10M (10,000,000 cores); the largest node, worker-1, has 8.",
            "did you mean 10m (0.01 cores)?",
            "spec.containers[0].resources.requests.cpu",
        ];
        case.expect(
            &workload(kind, "api").requests("cpu: 10M"),
            Deny("node-size", &words),
        );
        case.expect(&workload(kind, "api").requests("cpu: 10m"), Allow);
    }
    case.expect(
        &deployment("api").requests("cpu: 500"),
        Deny("node-size", &["did you mean 500m"]),
    );
    case.expect(
        &deployment("api").requests("memory: 512Gi"),
        Deny("node-size", &["did you mean 512Mi"]),
    );
}

#[test]
fn an_exact_fit_passes_however_it_is_spelled() {
    let case = Case::new();
    for cpu in ["8", "8000m", "0.008k", "8e0"] {
        case.expect(&deployment("api").requests(&format!("cpu: '{cpu}'")), Allow);
    }
    case.expect(
        &deployment("api").requests("cpu: 8001m"),
        Deny("node-size", &["plimsoll.dev/skip: \"node-size\""]),
    );
}

#[test]
fn a_limit_counts_only_where_there_is_no_request() {
    let case = Case::new();
    case.expect(
        &deployment("api").limits("cpu: 64"),
        Deny(
            "node-size",
            &["copied from its limit", "resources.limits.cpu"],
        ),
    );
    case.expect(
        &deployment("api").limits("cpu: 64").requests("cpu: 1"),
        Allow,
    );
}

#[test]
fn one_node_must_have_everything() {
    let case = Case::with_nodes([node("fast", 16, "8Gi"), node("roomy", 2, "64Gi")]);
    case.expect(
        &deployment("api").requests("cpu: 8, memory: 32Gi"),
        Deny("node-size", &["no one node has both", "fast", "roomy"]),
    );
}

#[test]
fn sidecars_overhead_and_pod_level_requests_count() {
    let mut case = Case::new();
    let with_init = |extra: &str| {
        deployment("api").requests("cpu: 6").pod(&format!(
            "initContainers: [{{name: init, image: x, resources: {{requests: {{cpu: 6}}}}{extra}}}]"
        ))
    };
    case.expect(&with_init(""), Allow);
    case.expect(
        &with_init(", restartPolicy: Always"),
        Deny("node-size", &["cpu 12 in all"]),
    );

    case.given([object("node.k8s.io/v1", "RuntimeClass", "kata")
        .with("{handler: kata, overhead: {podFixed: {cpu: 250m}}}")]);
    for kind in ["Deployment", "Pod"] {
        let sandboxed = workload(kind, "api").pod("runtimeClassName: kata");
        case.expect(
            &sandboxed.clone().requests("cpu: 8"),
            Deny("node-size", &["8250m", "RuntimeClass \"kata\""]),
        );
        case.expect(&sandboxed.requests("cpu: 7750m"), Allow);
    }
    if testbed::is_at_least(34) {
        case.expect(
            &deployment("api").pod("resources: {requests: {cpu: 16}}"),
            Deny("node-size", &["spec.template.spec.resources.requests.cpu"]),
        );
    }
}

#[test]
fn a_node_that_is_full_cordoned_or_not_ready_still_counts() {
    let cordoned = node("cordoned", 64, "32Gi").with(
        "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}",
    );
    let down = node("down", 8, "256Gi")
        .with("{spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}, status: {conditions: [{type: Ready, status: Unknown}]}}");
    let mut case = Case::with_nodes([
        node("full", 16, "32Gi").with("metadata: {labels: {is: full}}"),
        cordoned,
        down,
    ]);
    case.given([workload("Pod", "hog")
        .requests("cpu: 16")
        .pod("nodeName: full")]);
    case.expect(
        &deployment("api")
            .requests("cpu: 16")
            .pod("nodeSelector: {is: full}"),
        Allow,
    );
    case.expect(
        &deployment("api").requests("cpu: 64"),
        Warn("placement", &["is cordoned"]),
    );
    case.expect(&deployment("api").requests("memory: 256Gi"), Allow);
}

#[test]
fn a_memory_limit_in_millibytes_or_bytes_is_denied() {
    let case = Case::new();
    case.expect(
        &deployment("api").limits("memory: 400m"),
        Deny("units", &["did you mean 400Mi?"]),
    );
    case.expect(
        &deployment("api").limits("memory: 512"),
        Deny("units", &["did you mean 512Mi?"]),
    );
    case.expect(
        &deployment("api").requests("memory: 400m"),
        Warn("units", &["400Mi"]),
    );
    case.expect(&deployment("api").limits("memory: 0"), Allow);
    case.expect(&deployment("api").limits("memory: 1Mi"), Allow);
}

#[test]
fn only_the_nodes_that_are_selected_count() {
    let case = Case::with_nodes([
        node("small-1", 2, "8Gi").with("metadata: {labels: {pool: small}}"),
        node("big-1", 8, "32Gi").with("metadata: {labels: {pool: big}}"),
    ]);
    case.expect(
        &workload("DaemonSet", "agent").requests("cpu: 4"),
        Warn("node-size", &["misses 1 of 2 nodes", "small-1"]),
    );
    case.expect(
        &workload("DaemonSet", "agent").requests("cpu: 9"),
        Deny("node-size", &[]),
    );
    case.expect(
        &deployment("api")
            .requests("cpu: 4")
            .pod("nodeSelector: {pool: small}"),
        Deny("node-size", &["small-1, has 2", "select pool=big"]),
    );
    let not_big = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: NotIn, values: [big-1]}]}]}}}";
    case.expect(
        &deployment("api").requests("cpu: 4").pod(not_big),
        Deny("node-size", &["small-1"]),
    );
}

#[test]
fn a_daemon_set_gets_no_help_from_its_runtime_class_in_picking_nodes() {
    let mut case = Case::with_nodes([
        node("plain", 8, "32Gi"),
        node("sandbox", 8, "32Gi")
            .with("{metadata: {labels: {runtime: kata}}, spec: {taints: [{key: kata, effect: NoSchedule}]}}"),
    ]);
    let (selector, toleration) = (
        "nodeSelector: {runtime: kata}",
        "tolerations: [{key: kata, operator: Exists}]",
    );
    case.given([
        object("node.k8s.io/v1", "RuntimeClass", "kata").with(&format!(
            "{{handler: kata, scheduling: {{{selector}, {toleration}}}}}"
        )),
    ]);
    let agent = || workload("DaemonSet", "agent").pod("runtimeClassName: kata");
    case.expect(
        &agent().pod(toleration),
        Warn(
            "placement",
            &["rules out 1 node", "plain", "select runtime=kata"],
        ),
    );
    case.expect(
        &agent().pod(selector),
        Warn("placement", &["tolerate kata"]),
    );
    case.expect(&agent().pod(selector).pod(toleration), Allow);
    case.expect(&deployment("api").pod("runtimeClassName: kata"), Allow);
}

#[test]
fn taints_and_missing_references_only_warn() {
    let mut case = Case::with_nodes([
        node("small", 2, "8Gi"),
        node("gpu", 64, "32Gi")
            .with("spec: {taints: [{key: gpu, value: 'yes', effect: NoSchedule}]}"),
    ]);
    case.expect(
        &deployment("api").requests("cpu: 4"),
        Warn("placement", &["gpu=yes:NoSchedule"]),
    );
    case.expect(
        &deployment("api")
            .requests("cpu: 4")
            .pod("tolerations: [{key: gpu, operator: Exists}]"),
        Allow,
    );

    case.given([object("v1", "ServiceAccount", "builder")]);
    case.expect(
        &deployment("api").pod("serviceAccountName: bilder"),
        Warn("references", &["did you mean \"builder\"?"]),
    );
    case.expect(
        &deployment("api")
            .pod("{serviceAccountName: builder, priorityClassName: system-node-critical}"),
        Allow,
    );
    case.expect(
        &deployment("api").pod("priorityClassName: high"),
        Warn("references", &["PriorityClass \"high\""]),
    );
    case.expect(
        &deployment("api").pod("runtimeClassName: gvisor"),
        Warn("references", &["RuntimeClass \"gvisor\""]),
    );
}
