//! Pods that wait for an autoscaler. The tests write the autoscaler's objects and Events, in the shapes
//! that the real cluster-autoscaler and Karpenter use.

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, node, object, workload, yaml};
use testbed::{Run, eventually, holds_for, path_of, repository};

use crate::case::Case;
use crate::case::Expect::{Deny, Warn};

/// Under this policy, a deploy whose outlook is `Quiet` is ended at once.
const IMPATIENT: &str = "diagnose: {patience: {update: 0s, install: 0s}}";

fn karpenter_fixture(name: &str) -> Value {
    yaml(&std::fs::read_to_string(repository("tests/fixtures/karpenter").join(name)).unwrap())
}

fn status_map() -> Value {
    object("v1", "ConfigMap", "cluster-autoscaler-status").within("default")
}

impl Case {
    /// Writes an Event about the one pod of a workload, once the scheduler has refused it.
    fn post_pod_event(&mut self, name: &str, reason: &str, message: &str) {
        let pods = || {
            self.api
                .list(&self.path("", &format!("pods?labelSelector=app={name}")))
        };
        let is_refused = |pods: &Vec<Value>| {
            pods.iter()
                .any(|pod| condition(pod, "PodScheduled")["status"] == "False")
        };
        let pod = eventually("the pod is refused", pods, is_refused).remove(0)["metadata"].take();
        let mut event = object("v1", "Event", &format!("{name}-{:x}", fastrand::u32(..)));
        event["involvedObject"] = json!({"kind": "Pod", "namespace": self.namespace, "name": pod["name"], "uid": pod["uid"]});
        (event["reason"], event["message"]) = (reason.into(), message.into());
        self.put(event);
    }

    /// The Deployment's `Stalled` condition, or null.
    fn stalled(&self, name: &str) -> Value {
        condition(&self.deployment(name), "Stalled")
    }

    fn status_says(&self, words: &[&str]) {
        self.plane
            .aim(std::process::Command::new(crate::case::BINARY), "status")
            .run()
            .shows(0, words);
    }
}

#[test]
fn in_a_cloud_a_large_pod_is_admitted_and_ended_if_no_autoscaler_shows_itself() {
    let mut case =
        Case::with_nodes([node("small", 8, "32Gi").with("spec: {providerID: 'aws:///zone/i-1'}")]);
    let large = deployment("api").requests("cpu: 64");
    case.expect(
        &large,
        Warn("node-size", &["capacity.growth: fixed", "aws"]),
    );
    case.expect(
        &deployment("api").requests("cpu: 500"),
        Deny("node-size", &["ordinary machines"]),
    );
    case.status_says(&["growth", "its cloud (aws)", "capacity.growth: fixed"]);
    case.policy("capacity: {growth: fixed}");
    case.expect(&large, Deny("node-size", &[]));
    case.policy("capacity: {growth: elastic}");
    case.expect(
        &deployment("api").requests("cpu: 500"),
        Warn("node-size", &["elastic"]),
    );

    case.policy("");
    case.start_watcher();
    case.put(large);
    let quiet = case.await_diagnosis("api", "Blocked", "Unschedulable");
    assert_eq!(
        (&quiet["status"]["outlook"], case.stalled("api")),
        (&json!("Quiet"), Value::Null)
    );
    eventually(
        "it is ended",
        || case.stalled("api"),
        |stall| stall["reason"] == "Unschedulable",
    );
}

#[test]
fn a_restart_of_cluster_autoscaler_neither_denies_nor_ends() {
    let mut case = Case::new();
    case.status_says(&["fixed: no node is a cloud's", "capacity.growth: elastic"]);
    case.given([status_map()]);
    let remembered = || {
        case.api
            .get("/api/v1/namespaces/plimsoll/configmaps/plimsoll-shapes")
            .body
    };
    eventually("the autoscaler is remembered", remembered, |map| {
        map["data"]["autoscalers.v1.json"].is_string()
    });
    case.api.delete(&path_of(&status_map())).ok();
    case.restart_webhook();
    case.start_watcher();
    let large = deployment("api").requests("cpu: 64");
    case.expect(&large, Warn("node-size", &["cluster-autoscaler"]));
    case.put(large);
    case.put(deployment("typo").requests("cpu: 10M"));
    eventually(
        "its twin is ended",
        || case.stalled("typo"),
        Value::is_object,
    );
    holds_for(2, || case.history().assert_never_signalled("api"));
}

