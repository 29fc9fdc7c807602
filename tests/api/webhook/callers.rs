//! Only the API server gets a review judged, and it sends only the pods that could be protected.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, owned, quota, workload};
use testbed::{Run, eventually};

use super::http::connect;
use crate::case::Expect::Deny;
use crate::case::{Case, review};

const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/plimsoll";
const SECRETS: &str = "plimsoll.dev/path-secrets";

/// The answer to a review of a Deployment that exceeds the quota of the test's namespace.
fn ask(case: &Case, path: &str, name: &str) -> Value {
    let mut review = review(&deployment(name).requests("cpu: 3"));
    review["request"]["namespace"] = case.namespace.as_str().into();
    let (code, answer) = connect(case).post(path, &review.to_string());
    assert_eq!(code, 200, "{answer}");
    serde_json::from_str::<Value>(&answer).unwrap()["response"].take()
}

#[test]
fn a_caller_without_the_secret_learns_nothing_and_leaves_no_record() {
    let case = Case::with([quota("cpu: 2")]);
    let of_other_registration = case
        .api
        .secret_path("/mutate")
        .replace("mutate", "validate");
    let guessed = format!("/validate/{}", "0".repeat(32));
    for path in [
        "/",
        "/validate",
        "/validate/",
        "/mutate",
        &guessed,
        &of_other_registration,
    ] {
        assert_eq!(
            ask(&case, path, "forged"),
            json!({"uid": "u-1", "allowed": true}),
            "{path}"
        );
    }
    assert_eq!(
        ask(&case, &case.api.secret_path("/validate"), "genuine")["allowed"],
        false
    );

    let report = || {
        case.api
            .get(&case.path("plimsoll.dev/v1alpha1", "reports/plimsoll"))
            .body
            .to_string()
    };
    let report = eventually("the genuine one is recorded", report, |it| {
        it.contains("genuine")
    });
    let webhook = case.webhook.as_ref().unwrap();
    assert!(!report.contains("forged") && !webhook.process.log().contains("forged"));
    assert_eq!(
        webhook.metric(&["plimsoll_reviews_total", "\"unknown\""]),
        6.0
    );

    let secret = case
        .api
        .secret_path("/validate")
        .split_off("/validate/".len());
    let status = case.plimsoll("status").run().shows(0, &[]).text();
    for text in [status, webhook.process.log(), webhook.metrics()] {
        assert!(!text.contains(&secret));
    }
    case.kubectl("get plrep", &Value::Null)
        .shows(0, &["plimsoll"]);
}

#[test]
fn a_rotation_lets_nothing_through_and_the_second_one_retires_the_old_secret() {
    let case = Case::with([quota("cpu: 2")]);
    let first = case.api.secret_path("/validate");
    for is_still_accepted in [true, false] {
        let before = case.api.secret_path("/validate");
        let stored = case.api.get(VALIDATING).ok()["metadata"]["annotations"][SECRETS].take();
        let aged = format!(
            "2020-01-01T00:00:00Z {}",
            stored.as_str().unwrap().split_once(' ').unwrap().1
        );
        case.api
            .patch(
                VALIDATING,
                &json!({"metadata": {"annotations": {SECRETS: aged}}}),
            )
            .ok();
        let observe = || {
            let reply = case
                .api
                .dry_run(&case.place(deployment("api").requests("cpu: 3")));
            crate::case::verify(&reply, Deny("quota", &[]));
            (
                case.api.secret_path("/validate"),
                ask(&case, &first, "api")["allowed"] == false,
            )
        };
        eventually("it has rotated", observe, |(path, is_accepted)| {
            *path != before && *is_accepted == is_still_accepted
        });
    }
}

#[test]
fn an_apply_that_resets_a_path_meets_no_conflict_and_refuses_nothing() {
    let case = Case::new();
    let (path, url) = (
        case.api.secret_path("/validate"),
        format!("https://127.0.0.1:{}/validate", case.chart.port),
    );
    let reset = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "plimsoll"}, "webhooks": [{"name": "workloads.plimsoll.dev", "clientConfig": {"url": url}}],
    });
    case.kubectl("apply --server-side --field-manager another -f -", &reset)
        .shows(0, &[]);
    let observe = || {
        case.api.dry_run(&case.place(deployment("good"))).ok();
        case.api.secret_path("/validate")
    };
    eventually("the path is restored", observe, |now| *now == path);
    crate::case::await_calls(case.api);
}

#[test]
fn a_servers_pod_is_not_sent_until_a_rule_selects_it() {
    let mut case = Case::new();
    let pod_of = |version: &str, kind: &str, tier: &str| {
        let owner =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x", "uid": "u"}});
        owned(workload("Pod", "p"), &owner).with(&format!("metadata: {{labels: {{tier: {tier}}}}}"))
    };
    // Returns whether the webhook was called, and whether it protected the pod.
    let send = |case: &Case, pod: &Value| {
        let calls = || {
            case.webhook
                .as_ref()
                .unwrap()
                .metric(&["plimsoll_reviews_total", "\"/mutate\""])
        };
        let (before, stored) = (calls(), case.api.dry_run(&case.place(pod.clone())).ok());
        (
            calls() > before,
            stored["metadata"]["labels"]["plimsoll.dev/protected"] == "true",
        )
    };
    let (cache, web) = (
        pod_of("apps/v1", "StatefulSet", "cache"),
        pod_of("apps/v1", "ReplicaSet", "web"),
    );
    for pod in [
        &cache,
        &web,
        &pod_of("apps/v1", "DaemonSet", "a"),
        &workload("Pod", "bare"),
    ] {
        eventually(
            "it is not sent",
            || send(&case, pod),
            |it| *it == (false, false),
        );
    }
    assert_eq!(send(&case, &pod_of("batch/v1", "Job", "a")), (true, true));

    case.policy("overrides: [{namespaceSelector: {}, protect: {rules: [{podSelector: {matchLabels: {tier: cache}}}]}}]");
    eventually(
        "it is protected",
        || send(&case, &cache),
        |it| *it == (true, true),
    );
    assert_eq!(send(&case, &web), (false, false));
}
