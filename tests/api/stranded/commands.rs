//! `check` and `why`, with no watcher running.

use serde_json::Value;
use testbed::objects::{Edit, deployment, limit_range, object, quota, workload};
use testbed::{Outcome, Run};

use super::{checkout, pool_node, reading, settings};
use crate::case::Case;

/// The `stranded` findings of a `check -o json` that exited with 0, each as `NAME: MESSAGE`.
#[track_caller]
fn stranded(outcome: Outcome) -> Vec<String> {
    let report = outcome.shows(0, &[]).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let own = findings.filter(|it| it["check"] == "stranded" && it["verdict"] == "warned");
    own.map(|it| {
        format!(
            "{}: {}",
            it["name"].as_str().unwrap(),
            it["message"].as_str().unwrap()
        )
    })
    .collect()
}

/// Asserts that there is one finding for each name, and that it has the text.
#[track_caller]
fn assert_found(found: Vec<String>, expected: &[(&str, &str)]) {
    let is_right = |(line, (name, text)): (&String, &(&str, &str))| {
        line.starts_with(&format!("{name}: ")) && line.contains(text)
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_right),
        "{found:#?}"
    );
}

fn secret(name: &str) -> Value {
    object("v1", "Secret", name).with("stringData: {password: hunter2}")
}

fn with_password(name: &str, secret: &str) -> Value {
    deployment(name).container(&format!(
        "env: [{{name: P, valueFrom: {{secretKeyRef: {{name: {secret}, key: password}}}}}}]"
    ))
}

