//! This version reads everything that version 0.1.0 stored.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object, owned, yaml};
use testbed::slowly::eventually;
use testbed::tls::self_signed;
use testbed::{Run, path_of, repository};

use crate::site::{SECRET, Site};

fn stored(name: &str) -> String {
    std::fs::read_to_string(repository("tests/fixtures/stored-0.1.0").join(name)).unwrap()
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
