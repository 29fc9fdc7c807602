//! The watcher's Diagnosis `AtRisk`.

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, limit_range, object, quota, workload};
use testbed::{Run, eventually, holds_for, path_of};

use super::{checkout, pool_node, reading, settings};
use crate::case::Case;
use crate::case::placement::mounting;

impl Case {
    /// Waits until the namespace's Diagnoses are exactly these, each written as `NAME CAUSE` and each `AtRisk`.
    #[track_caller]
    fn await_risks(&self, expected: &[&str]) {
        let line = |it: &Value| {
            let [name, impact, cause] = [
                &it["spec"]["workload"]["name"],
                &it["status"]["impact"],
                &it["status"]["cause"],
            ];
            format!("{name} {impact} {cause}")
                .replace('"', "")
                .replace(" AtRisk", "")
        };
        let lines = || {
            let mut lines = Vec::from_iter(self.diagnoses().iter().map(line));
            lines.sort();
            lines
        };
        eventually(&format!("{expected:?} are at risk"), lines, |lines| {
            lines == expected
        });
    }

    fn judgements(&self) -> f64 {
        self.watcher().metric(&["plimsoll_risk_judgements_total"])
    }
}

#[test]
fn a_tightened_quota_or_limit_range_puts_workloads_at_risk_until_it_is_loosened() {
    let mut case = Case::with([quota("requests.memory: 1Gi")]);
    let small = deployment("small").requests("memory: 1Mi, cpu: 10m");
    case.run([
        checkout(),
        small,
        deployment("idle").replicas(0).requests("memory: 900Mi"),
    ]);
    case.put(workload("CronJob", "nightly").requests("memory: 100Mi"));
    case.start_watcher();
    case.put(quota("requests.memory: 90Mi"));
    case.await_risks(&["nightly QuotaExceeded"]);
    case.put(quota("requests.memory: 32Mi"));
    case.await_risks(&[
        "checkout QuotaExceeded",
        "nightly QuotaExceeded",
        "small QuotaExceeded",
    ]);

    let status = &case.await_diagnosis("checkout", "AtRisk", "QuotaExceeded")["status"];
    assert!(
        status["fix"].as_str().unwrap().contains("raise it to 81Mi") && status["outlook"].is_null(),
        "{status}"
    );
    let events = case.await_event(
        &case.namespace,
        "QuotaExceeded",
        "AtRisk: it runs 2 pods of 40Mi; none could be replaced",
    );
    assert!(events.iter().all(|event| event["type"] == "Warning"));
    case.plimsoll("why deploy/checkout")
        .run()
        .shows(0, &["AtRisk (QuotaExceeded)", "fix:"]);
    case.plimsoll("wait deploy/checkout --settle 0s").succeed();

    case.put(quota("requests.memory: 1Gi"));
    case.put(limit_range("max: {memory: 32Mi}"));
    case.await_risks(&["checkout CreateRejected", "nightly CreateRejected"]);
    case.put(limit_range("max: {memory: 100Mi}"));
    case.await_risks(&[]);
    assert_eq!(case.history().times_signalled("checkout"), 0);
    assert!(condition(&case.deployment("checkout"), "Stalled").is_null());
}

#[test]
fn an_object_that_goes_puts_only_its_users_at_risk_and_a_new_leader_keeps_that() {
    let account = object("v1", "ServiceAccount", "shop");
    let priority = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with("{value: 1}");
    let runtime = object("node.k8s.io/v1", "RuntimeClass", "sandboxed").with("{handler: x}");
    let used = [settings("used"), account, priority, runtime];
    let mut case = Case::with(
        used.clone()
            .into_iter()
            .chain([settings("keyed"), settings("optional")]),
    );
    case.bind_claim("data", "ReadWriteMany");
    case.run([
        reading(deployment("by-map"), "used"),
        deployment("by-account").pod("serviceAccountName: shop"),
        deployment("by-priority").pod("priorityClassName: urgent"),
        deployment("by-runtime").pod("runtimeClassName: sandboxed"),
        mounting(deployment("by-claim"), "data").pod("nodeName: worker-1"),
        reading(deployment("by-key"), "keyed"),
        reading(deployment("skipping"), "used")
            .with("metadata: {annotations: {plimsoll.dev/skip: stranded}}"),
        deployment("lenient")
            .container("envFrom: [{configMapRef: {name: optional, optional: true}}]"),
    ]);
    // Without this label, the claim's volume could not be reached from its node to begin with.
    case.api
        .patch(
            "/api/v1/nodes/worker-1",
            &json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "a"}}}),
        )
        .ok();
    case.start_watcher();
    case.put(settings("keyed").with("data: {url: null}"));
    for rest in ["configmaps/optional", "persistentvolumeclaims/data"] {
        case.api.delete(&case.path("", rest)).ok();
    }
    for object in &used {
        case.api.delete(&path_of(&case.place(object.clone()))).ok();
    }
    let all = [
        "by-account CreateRejected",
        "by-claim VolumeUnavailable",
        "by-map ConfigMissing",
        "by-priority CreateRejected",
        "by-runtime CreateRejected",
    ];
    case.await_risks(&all);

    let before = case.diagnoses();
    case.stop_watcher();
    case.start_watcher();
    case.watcher().wait_to_lead();
    for object in used {
        case.put(object);
    }
    case.await_risks(&["by-claim VolumeUnavailable"]);
    assert!(before.contains(&case.diagnoses()[0]));
}

