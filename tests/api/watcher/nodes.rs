//! Nodes that never come up, and the choice of nodes to retire.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node, object, workload};
use testbed::{Run, eventually, holds_for};

use crate::case::{Case, assert_times_out};

#[test]
fn a_pod_waits_for_an_announced_node_which_then_never_joins() {
    let mut case = Case::new();
    case.define("karpenter.sh/v1", "NodeClaim", false);
    case.given([object("v1", "ConfigMap", "cluster-autoscaler-status").within("kube-system")]);
    case.start_watcher();
    case.put(deployment("api").requests("cpu: 64"));
    let pod = case.await_pods(1).remove(0);
    let mut announcement = object("v1", "Event", "scale-up").with(
        "{reason: TriggeredScaleUp, type: Normal, message: 'pod triggered scale-up: [{big 0->1 (max: 3)}]'}",
    );
    announcement["involvedObject"] = json!({"kind": "Pod", "namespace": case.namespace, "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
    case.put(announcement);
    case.await_diagnosis("api", "Waiting", "Unschedulable");
    assert_times_out(&["a node is being launched"], |timeout| {
        case.plimsoll(&format!("wait deploy/api --grace 0s {timeout}"))
            .run()
    });

    case.put(object("v1", "Node", "unjoined"));
    case.put(
        object("karpenter.sh/v1", "NodeClaim", "big-x7")
            .with("status: {conditions: [{type: Registered, status: Unknown}]}"),
    );
    case.put(
        object("karpenter.sh/v1", "NodeClaim", "fine")
            .with("status: {conditions: [{type: Registered, status: 'True'}]}"),
    );
    case.put(
        node("once-alive", 1, "1Gi").with(
            "status: {conditions: [{type: Ready, status: Unknown, reason: NodeStatusUnknown}]}",
        ),
    );
    case.put(workload("Pod", "squatter").pod("nodeName: unjoined"));
    case.api
        .set_policy("nodes: {joinTimeout: 2s, deleteNeverJoined: true}")
        .ok();
    case.await_diagnosis("api", "Blocked", "NodeNeverJoined");
    case.await_diagnosis("squatter", "Blocked", "NodeNeverJoined");
    case.plimsoll("wait deploy/api --grace 0s")
        .run()
        .shows(1, &["NodeNeverJoined"]);
    let reported = || {
        case.api
            .list("/apis/plimsoll.dev/v1alpha1/namespaces/plimsoll/diagnoses")
            .iter()
            .map(|d| d["spec"]["workload"]["name"].clone())
            .collect::<Vec<_>>()
    };
    eventually("each is reported on itself", reported, |names| {
        *names == ["unjoined", "big-x7"]
    });
    case.await_event("default", "NodeNeverJoined", "unjoined");

    holds_for(3, || {
        assert!(case.api.get("/api/v1/nodes/unjoined").is_ok())
    });
    case.api.delete(&case.path("", "pods/squatter")).ok();
    eventually(
        "the empty node is deleted",
        || case.api.get("/api/v1/nodes/unjoined").code,
        |code| *code == 404,
    );
    assert!(case.api.get("/api/v1/nodes/once-alive").is_ok());
}

#[test]
fn retirement_takes_turns_spares_some_nodes_resumes_and_undoes_only_its_own_cordon() {
    let asked = |name: &str| {
        node(name, 8, "32Gi").with("metadata: {annotations: {plimsoll.dev/retire: 'true'}}")
    };
    let master = asked("master").with("{metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}, spec: {taints: [{key: master, effect: NoSchedule}]}}");
    let mut case = Case::with_nodes([
        asked("a"),
        asked("b").with("spec: {unschedulable: true}"),
        asked("c"),
        master,
    ]);
    for name in ["a", "b"] {
        case.put(workload("Job", name).pod(&format!("nodeName: {name}")));
    }
    case.await_pods(2);
    let api = case.api;
    let having = |test: fn(&Value) -> bool| {
        api.list("/api/v1/nodes")
            .into_iter()
            .filter(test)
            .map(|node| node["metadata"]["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let retiring =
        || having(|node| node["metadata"]["annotations"]["plimsoll.dev/retiring"].is_string());
    case.policy("nodes: {retire: {enabled: true}}");
    case.start_watcher();
    eventually("one node retires", retiring, |nodes| *nodes == ["a"]);
    holds_for(2, || assert_eq!(retiring(), ["a"]));

    case.stop_watcher();
    case.api
        .set_policy("nodes: {retire: {enabled: true, maxConcurrent: 9}}")
        .ok();

    case.start_watcher();
    eventually("all but the last usable one retire", retiring, |nodes| {
        *nodes == ["a", "b"]
    });
    holds_for(3, || assert_eq!(retiring(), ["a", "b"]));

    case.api.set_policy("").ok();
    eventually("none retires", retiring, Vec::is_empty);
    assert_eq!(having(|node| node["spec"]["unschedulable"] == true), ["b"]);
}

#[test]
fn cleanup_removes_everything_that_blocks_or_protects() {
    let mut case = Case::with_nodes([
        node("old", 8, "32Gi").with("metadata: {annotations: {plimsoll.dev/retire: 'true'}}"),
        node("new", 8, "32Gi"),
    ]);
    case.policy(
        "{diagnose: {stallFor: 1h}, protect: {blockDrain: true}, nodes: {retire: {enabled: true}}}",
    );
    case.put(workload("Job", "crunch").with(
        "spec: {template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}}",
    ));
    case.put(deployment("api").requests("cpu: 64"));
    case.start_watcher();
    let everything = |case: &Case| {
        let collections = [
            case.path("", "pods"),
            case.path("apps/v1", "deployments"),
            case.path("policy/v1", "poddisruptionbudgets"),
            "/api/v1/nodes".into(),
        ];
        let objects = collections.iter().flat_map(|path| case.api.list(path));
        objects
            .map(|it| it.with("metadata: {managedFields: null}").to_string())
            .collect::<String>()
    };
    let traces = [
        "\"Stalled\"",
        "plimsoll-protected",
        "\"plimsoll.dev/block-drain\"",
        "\"unschedulable\"",
        "safe-to-evict",
        "plimsoll.dev/retiring",
    ];
    eventually(
        "the watcher has set all of them",
        || everything(&case),
        |all| traces.iter().all(|trace| all.contains(trace)),
    );
    // The watcher is killed, because on SIGTERM it would remove its signals itself.
    case.watcher = None;

    case.plimsoll("cleanup --if-uninstalled")
        .run()
        .shows(0, &["nothing is done"]);
    case.plimsoll("cleanup")
        .run()
        .shows(0, &["Signals removed: 1", "Retirements undone: 1"]);
    let after = everything(&case);
    assert_eq!(traces.iter().find(|trace| after.contains(*trace)), None);
    assert!(
        case.api.list(&case.path("", "pods?labelSelector=job-name"))[0]["metadata"]["annotations"]
            == json!({"karpenter.sh/do-not-disrupt": "true"})
    );
}
