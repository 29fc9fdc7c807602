//! The command line with a tenant's rights, and with kubectl's connection flags.

use std::process::Command;

use serde_json::{Value, json};
use testbed::Run;
use testbed::objects::{Edit, deployment, quota, workload};

use crate::case::{BINARY, Case};

#[test]
fn with_edit_rights_check_gives_the_answers_that_an_admin_gets() {
    let mut case = Case::new();
    let hook =
        workload("Job", "migrate").with("metadata: {annotations: {helm.sh/hook: pre-upgrade}}");
    case.given([
        deployment("moved").pod("nodeSelector: {disk: tape}"),
        hook.clone(),
    ]);
    let editor = case.tenant_flag("edit");
    let input = json!([
        deployment("fine").requests("cpu: 1"),
        deployment("huge").requests("cpu: 500"),
        deployment("lost").pod("nodeSelector: {disk: ssd}"),
        deployment("moved"),
        hook.requests("cpu: 9"),
    ]);
    let check = |flags: &str| {
        case.plimsoll(&format!("check -f - -o json {flags}"))
            .feed(format!("{input:#}"))
    };
    let summaries = |report: &Value| -> Vec<Value> {
        let findings = report["findings"].as_array().unwrap().iter();
        findings
            .map(|it| json!([it["name"], it["check"], it["verdict"], it["message"]]))
            .collect()
    };
    let of_tenant = check(&editor)
        .shows(1, &["the installed webhook was asked"])
        .json();
    let of_admin = check("").shows(1, &[]).json();
    assert_eq!(summaries(&of_tenant), summaries(&of_admin));
    assert_eq!(
        (summaries(&of_admin).len(), &of_tenant["findings"][0]),
        (3, &of_admin["findings"][0])
    );

    case.policy("mode: warn");
    let huge = deployment("huge").requests("cpu: 10M").to_string();
    case.plimsoll(&format!("check -f - {editor}"))
        .feed(huge)
        .shows(0, &["(would be denied)"]);
}

#[test]
fn a_quota_in_the_input_counts_though_the_webhook_has_not_seen_it() {
    let case = Case::with([quota("cpu: 2")]);
    let editor = case.tenant_flag("edit");
    let api = deployment("api").requests("cpu: 1").replicas(4);
    let check = |input: Value| {
        case.plimsoll(&format!("check -f - {editor}"))
            .feed(input.to_string())
    };
    check(api.clone()).shows(1, &["denied [quota]"]);
    check(json!([api, quota("cpu: 8")])).shows(0, &["0 denials, 0 warnings"]);
}

#[test]
fn check_names_what_it_could_not_read_and_fails_if_it_could_read_nothing() {
    let case = Case::new();
    let viewer = case.tenant_flag("view");
    let huge = deployment("huge").requests("cpu: 500").to_string();
    let check = |flags: &str| case.plimsoll(&format!("check -f - {flags}")).feed(&huge);
    check(&viewer).shows(
        0,
        &[
            "no right to list nodes",
            "the webhook could not be asked",
            "cannot patch",
        ],
    );
    check("--as stranger").shows(2, &["nothing of the cluster could be looked at"]);
    case.plimsoll("check --as stranger")
        .run()
        .shows(2, &["0 workloads checked"]);
}

#[test]
fn status_tells_a_tenant_whether_their_applies_are_judged() {
    let mut case = Case::new();
    let [editor, viewer] = ["edit", "view"].map(|role| case.tenant_flag(role));
    let status = |case: &Case, flag: &str, code: i32, words: &[&str]| {
        let text = case
            .plimsoll(&format!("status {flag}"))
            .run()
            .shows(code, words)
            .text();
        assert_eq!(text.contains("BROKEN"), code != 0, "{text}");
        assert!(
            !text.contains("defaults apply") && !text.contains("not running"),
            "{text}"
        );
    };
    let own = format!(
        "your applies in the namespace {} are judged, and can be denied",
        case.namespace
    );
    status(&case, &editor, 0, &["ok       dry run", &own]);
    status(
        &case,
        &viewer,
        0,
        &["were not tested, because you may not apply"],
    );
    case.policy("mode: warn");
    status(&case, &editor, 0, &["are judged, and only get warnings"]);
    case.policy("exempt: {groups: ['system:serviceaccounts']}");
    status(
        &case,
        &editor,
        0,
        &["are not judged, because the policy exempts them"],
    );
    case.webhook = None;
    status(&case, &editor, 1, &["are refused"]);
}

