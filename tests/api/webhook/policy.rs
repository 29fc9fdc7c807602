//! The policy ConfigMap: what each admission key does, and how edits and invalid policies are handled.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object};
use testbed::{Run, eventually, free_port};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, verify};

const POLICY: &str = "/api/v1/namespaces/plimsoll/configmaps/plimsoll-policy";

fn oversized() -> Value {
    deployment("api").requests("cpu: 64")
}

#[test]
fn an_edit_reaches_every_replica_and_warn_mode_shows_what_would_be_denied() {
    let case = Case::new();
    let second = case.chart.replica(case.plane, free_port(), "").ready();
    case.api.set_policy("mode: warn").ok();
    eventually(
        "the other replica has it",
        || second.process.log(),
        |log| log.contains("\"mode\":\"Warn\""),
    );
    eventually(
        "the called replica has it",
        || case.api.dry_run(&case.place(oversized())),
        |reply| reply.is_ok(),
    );
    case.expect(
        &oversized().requests("cpu: 10M"),
        Warn("node-size", &["would be denied"]),
    );
    let webhook = case.webhook.as_ref().unwrap();
    assert_eq!(
        webhook.metric(&["plimsoll_findings_total", "node-size", "would-deny"]),
        2.0
    );
    let logged = |line: Value| {
        line["verdict"] == "would-deny"
            && line["workload"] == "Deployment \"api\""
            && line["user"] == "admin"
    };
    let lines = || {
        webhook
            .process
            .log()
            .lines()
            .filter(|line| logged(serde_json::from_str(line).unwrap_or_default()))
            .count()
    };
    eventually("both are logged", lines, |count| *count == 2);
    case.plimsoll("status").run().shows(0, &["mode is warn"]);
}

#[test]
fn each_admission_key_does_what_it_says() {
    let mut case = Case::new();
    let skipping =
        || oversized().with("metadata: {annotations: {plimsoll.dev/skip: 'quota, node-size'}}");
    case.expect(&skipping(), Warn("node-size", &["skipped"]));
    case.expect(&skipping().requests("cpu: 10M"), Deny("node-size", &[]));
    case.policy("allowSkip: false");
    case.expect(&skipping(), Deny("node-size", &[]));
    assert!(
        !case
            .api
            .dry_run(&case.place(skipping()))
            .message()
            .contains("skip")
    );

    case.policy("checks: {node-size: ignore, placement: deny, units: warn}");
    case.expect(&oversized(), Allow);
    case.expect(
        &deployment("api").pod("nodeSelector: {a: b}"),
        Deny("placement", &[]),
    );
    case.expect(&deployment("api").limits("memory: 1m"), Warn("units", &[]));

    case.policy("capacity: {growth: elastic, ceiling: {cpu: 100}}");
    case.expect(&oversized(), Warn("node-size", &["elastic"]));
    case.expect(
        &oversized().requests("cpu: 101"),
        Deny("node-size", &["ceiling is 100"]),
    );

    case.policy(&format!("exempt: {{namespaces: [{}]}}", case.namespace));
    case.expect(&oversized(), Allow);
    case.policy("exempt: {users: [jane]}");
    verify(
        &case.api.as_user("jane").dry_run(&case.place(oversized())),
        Allow,
    );
    verify(
        &case.api.as_user("joe").dry_run(&case.place(oversized())),
        Deny("node-size", &[]),
    );
    case.policy("exempt: {groups: ['system:masters']}");
    verify(&case.api.dry_run(&case.place(oversized())), Allow);

    case.api
        .apply(&object("v1", "Namespace", &case.namespace).with("metadata: {labels: {tier: dev}}"))
        .ok();
    case.policy("overrides: [{namespaceSelector: {matchLabels: {tier: dev}}, mode: warn}]");
    case.expect(&oversized(), Warn("node-size", &["would be denied"]));
    case.expect(&oversized().within("default"), Deny("node-size", &[]));
}