#[test]
fn a_triggered_scale_up_overrides_the_policy_and_tells_the_webhook_that_nodes_can_come() {
    let mut case = Case::new();
    let large = deployment("api").requests("cpu: 64");
    case.put(large.clone());
    case.post_pod_event(
        "api",
        "TriggeredScaleUp",
        "pod triggered scale-up: [{big 0->1 (max: 3)}]",
    );
    case.start_watcher();
    let other = case.place(deployment("other").requests("cpu: 64"));
    eventually(
        "the webhook has seen the Event",
        || case.api.dry_run(&other),
        |reply| reply.is_ok(),
    );

    case.api.set_policy("capacity: {growth: fixed}").ok();
    let waiting = case.await_diagnosis("api", "Waiting", "Unschedulable");
    assert_eq!(waiting["status"]["outlook"], "Awaiting");
    holds_for(3, || case.history().assert_never_signalled("api"));
}

#[test]
fn a_gpu_pool_grows_from_zero_and_its_device_comes_later_still() {
    let mut case = Case::with([status_map()]);
    case.policy(IMPATIENT);
    case.start_watcher();
    let wanting = |name: &str, pool: &str| {
        deployment(name)
            .limits("nvidia.com/gpu: 1")
            .requests("memory: 100Gi")
            .pod(&format!("nodeSelector: {{pool: {pool}}}"))
    };
    case.api.apply(&case.place(wanting("model", "gpu"))).ok();
    case.put(wanting("twin", "tpu"));
    case.post_pod_event(
        "model",
        "TriggeredScaleUp",
        "pod triggered scale-up: [{gpu 0->1 (max: 3)}]",
    );
    let mut wait = case
        .plane
        .scratch
        .spawn(&mut case.plimsoll("wait deploy/model --grace 0s --settle 0s"));
    let waiting = case.await_diagnosis("model", "Waiting", "Unschedulable");
    // Timestamps have whole seconds, and the node must be seen to come after the Event.
    holds_for(2, || case.history().assert_never_signalled("model"));

    case.put(node("gpu", 12, "112Gi").with("metadata: {labels: {pool: gpu}}"));
    let refusal =
        "pod didn't trigger scale-up: 1 node(s) didn't match Pod's node affinity/selector";
    eventually(
        "the watchers know the node",
        || case.api.dry_run(&case.place(wanting("x", "gpu"))).warnings,
        |all| all.iter().any(|warning| warning.contains("nvidia.com/gpu")) && all.len() == 1,
    );
    for name in ["model", "twin"] {
        case.post_pod_event(name, "NotTriggerScaleUp", refusal);
    }
    eventually(
        "the twin is ended",
        || case.stalled("twin"),
        |stall| stall["message"].to_string().contains("cluster-autoscaler"),
    );
    assert_eq!(
        (case.stalled("model"), wait.exit()),
        (Value::Null, None),
        "{waiting}"
    );
    case.plimsoll("why deploy/model")
        .run()
        .shows(0, &["outlook: Awaiting node gpu"]);

    let device = json!({"nvidia.com/gpu": "2"});
    case.api
        .patch(
            "/api/v1/nodes/gpu/status",
            &json!({"status": {"capacity": device, "allocatable": device}}),
        )
        .ok();
    case.start_pods("model", 1);
    assert_eq!(
        eventually("the wait ends", || wait.exit(), Option::is_some),
        Some(0),
        "{}",
        wait.log()
    );
    case.history().assert_never_signalled("model");
    eventually(
        "only the twin's Diagnosis is left",
        || case.diagnoses(),
        |all| all.len() == 1,
    );
}

fn with_karpenter() -> Case {
    let mut case = Case::new();
    case.define("karpenter.sh/v1", "NodePool", false);
    case.define("karpenter.sh/v1", "NodeClaim", false);
    let full = "{metadata: {name: full}, spec: {limits: {cpu: 10}, template: {metadata: {labels: {team: full}}}}}";
    case.given([
        karpenter_fixture("node-pool.yaml"),
        karpenter_fixture("node-pool.yaml").with(full),
    ]);
    case
}

