//! Kinds that cannot be listed, rights that are withdrawn, and objects that cannot be read.

use std::process::Command;

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, node, object, owned};
use testbed::{Chart, ControlPlane, Reply, Run, eventually, free_port, holds_for, path_of};

use crate::case::Expect::{Deny, Warn};
use crate::case::{BINARY, Case, verify};

fn own_cluster(plane: ControlPlane) -> (ControlPlane, Chart) {
    plane.api.create(&node("small", 8, "32Gi")).ok();
    plane.api.namespace("shop");
    let chart = Chart::install(&plane, BINARY, &json!({}));
    (plane, chart)
}

fn ask(plane: &ControlPlane, cpu: &str) -> Reply {
    let workload = deployment("api").requests(&format!("cpu: {cpu}"));
    plane.api.dry_run(&workload.within("shop"))
}

fn await_judging(plane: &ControlPlane) {
    let is_judged = |reply: &Reply| format!("{reply:?}").contains("[node-size]");
    eventually("the webhook is called", || ask(plane, "10M"), is_judged);
}

/// Takes from a server's Role every rule about a resource.
fn withdraw(plane: &ControlPlane, server: &str, resource: &str) {
    let path = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/plimsoll/roles/{server}");
    let mut rules = plane.api.get(&path).ok()["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| {
        rule["resources"][0] != resource || rule["resourceNames"] == json!(["plimsoll-shapes"])
    });
    plane.api.patch(&path, &json!({"rules": rules})).ok();
}

#[test]
fn an_optional_kind_that_cannot_be_listed_leaves_growth_unknown_and_is_reported() {
    let (plane, chart) = own_cluster(ControlPlane::start_at("127.0.0.1"));
    let mut definition = plane.api.define("karpenter.sh/v1beta1", "NodePool", false);
    let old_pool = object("karpenter.sh/v1beta1", "NodePool", "old");
    plane.api.create(&old_pool).ok();
    let versions = definition["spec"]["versions"].as_array_mut().unwrap();
    versions.push(versions[0].clone().with("{name: v1, storage: false}"));
    let nobody = json!({"url": format!("https://127.0.0.1:{}", free_port())});
    let converter = json!({"conversionReviewVersions": ["v1"], "clientConfig": nobody});
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": converter});
    plane.api.apply(&definition).ok();
    eventually(
        "the new version is announced",
        || plane.api.get("/apis/karpenter.sh").body,
        |group| group["preferredVersion"]["version"] == "v1",
    );

    let (webhook, _watcher) = (chart.webhook(&plane), chart.watcher(&plane));
    await_judging(&plane);
    verify(
        &ask(&plane, "64"),
        Warn("node-size", &["nodepools could not be read"]),
    );
    verify(&ask(&plane, "10M"), Deny("node-size", &[]));
    assert_eq!(
        webhook.metric(&["plimsoll_watch_failing", "nodepools"]),
        1.0
    );
    let status = plane.aim(Command::new(BINARY), "status").run().text();
    assert!(
        status.contains("growth is unknown") && status.contains("nodepools"),
        "{status}"
    );

    plane.api.delete(&path_of(&old_pool));
    plane.api.delete(&path_of(&definition));
    eventually(
        "it denies again",
        || ask(&plane, "64"),
        |reply| !reply.is_ok(),
    );
}

#[test]
fn a_leader_that_cannot_renew_its_lease_stands_down() {
    let (plane, chart) = own_cluster(ControlPlane::start_at("127.0.0.1"));
    let watcher = chart.watcher(&plane);
    watcher.wait_to_lead();
    withdraw(&plane, "plimsoll-watcher", "leases");
    let leads = || watcher.metric(&["plimsoll_leader"]);
    eventually("it stands down", leads, |leads| *leads == 0.0);
}

#[test]
fn a_policy_that_may_not_be_read_denies_and_ends_nothing() {
    let (plane, chart) = own_cluster(ControlPlane::start());
    withdraw(&plane, "plimsoll-webhook", "configmaps");
    withdraw(&plane, "plimsoll-watcher", "configmaps");
    let (webhook, watcher) = (chart.replica(&plane, chart.port, ""), chart.watcher(&plane));
    await_judging(&plane);
    verify(&ask(&plane, "10M"), Warn("node-size", &[]));
    assert!(webhook.readiness().unwrap_err().contains("forbidden"));

    let doomed = deployment("api").requests("cpu: 10M").within("shop");
    plane.api.apply(&doomed).ok();
    let diagnosed = || watcher.metric(&["plimsoll_diagnoses{", "Blocked"]);
    eventually("it is diagnosed", diagnosed, |count| *count == 1.0);
    holds_for(3, || {
        let live = plane.api.get(&path_of(&doomed)).ok();
        assert_eq!(condition(&live, "Stalled"), Value::Null);
    });
}