#[test]
fn a_bad_edit_is_refused_with_its_line_its_key_and_the_spelling() {
    let case = Case::new();
    let edit = object("v1", "ConfigMap", "plimsoll-policy")
        .with("data: {policy.yaml: \"mode: warn\\ncapacity:\\n  remeber: 1d\"}");
    let words = [
        "policy.yaml, line 3: capacity.remeber",
        "did you mean \"remember\"?",
    ];
    case.plane
        .kubectl("apply -n plimsoll -f -")
        .feed(edit.to_string())
        .shows(1, &words);
    assert!(
        case.api
            .patch(POLICY, &json!({"data": {"policy.yml": "mode: warn"}}))
            .message()
            .contains("did you mean \"policy.yaml\"?")
    );
    case.expect(&oversized(), Deny("node-size", &[]));
}

#[test]
fn a_setting_that_would_not_do_what_it_says_is_refused_and_one_that_is_stored_blocks_nothing() {
    let mut case = Case::new();
    let slips = [
        (
            json!({"data": {"mode": "warn"}}),
            "under the key policy.yaml",
        ),
        (
            json!({"data": {"policy.yaml": "capacity: {ceiling: {memory: 64m}}"}}),
            "64m would deny nearly every pod",
        ),
        (
            json!({"data": {"policy.yaml": null}, "binaryData": {"policy.yaml": "//4="}}),
            "save the file as UTF-8",
        ),
    ];
    for (edit, words) in &slips {
        let reply = case.api.patch(POLICY, edit);
        assert!(reply.message().contains(words), "{reply:?}");
    }
    case.policy("exempt: {namespaces: ['case-*']}");
    case.expect(&oversized(), Allow);
    case.expect(&oversized().within("default"), Deny("node-size", &[]));

    case.webhook = None;
    case.api
        .set_policy("{capacity: {ceiling: {memory: 64m}}, checks: {placement: deny}}")
        .ok();
    case.restart_webhook();
    case.expect(&deployment("api").requests("memory: 1Gi"), Allow);
    case.expect(
        &deployment("api").pod("nodeSelector: {a: b}"),
        Deny("placement", &[]),
    );
    case.plimsoll("status")
        .run()
        .shows(0, &["warning  policy", "capacity.ceiling.memory"]);
    let emergency = case
        .api
        .set_policy("{capacity: {ceiling: {memory: 64m}}, mode: warn}");
    assert!(
        emergency.is_ok() && emergency.warnings[0].contains("64m"),
        "{emergency:?}"
    );
}

#[test]
fn a_bad_policy_that_gets_in_changes_nothing_and_a_new_replica_only_warns() {
    let mut case = Case::new();
    case.policy("checks: {units: ignore}");
    // A second replica goes on watching while the one that guards the ConfigMap is down.
    let port = free_port();
    let survivor = case.chart.replica(case.plane, port, "").ready();
    case.webhook = None;
    case.api.set_policy("mode: off-for-now").ok();
    case.await_event("plimsoll", "InvalidPolicy", "off-for-now");
    assert_eq!(
        (
            survivor.metric(&["plimsoll_policy_errors_total"]),
            survivor.metric(&["plimsoll_policy_invalid"])
        ),
        (1.0, 1.0)
    );
    let mut direct = testbed::tls::Connection::open(
        &format!("127.0.0.1:{port}"),
        "127.0.0.1",
        &case.api.ca_bundle(),
    );
    let (_, answer) = direct.post(
        &case.api.secret_path("/validate"),
        &crate::case::review(&oversized().limits("memory: 1m")).to_string(),
    );
    assert!(
        answer.contains("\"allowed\":false") && !answer.contains("[units]"),
        "{answer}"
    );

    case.restart_webhook();
    case.expect(&oversized(), Warn("node-size", &["would be denied"]));
    case.plimsoll("status")
        .run()
        .shows(0, &["not in force", "line 1"]);
    assert!(
        case.api
            .patch(POLICY, &json!({"metadata": {"labels": {"a": "b"}}}))
            .is_ok()
    );

    let mut stored = case.api.get(POLICY).ok();
    case.api.delete(POLICY).ok();
    let with_none = eventually(
        "the defaults apply",
        || case.api.dry_run(&case.place(oversized())),
        |reply| !reply.is_ok(),
    );
    stored =
        stored.with("{metadata: {resourceVersion: null, uid: null}, data: {policy.yaml: null}}");
    case.api.create(&stored).ok();
    verify(&with_none, Deny("node-size", &[]));
}