#[test]
fn check_with_no_argument_audits_the_current_namespace() {
    let case = Case::with([deployment("huge").requests("cpu: 500").within("default")]);
    let bare = case.plane.aim(Command::new(BINARY), "check").run();
    bare.shows(1, &["Deployment \"huge\""]);
    case.plimsoll("check")
        .run()
        .shows(0, &["0 workloads checked"]);
}

#[test]
fn kubectls_flags_can_replace_a_kubeconfig() {
    let case = Case::new();
    let config: Value =
        serde_json::from_slice(&std::fs::read(&case.plane.kubeconfig).unwrap()).unwrap();
    let (token, url) = (
        config["users"][0]["user"]["token"].as_str().unwrap(),
        &case.api.url,
    );
    let authority = format!(
        "--certificate-authority {}",
        case.plane.scratch.path("server.crt")
    );
    let why = |flags: &str| {
        let arguments = format!("why -n {} --server {url} {flags}", case.namespace);
        Command::new(BINARY)
            .env_clear()
            .env("HOME", "/nonexistent")
            .args(arguments.split(' '))
            .run()
    };
    why(&format!("--token {token} {authority} --request-timeout 20")).shows(0, &["No workload"]);
    why(&format!(
        "--token {token} --insecure-skip-tls-verify --request-timeout 0"
    ))
    .shows(0, &["No workload"]);
    why(&format!(
        "--token {token} {authority} --tls-server-name other"
    ))
    .shows(2, &["certificate"]);
    why(&format!("--token wrong {authority}")).shows(2, &["Unauthorized"]);
    case.plimsoll("policy --as someone")
        .run()
        .shows(2, &["cannot read the policy", "\"someone\""]);
    case.plimsoll("policy --as someone --as-group system:masters")
        .run()
        .shows(0, &["enforce"]);
}

#[test]
fn policy_tells_where_each_value_comes_from() {
    let mut case = Case::new();
    case.label_namespace("tier: dev");
    case.policy(
        "checks: {quota: warn}\noverrides:\n- namespaceSelector: {matchLabels: {tier: dev}}\n  mode: warn\n  diagnose: {patience: {update: 5m}}\n\
         - {namespaceSelector: {matchLabels: {tier: prod}}, checks: {quota: strict}}",
    );
    let values = |mut command: Command| {
        let all = command.run().shows(0, &[]).json()["values"].take();
        [
            "mode",
            "checks.quota",
            "diagnose.patience.update",
            "diagnose.patience.install",
        ]
        .map(|key| {
            let found = all
                .as_array()
                .unwrap()
                .iter()
                .find(|value| value["key"] == key)
                .unwrap();
            format!(
                "{} from {}",
                found["value"].as_str().unwrap(),
                found["source"].as_str().unwrap()
            )
        })
    };
    assert_eq!(
        values(case.plimsoll("policy -o json")),
        [
            "warn from policy.yaml:4 (overrides[0])",
            "warn from policy.yaml:1",
            "5m from policy.yaml:5 (overrides[0])",
            "never from default"
        ]
    );
    assert_eq!(
        values(case.plane.aim(Command::new(BINARY), "policy -o json")),
        [
            "enforce from default",
            "warn from policy.yaml:1",
            "1m30s from default",
            "never from default"
        ]
    );
}
