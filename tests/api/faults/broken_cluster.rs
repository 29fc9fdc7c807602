//! Kinds that cannot be listed, rights that are withdrawn, and objects that cannot be read.

use std::process::Command;

use serde_json::json;
use testbed::objects::{Edit, condition, deployment, node, object, owned};
use testbed::{Api, Chart, ControlPlane, Reply, Run, eventually, free_port, holds_for, path_of};

use crate::case::Expect::{Deny, Warn};
use crate::case::{
    BINARY, Case, LONG_SIGNALS, WATCHER_CLUSTER_ROLE, WATCHER_ROLE, WEBHOOK_ROLE, verify,
};

fn ask(api: &Api, cpu: &str) -> Reply {
    let workload = deployment("api").requests(&format!("cpu: {cpu}"));
    api.dry_run(&workload.within("default"))
}

fn await_judging(api: &Api) {
    let is_judged = |reply: &Reply| format!("{reply:?}").contains("[node-size]");
    eventually("the webhook is called", || ask(api, "10M"), is_judged);
}

/// Removes the rules about a resource from a role of the webhook or the watcher, except those that tell it about nodes.
fn withdraw(case: &mut Case, role: &'static str, resource: &str) {
    case.edit_rules(role, |rules| {
        let kept = ["plimsoll-shapes", "cluster-autoscaler-status"].map(|name| json!([name]));
        rules.retain(|rule| {
            rule["resources"][0] != resource || kept.contains(&rule["resourceNames"])
        })
    });
}

#[test]
fn an_optional_kind_that_cannot_be_listed_leaves_growth_unknown_and_is_reported() {
    // This breaks a CRD that other tests use, so it does not share a control plane.
    let plane = ControlPlane::start_at("127.0.0.1");
    plane.api.create(&node("small", 8, "32Gi")).ok();
    let chart = Chart::install(&plane, BINARY, &json!({}));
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
    await_judging(&plane.api);
    verify(
        &ask(&plane.api, "64"),
        Warn("node-size", &["nodepools could not be read"]),
    );
    verify(&ask(&plane.api, "10M"), Deny("node-size", &[]));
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
        || ask(&plane.api, "64"),
        |reply| !reply.is_ok(),
    );
}

#[test]
fn a_leader_that_cannot_renew_its_lease_stops_leading() {
    let mut case = Case::new();
    case.start_watcher();
    case.watcher().wait_to_lead();
    withdraw(&mut case, WATCHER_ROLE, "leases");
    let leads = || case.watcher().metric(&["plimsoll_leader"]);
    eventually("it stops leading", leads, |leads| *leads == 0.0);
}

#[test]
fn a_policy_that_may_not_be_read_denies_and_ends_nothing() {
    let mut case = Case::new();
    case.webhook = None;
    withdraw(&mut case, WEBHOOK_ROLE, "configmaps");
    withdraw(&mut case, WATCHER_ROLE, "configmaps");
    withdraw(&mut case, WATCHER_CLUSTER_ROLE, "configmaps");
    for account in ["plimsoll-webhook", "plimsoll-watcher"] {
        let api = case.plane.api_of("plimsoll", account);
        let policy = "fieldSelector=metadata.name=plimsoll-policy";
        let read = || api.get(&format!("/api/v1/namespaces/plimsoll/configmaps?{policy}"));
        eventually("the right is gone", read, |reply| reply.code == 403);
    }
    let webhook = case.chart.replica(case.plane, case.chart.port, "");
    case.start_watcher();
    await_judging(case.api);
    verify(&ask(case.api, "10M"), Warn("node-size", &[]));
    eventually(
        "the webhook says why it is not ready",
        || webhook.readiness(),
        |ready| ready.as_ref().is_err_and(|why| why.contains("forbidden")),
    )
    .unwrap_err();

    case.api
        .apply(&case.place(deployment("api").requests("cpu: 10M")))
        .ok();
    case.await_diagnosis("api", "Blocked", "Unschedulable");
    let diagnosed = || case.watcher().metric(&["plimsoll_diagnoses{", "Blocked"]);
    eventually("it is counted", diagnosed, |count| *count == 1.0);
    holds_for(3, || case.history().assert_never_signalled("api"));
}

#[test]
fn while_a_needed_kind_cannot_be_watched_signals_are_removed_and_none_is_set() {
    let mut case = Case::new();
    case.policy(LONG_SIGNALS);
    case.start_watcher();
    let doomed = |name: &str| deployment(name).requests("cpu: 64");
    let is_stalled =
        |case: &Case, name: &str| condition(&case.deployment(name), "Stalled").is_object();
    case.put(doomed("first"));
    eventually("it is ended", || is_stalled(&case, "first"), |is| *is);

    // This takes away the right to watch ReplicaSets.
    case.edit_rules(WATCHER_CLUSTER_ROLE, |rules| {
        for rule in rules {
            if rule["resources"][0] == "deployments" {
                rule["resources"] = json!(["deployments", "statefulsets", "daemonsets"]);
            }
        }
    });
    eventually(
        "the signal is removed",
        || is_stalled(&case, "first"),
        |is| !is,
    );
    case.put(doomed("second"));
    holds_for(12, || case.history().assert_never_signalled("second"));
    case.restore_rules();
    eventually("it is ended", || is_stalled(&case, "second"), |is| *is);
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
fn a_diagnosis_from_a_later_version_of_plimsoll_is_shown_and_kept() {
    let mut case = Case::new();
    let workload = case.put(deployment("api").replicas(0));
    let now = jiff::Timestamp::now().to_string();
    let mut later = object("plimsoll.dev/v1alpha1", "Diagnosis", "deployment-api")
        .with("spec: {workload: {apiVersion: apps/v1, kind: Deployment, name: api}}");
    later["status"] = json!({"impact": "Haunted", "cause": "SolarFlare", "message": "bits flip", "since": now, "updated": now});
    let diagnoses = case.path("plimsoll.dev/v1alpha1", "diagnoses");
    let stored = case.api.post(&diagnoses, &owned(later, &workload)).ok();
    case.start_watcher();
    let watcher = case.watcher();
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