#[test]
fn karpenters_refusal_is_given_in_its_words_and_ends_a_deploy_only_if_it_lasts() {
    let mut case = with_karpenter();
    case.start_watcher();
    let refusals = karpenter_fixture("refusals.yaml");
    let each = || {
        refusals
            .as_array()
            .unwrap()
            .iter()
            .map(|row| (row["name"].as_str().unwrap(), row))
    };
    for (name, row) in each() {
        case.put(deployment(name).pod(row["pod"].as_str().unwrap()));
        case.post_pod_event(
            name,
            "FailedScheduling",
            &format!("Failed to schedule pod, {}", row["said"].as_str().unwrap()),
        );
    }
    for (name, row) in each() {
        let status = || case.await_diagnosis(name, "Blocked", "Unschedulable")["status"].take();
        eventually("it is in Karpenter's words", status, |status| {
            let message = status["message"].as_str().unwrap_or_default();
            status["outlook"] == row["outlook"] && message.contains(row["shown"].as_str().unwrap())
        });
    }
    for (name, row) in each() {
        eventually(
            name,
            || case.stalled(name),
            |stall| stall.is_object() == (row["outlook"] == "NeedsChange"),
        );
    }
    for (name, _) in each().filter(|(_, row)| row["outlook"] != "NeedsChange") {
        case.history().assert_never_signalled(name);
    }
}

#[test]
fn a_node_that_karpenter_adds_leaves_no_diagnosis_and_claims_that_it_keeps_replacing_do() {
    let mut case = with_karpenter();
    case.policy(IMPATIENT);
    case.start_watcher();
    case.put(karpenter_fixture("node-claim.yaml"));
    case.put(deployment("api").pod("nodeSelector: {team: general}"));
    case.post_pod_event(
        "api",
        "Nominated",
        "Pod should schedule on: nodeclaim/general-nrc5p",
    );
    case.await_diagnosis("api", "Waiting", "Unschedulable");
    case.put(
        node("launched", 8, "16Gi")
            .with("metadata: {labels: {team: general, karpenter.sh/nodepool: general}}"),
    );
    case.start_pods("api", 1);
    eventually("no Diagnosis is left", || case.diagnoses(), Vec::is_empty);

    case.put(deployment("unlucky").pod("nodeSelector: {team: full}"));
    for claim in ["full-aaaaa", "full-bbbbb", "full-ccccc"] {
        case.post_pod_event(
            "unlucky",
            "Nominated",
            &format!("Pod should schedule on: nodeclaim/{claim}"),
        );
    }
    let replaced = case.await_diagnosis("unlucky", "Blocked", "NodeNeverJoined");
    assert!(
        replaced["status"]["message"]
            .as_str()
            .unwrap()
            .contains("keep being replaced"),
        "{replaced}"
    );
    // The cloud is failing, and not the deploy, so the deploy is not ended.
    assert!(
        replaced["status"]["notEndedBecause"].is_string(),
        "{replaced}"
    );
    holds_for(2, || case.history().assert_never_signalled("unlucky"));
    case.history().assert_never_signalled("api");
}

#[test]
fn on_gke_autopilot_safe_to_evict_is_added_only_on_request() {
    let mut case = Case::with_nodes([node("gk3-shop-pool-1-abcd", 8, "32Gi")]);
    let annotations = |case: &Case| {
        let owner = "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u, controller: true}]}";
        let pod = case.place(workload("Pod", "p").with(owner).pod("restartPolicy: Never"));
        let all = case.api.dry_run(&pod).ok()["metadata"]["annotations"].take();
        [
            "karpenter.sh/do-not-disrupt",
            "cluster-autoscaler.kubernetes.io/safe-to-evict",
        ]
        .map(|key| all[key].is_string())
    };
    assert_eq!(annotations(&case), [true, false]);
    case.status_says(&["GKE Autopilot", "protect.annotations"]);
    case.policy(
        "protect: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}}",
    );
    assert_eq!(annotations(&case), [true, true]);
}