#[test]
fn while_a_kind_that_the_decision_reads_cannot_be_watched_signals_go_and_none_is_set() {
    let (plane, chart) = own_cluster(ControlPlane::start());
    plane.api.set_policy(crate::case::LASTING).ok();
    let _servers = (chart.webhook(&plane), chart.watcher(&plane));
    await_judging(&plane);
    let doomed = |name: &str| deployment(name).requests("cpu: 64").within("shop");
    let is_stalled =
        |name: &str| !condition(&plane.api.get(&path_of(&doomed(name))).ok(), "Stalled").is_null();
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/plimsoll-watcher";
    let whole = plane.api.get(role).ok()["rules"].take();
    plane.api.unjudged().apply(&doomed("first")).ok();
    eventually("it is ended", || is_stalled("first"), |is| *is);

    // This takes away the right to watch ReplicaSets.
    let mut rules = whole.clone();
    for rule in rules.as_array_mut().unwrap() {
        if rule["resources"][0] == "deployments" {
            rule["resources"] = json!(["deployments", "statefulsets", "daemonsets"]);
        }
    }
    plane.api.patch(role, &json!({"rules": rules})).ok();
    eventually("the signal goes", || is_stalled("first"), |is| !is);
    plane.api.unjudged().apply(&doomed("second")).ok();
    holds_for(12, || assert!(!is_stalled("second")));
    plane.api.patch(role, &json!({"rules": whole})).ok();
    eventually("it is ended", || is_stalled("second"), |is| *is);
}

#[test]
fn an_object_that_becomes_unreadable_no_longer_counts_and_proves_nothing() {
    let mut case = Case::new();
    case.define("karpenter.sh/v1", "NodePool", false);
    let pool = |cpu: &str| {
        object("karpenter.sh/v1", "NodePool", "spot")
            .with(&format!("spec: {{limits: {{cpu: {cpu}}}}}"))
    };
    case.given([pool("32")]);
    let large = case.place(deployment("api").requests("cpu: 64"));
    verify(&case.api.dry_run(&large), Deny("node-size", &["has 32"]));

    case.put(pool("[plenty]"));
    let reply = eventually("it only warns", || case.api.dry_run(&large), Reply::is_ok);
    verify(
        &reply,
        Warn("node-size", &["has 8", "nodepools could not be read"]),
    );
    case.put(pool("16"));
    let is_denied = |reply: &Reply| reply.message().contains("has 16");
    eventually("it is read again", || case.api.dry_run(&large), is_denied);
}

#[test]
fn a_diagnosis_from_a_later_release_is_shown_and_kept() {
    let mut case = Case::new();
    let workload = case.put(deployment("api").replicas(0));
    let now = jiff::Timestamp::now().to_string();
    let mut later = object("plimsoll.dev/v1alpha1", "Diagnosis", "deployment-api")
        .with("spec: {workload: {apiVersion: apps/v1, kind: Deployment, name: api}}");
    later["status"] = json!({"impact": "Haunted", "cause": "SolarFlare", "message": "bits flip", "since": now, "updated": now});
    let diagnoses = case.path("plimsoll.dev/v1alpha1", "diagnoses");
    let stored = case.api.post(&diagnoses, &owned(later, &workload)).ok();
    case.watch();
    let watcher = case.watcher.as_ref().unwrap();
    let counted = || watcher.metric(&["plimsoll_diagnoses{", "Haunted", "SolarFlare"]);
    eventually("it is counted", counted, |count| *count == 1.0);
    holds_for(3, || {
        assert_eq!(case.api.list(&diagnoses), std::slice::from_ref(&stored))
    });
    let why = case.plimsoll("why deploy/api").run().text();
    assert!(
        why.contains("SolarFlare") && why.contains("bits flip"),
        "{why}"
    );
}