#[test]
fn check_judges_the_running_workloads_against_the_input() {
    let mut case = Case::with([settings("used"), quota("requests.memory: 1Gi")]);
    let api = reading(checkout(), "used");
    case.run([api.clone()]);
    let check = |input: &[Value]| {
        let text = Vec::from_iter(input.iter().map(Value::to_string)).join("\n---\n");
        stranded(case.plimsoll("check -f - -o json").feed(text))
    };
    let tight = quota("requests.memory: 32Mi");
    let none = [(
        "checkout",
        "2 pods of 40Mi; after this apply none could be replaced",
    )];
    assert_found(check(std::slice::from_ref(&tight)), &none);
    assert_found(check(&[quota("requests.memory: 80Mi")]), &[]);
    // A quota that was exported from the cluster still has the old amounts in its status.
    assert_found(
        check(&[tight.clone().with("status: {hard: {requests.memory: 1Gi}}")]),
        &none,
    );
    assert_found(check(&[tight.clone(), api.clone()]), &none);
    assert_found(
        check(&[tight.clone(), api.clone().requests("memory: 16Mi")]),
        &[],
    );
    assert_found(
        check(&[limit_range("min: {memory: 64Mi}")]),
        &[("checkout", "LimitRange")],
    );
    assert_found(check(&[limit_range("max: {memory: 64Mi}")]), &[]);
    let without = |key: &str| settings("used").with(&format!("data: {{{key}: null}}"));
    assert_found(
        check(&[without("url")]),
        &[("checkout", r#"the key "url" of ConfigMap "used""#)],
    );
    assert_found(check(&[without("spare")]), &[]);
    assert_found(check(&[object("v1", "ConfigMap", "used")]), &[]);

    let file = case
        .plane
        .scratch
        .write(&format!("{}.json", case.namespace), tight.to_string());
    let place = format!("{file}:1: warning [stranded] Deployment \"checkout\"");
    let as_viewer = case.tenant_flag("view");
    case.plimsoll(&format!("check -f {file} --strict {as_viewer}"))
        .run()
        .shows(1, &[&place]);
}

#[test]
fn check_says_what_could_not_run_again_without_an_object_or_some_nodes() {
    let nodes =
        [("a-1", "a"), ("a-2", "a"), ("b-1", "b")].map(|(name, pool)| pool_node(name, pool));
    let priority = object("scheduling.k8s.io/v1", "PriorityClass", "pressing").with("{value: 1}");
    let objects = [
        settings("used"),
        settings("unused"),
        secret("db"),
        secret("registry"),
        object("v1", "ServiceAccount", "shop"),
        priority,
    ];
    let mut case = Case::with_nodes(nodes.into_iter().chain(objects));
    let on = |object: Value, pool: &str| object.pod(&format!("nodeSelector: {{pool: {pool}}}"));
    case.run([
        on(reading(deployment("on-a"), "used"), "a")
            .pod("{serviceAccountName: shop, priorityClassName: pressing}"),
        on(with_password("on-b", "db"), "b").pod("imagePullSecrets: [{name: registry}]"),
        deployment("anywhere"),
    ]);
    case.put(on(workload("DaemonSet", "agent"), "b"));
    case.await_daemons();
    let check = |flags: &str| case.plimsoll(&format!("check {flags} -o json")).run();
    for (flags, expected) in [
        ("--without node/a-1", &[][..]),
        (
            "--without node/b-1",
            &[(
                "on-b",
                "without node/b-1 it could not be replaced: no node matches pool=b",
            )],
        ),
        (
            "--without node/a-1 --without node/a-2",
            &[("on-a", "pool=a")],
        ),
        (
            "--without-nodes pool=a",
            &[("on-a", "without the nodes with pool=a")],
        ),
        (
            "--without-nodes pool",
            &[("anywhere", "no node is left"), ("on-a", ""), ("on-b", "")],
        ),
        (
            "--without cm/used",
            &[("on-a", r#"ConfigMap "used" is missing"#)],
        ),
        ("--without configmap/unused", &[]),
        (
            "--without secret/db",
            &[("on-b", r#"Secret "db" is missing"#)],
        ),
        (
            "--without secret/registry",
            &[("on-b", "image pull Secret")],
        ),
        ("--without sa/shop", &[("on-a", r#"ServiceAccount "shop""#)]),
        (
            "--without priorityclass/pressing",
            &[("on-a", r#"PriorityClass "pressing""#)],
        ),
    ] {
        assert_found(stranded(check(flags)), expected);
    }
    check("--without node/b-1 --strict").shows(1, &[]);
    check("--without node/b-2").shows(2, &["does not have node/b-2"]);
    check("--without-nodes pool=z").shows(2, &["does not have the nodes with pool=z"]);
    check("--without cm/usd").shows(2, &["cm/usd is not found"]);
    check("--without service/api").shows(2, &["the kind must be"]);
    check(&format!("--without node/b-1 {}", case.tenant_flag("view")))
        .shows(2, &["nodes could not be listed"]);

    // The same question can be put to a file.
    let file = case
        .plane
        .kubectl(&format!("get nodes,deploy -n {} -o yaml", case.namespace))
        .succeed();
    let file = case
        .plane
        .scratch
        .write(&format!("{}.yaml", case.namespace), file);
    assert_found(
        stranded(check(&format!("--without node/b-1 --cluster {file}"))),
        &[("on-b", "pool=b")],
    );
}

#[test]
fn an_audit_and_why_see_secrets_and_keys_with_the_users_rights() {
    let mut case = Case::with([
        settings("used"),
        secret("gone"),
        secret("emptied"),
        secret("whole"),
    ]);
    let users = ["gone", "emptied", "whole"].map(|name| with_password(name, name));
    case.run(
        users
            .into_iter()
            .chain([reading(deployment("keyless"), "used")]),
    );
    assert_found(stranded(case.plimsoll("check -o json").run()), &[]);
    case.plimsoll("why")
        .run()
        .shows(0, &["No workload has a problem"]);

    case.api.delete(&case.path("", "secrets/gone")).ok();
    case.api
        .patch(
            &case.path("", "secrets/emptied"),
            &serde_json::json!({"data": null}),
        )
        .ok();
    case.put(settings("used").with("data: {url: null}"));
    let expected = [
        ("emptied", r#"the key "password" of Secret"#),
        ("gone", r#"Secret "gone""#),
        ("keyless", r#"the key "url""#),
    ];
    assert_found(stranded(case.plimsoll("check -o json").run()), &expected);
    let listed = case.plimsoll("why").run().shows(
        0,
        &[
            "deployment/emptied",
            "deployment/gone",
            "deployment/keyless",
            "AtRisk",
        ],
    );
    assert!(!listed.text().contains("whole") && !listed.text().contains("hunter2"));
    case.plimsoll("why deploy/gone")
        .run()
        .shows(0, &["AtRisk (ConfigMissing)", "create it again"]);
    case.plimsoll("why deploy/whole")
        .run()
        .shows(0, &["nothing is wrong"]);

    // The role view may read ConfigMaps but not Secrets, and is told so once.
    let viewer = case
        .plimsoll(&format!("why {}", case.tenant_flag("view")))
        .run()
        .shows(0, &["deployment/keyless", "secrets"]);
    assert!(
        !viewer.text().contains("deployment/gone")
            && viewer.text().matches("no right").count() == 1,
        "{}",
        viewer.text()
    );
}