#[test]
fn a_lost_pool_or_label_is_a_risk_unless_an_autoscaler_may_bring_it_back() {
    let nodes = [("a-1", "a"), ("a-2", "a"), ("b-1", "b"), ("c-1", "c")];
    let mut case = Case::with_nodes(nodes.map(|(name, pool)| pool_node(name, pool)));
    let on = |object: Value, pool: &str| object.pod(&format!("nodeSelector: {{pool: {pool}}}"));
    case.run([
        on(deployment("on-b"), "b"),
        deployment("anywhere").pod("nodeName: a-1"),
    ]);
    case.put(on(workload("CronJob", "on-a"), "a"));
    case.put(on(workload("CronJob", "on-c"), "c"));
    case.start_watcher();
    eventually(
        "all are judged",
        || case.judgements(),
        |count| *count >= 4.0,
    );
    for name in ["a-2", "c-1"] {
        case.api.delete(&format!("/api/v1/nodes/{name}")).ok();
    }
    case.api
        .patch(
            "/api/v1/nodes/b-1",
            &json!({"metadata": {"labels": {"pool": null}}}),
        )
        .ok();
    case.await_risks(&["on-b Unschedulable", "on-c Unschedulable"]);
    case.await_event(
        &case.namespace,
        "Unschedulable",
        "its next run could not start: no node matches pool=c",
    );

    case.put(pool_node("c-2", "c"));
    case.await_risks(&["on-b Unschedulable"]);
    let status = object("v1", "ConfigMap", "cluster-autoscaler-status").within("kube-system");
    case.put(status);
    case.await_risks(&[]);
}

#[test]
fn a_healthy_cluster_causes_no_writes_and_a_change_costs_only_what_it_can_affect() {
    let mut case = Case::with([settings("used"), settings("unused"), quota("pods: 50")]);
    case.run([reading(checkout(), "used"), deployment("other")]);
    let elsewhere = format!("{}-elsewhere", case.namespace);
    case.api.namespace(&elsewhere);
    let far = case.put(workload("CronJob", "far").within(&elsewhere));
    case.start_watcher();
    // Judging the CronJob again shows that the watcher has dealt with every change before that.
    let mut round = 0;
    let mut cost_of = |case: &mut Case, change: &dyn Fn(&mut Case)| {
        let before = case.judgements();
        change(case);
        holds_for(2, || assert_eq!(case.diagnoses(), [Value::Null; 0]));
        let during = case.judgements();
        round += 1;
        let touch =
            json!({"metadata": {"annotations": {"plimsoll.dev/patience": format!("{round}m")}}});
        case.api.patch(&path_of(&far), &touch).ok();
        eventually(
            "the CronJob is judged",
            || case.judgements(),
            |count| *count > during,
        ) - before
            - 1.0
    };
    eventually(
        "all are judged",
        || case.judgements(),
        |count| *count >= 3.0,
    );
    cost_of(&mut case, &|_| {});
    let harmless = cost_of(&mut case, &|case| {
        case.put(pool_node("new", "a"));
        let heartbeat = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "reason": "Again"}]}});
        case.api
            .patch("/api/v1/nodes/worker-1/status", &heartbeat)
            .ok();
        case.put(settings("used").with("data: {url: other}"));
        case.api.delete(&case.path("", "configmaps/unused")).ok();
        case.put(workload("Pod", "changes-the-usage"));
    });
    assert_eq!(harmless, 0.0);
    let before = case.judgements();
    case.put(quota("pods: 40"));
    let after = eventually(
        "the namespace is judged",
        || case.judgements(),
        |count| *count >= before + 2.0,
    );
    assert_eq!(after - before + cost_of(&mut case, &|_| {}), 2.0);
    assert_eq!(
        case.watcher().metric(&["plimsoll_writes_total", "records"]),
        0.0
    );
}
