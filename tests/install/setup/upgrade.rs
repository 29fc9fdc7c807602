//! This version reads everything that earlier commits stored. Each folder of fixtures is named after one.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object, owned, yaml};
use testbed::slowly::eventually;
use testbed::tls::self_signed;
use testbed::{Run, path_of, repository};

use crate::site::{SECRET, Site};

fn stored(name: &str) -> String {
    std::fs::read_to_string(repository("tests/fixtures/stored-52da39f").join(name)).unwrap()
}

/// Returns the certificate in the Secret.
fn store_everything(site: &Site) -> String {
    let (certificate, key) = self_signed(&["plimsoll-webhook.plimsoll.svc"]);
    let mut secret = yaml(&stored("secret.yaml"));
    for value in secret["stringData"].as_object_mut().unwrap().values_mut() {
        *value = json!(if *value == "KEY" { &key } else { &certificate });
    }
    site.api.apply(&secret).ok();
    site.api.set_policy(&stored("policy.yaml")).ok();
    let mut shapes = object("v1", "ConfigMap", "plimsoll-shapes").within("plimsoll");
    shapes["data"] = json!({"shapes.v1.json": stored("shapes.v1.json")});
    site.api.apply(&shapes).ok();

    site.api.namespace("stored");
    let workload = site.api.apply(&deployment("api").within("stored")).ok();
    let diagnosis = owned(yaml(&stored("diagnosis.yaml")), &workload);
    site.api
        .post(
            "/apis/plimsoll.dev/v1alpha1/namespaces/stored/diagnoses",
            &diagnosis,
        )
        .ok();
    certificate
}

#[test]
fn an_upgrade_finds_the_policy_the_certificate_the_shapes_and_the_diagnoses_whole() {
    let site = Site::without_plimsoll();
    let chart_policy = json!({"checks": {"placement": "deny"}});
    site.node.install(
        &json!({"webhook": {"replicas": 0}, "watcher": {"replicas": 0}, "policy": chart_policy}),
    );
    let certificate = store_everything(&site);
    let secret = site.api.get(SECRET).ok();

    site.node.install(&json!({"policy": chart_policy}));
    site.await_rollout();
    assert_eq!(site.api.get(SECRET).ok()["data"], secret["data"]);
    assert!(site.api.ca_bundle().contains(&certificate));
    let ask = |workload: Value| site.api.dry_run(&workload.within("stored"));
    for (workload, words) in [
        (deployment("a").requests("cpu: 97"), "worker-2, has 96"),
        (deployment("b").pod("priorityClassName: x"), "[references]"),
        (deployment("c").pod("nodeSelector: {a: b}"), "[placement]"),
    ] {
        let reply = ask(workload);
        assert!(reply.message().contains(words), "{reply:?}");
    }
    assert!(ask(deployment("d").requests("cpu: 96")).is_ok());

    let diagnosis = eventually(
        "the stored diagnosis is taken over",
        || {
            let path = "/apis/plimsoll.dev/v1alpha1/namespaces/stored/diagnoses/deployment-api";
            site.api.get(path).ok()
        },
        |diagnosis| diagnosis["status"]["impact"] == "Recovered",
    );
    let before = &yaml(&stored("diagnosis.yaml"))["status"];
    let history = diagnosis["status"]["history"].as_array().unwrap();
    assert_eq!(history.last(), Some(&before["history"][0]));
    assert_eq!(history[history.len() - 2]["message"], before["message"]);
    site.plimsoll("why deploy/api -n stored")
        .run()
        .shows(0, &["requests cpu 32", "requests cpu 64"]);
    site.api
        .delete(&path_of(&deployment("api").within("stored")));
    site.uninstall();
}

#[test]
fn an_upgrade_finds_the_reports_and_the_autoscalers_whole() {
    // Both are forgotten with age, so their dates are moved to yesterday.
    let yesterday = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24);
    let stored = |name: &str| {
        std::fs::read_to_string(repository("tests/fixtures/stored-5064e9e").join(name))
            .unwrap()
            .replace("2026-12-31", &yesterday.strftime("%F").to_string())
    };
    let site = Site::without_plimsoll();
    site.node
        .install(&json!({"webhook": {"replicas": 0}, "watcher": {"replicas": 0}}));
    let mut memory = object("v1", "ConfigMap", "plimsoll-shapes").within("plimsoll");
    memory["data"] = json!({"autoscalers.v1.json": stored("autoscalers.v1.json")});
    site.api.apply(&memory).ok();
    site.api.namespace("reported");
    let report = yaml(&stored("report.yaml")).within("reported");
    let reports = "/apis/plimsoll.dev/v1alpha1/namespaces/reported/reports";
    site.api.post(reports, &report).ok();

    site.node.install(&json!({}));
    site.await_rollout();
    let large = deployment("large").requests("cpu: 97").within("reported");
    let reply = site.api.dry_run(&large);
    assert!(
        reply.is_ok() && reply.warnings.concat().contains("cluster-autoscaler"),
        "{reply:?}"
    );
    assert_eq!(site.api.apply(&large.requests("cpu: 10M")).code, 400);
    let entries = eventually(
        "a new entry has joined the stored one",
        || site.api.get(&format!("{reports}/plimsoll")).ok()["status"]["entries"].take(),
        |entries| entries[1].is_object(),
    );
    assert!(
        entries
            .as_array()
            .unwrap()
            .contains(&report["status"]["entries"][0]),
        "{entries}"
    );
    site.uninstall();
}
