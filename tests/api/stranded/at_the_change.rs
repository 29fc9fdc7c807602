//! The webhook's warning. Most changes are dry runs, so that each finds the same workloads.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, limit_range, object, quota, workload};
use testbed::{Reply, Run, eventually, path_of};

use super::{checkout, reading, settings};
use crate::case::placement::mounting;
use crate::case::{Case, repeat_if_slow};

impl Case {
    fn try_apply(&self, object: Value) -> Vec<String> {
        let object = self.place(object);
        allowed(repeat_if_slow(|| self.api.dry_run(&object)))
    }

    fn try_delete(&self, rest: &str) -> Vec<String> {
        let (path, options) = (self.path("", rest), json!({"dryRun": ["All"]}));
        allowed(repeat_if_slow(|| {
            self.api.send("DELETE", &path, "application/json", &options)
        }))
    }

    fn stranded_count(&self) -> f64 {
        let webhook = self.webhook.as_ref().unwrap();
        webhook.metric(&["plimsoll_findings_total", "stranded"])
    }

    fn reviews(&self) -> f64 {
        let webhook = self.webhook.as_ref().unwrap();
        webhook.metric(&["plimsoll_reviews_total", "/validate"])
    }
}

#[track_caller]
fn allowed(reply: Reply) -> Vec<String> {
    assert!(
        reply.is_ok() && reply.warnings.iter().all(|it| it.len() <= 256),
        "{reply:?}"
    );
    reply.warnings
}

/// Asserts that there is one warning for each text, in that order.
#[track_caller]
fn assert_warns(warnings: Vec<String>, texts: &[&str]) {
    let is_right = |(warning, text): (&String, &&str)| {
        warning.starts_with("[stranded] ") && warning.contains(text)
    };
    assert!(
        warnings.len() == texts.len() && warnings.iter().zip(texts).all(is_right),
        "{warnings:#?}"
    );
}

#[test]
fn a_quota_or_a_limit_range_that_would_refuse_a_replacement_is_warned_about() {
    let mut case = Case::new();
    case.run([
        checkout(),
        deployment("idle").replicas(0).requests("memory: 1Gi"),
    ]);
    let none = r#"[stranded] Deployment "checkout" runs 2 pods of 40Mi; under this quota none could be replaced"#;
    assert_warns(case.try_apply(quota("requests.memory: 32Mi")), &[none]);
    assert_warns(
        case.try_apply(quota("requests.memory: 79Mi")),
        &["not all could be replaced"],
    );
    assert_warns(case.try_apply(quota("requests.memory: 80Mi")), &[]);
    assert_warns(
        case.try_apply(quota("requests.cpu: 9")),
        &["has no cpu request"],
    );
    let scoped = quota("requests.memory: 1Mi").with("spec: {scopes: [Terminating]}");
    assert_warns(case.try_apply(scoped), &[]);
    assert_warns(
        case.try_apply(limit_range("max: {memory: 32Mi}")),
        &["under this LimitRange none could be replaced"],
    );
    assert_warns(case.try_apply(limit_range("max: {memory: 40Mi}")), &[]);
    assert_warns(
        case.try_apply(limit_range("default: {cpu: 9}")),
        &["the largest node"],
    );

    // Each of two workloads fits the lowered quota, but together they do not.
    case.run([deployment("search").requests("memory: 40Mi")]);
    case.put(quota("requests.memory: 1Gi"));
    assert_warns(
        case.try_apply(quota("requests.memory: 100Mi")),
        &["120Mi is in use", "120Mi is in use"],
    );
    assert_warns(case.try_apply(quota("requests.memory: 120Mi")), &[]);

    case.put(limit_range("defaultRequest: {cpu: 10m}"));
    assert_warns(case.try_delete("limitranges/bounds"), &[]);
    case.put(quota("requests.cpu: 9"));
    assert_warns(
        case.try_delete("limitranges/bounds"),
        &["checkout", "search"],
    );
}

#[test]
fn deleting_an_object_or_a_key_that_is_in_use_is_warned_about() {
    let account = |name| object("v1", "ServiceAccount", name);
    let mut case = Case::with([
        settings("used"),
        settings("unused"),
        settings("optional"),
        account("shop"),
        account("unused"),
    ]);
    case.bind_claim("data", "ReadWriteMany");
    case.bind_claim("unused", "ReadWriteMany");
    let lenient = deployment("lenient")
        .container("envFrom: [{configMapRef: {name: optional, optional: true}}]");
    let api = mounting(reading(deployment("api"), "used"), "data").pod("serviceAccountName: shop");
    let scaled_down = reading(deployment("idle").replicas(0), "unused");
    case.put(api.pod("nodeName: worker-1"));
    case.run([lenient, scaled_down]);
    case.start_pods("api", 1);
    case.put(reading(workload("CronJob", "nightly"), "used"));
    case.put(reading(workload("CronJob", "paused"), "used").with("spec: {suspend: true}"));

    let both = [
        r#"Deployment "api" runs 1 pod"#,
        r#"CronJob "nightly" runs on a schedule"#,
    ];
    assert_warns(case.try_delete("configmaps/used"), &both);
    assert_warns(
        case.try_delete("serviceaccounts/shop"),
        &[r#"ServiceAccount "shop" is missing"#],
    );
    assert_warns(
        case.try_delete("persistentvolumeclaims/data"),
        &[r#"PersistentVolumeClaim "data" is missing"#],
    );
    for harmless in [
        "configmaps/unused",
        "configmaps/optional",
        "serviceaccounts/unused",
        "serviceaccounts/default",
        "persistentvolumeclaims/unused",
    ] {
        assert_warns(case.try_delete(harmless), &[]);
    }
    assert_warns(
        case.try_apply(settings("used").with("data: {url: null}")),
        &[r#"the key "url""#; 2],
    );
    assert_warns(
        case.try_apply(settings("used").with("data: {spare: null}")),
        &[],
    );

    // The deletion goes ahead, whatever the policy says of the check. A running webhook would refuse this edit.
    case.webhook = None;
    case.policy("checks: {stranded: strict}");
    assert_warns(
        allowed(case.api.delete(&case.path("", "configmaps/used"))),
        &both,
    );
    assert_eq!(case.api.get(&case.path("", "configmaps/used")).code, 404);
    case.policy("checks: {stranded: ignore}");
    assert_warns(case.try_delete("serviceaccounts/shop"), &[]);
}

#[test]
fn writes_that_can_strand_nothing_never_reach_the_webhook() {
    let secret = object("v1", "Secret", "key");
    let mut case = Case::with([
        settings("used"),
        quota("pods: 5"),
        limit_range("max: {cpu: 1}"),
        secret,
    ]);
    case.run([reading(checkout(), "used")]);
    let labelled = |object: Value| object.with("metadata: {labels: {a: b}}");
    let before = case.reviews();
    for harmless in [
        settings("new"),
        settings("used").with("data: {url: other, more: c}"),
        settings("used").with("{data: {url: null}, binaryData: {url: YQ==}}"),
        quota("pods: 6"),
        labelled(quota("pods: 5")),
        labelled(limit_range("max: {cpu: 1}")),
        object("v1", "ServiceAccount", "new"),
    ] {
        assert_warns(case.try_apply(harmless), &[]);
    }
    assert_warns(case.try_delete("secrets/key"), &[]);
    assert_warns(case.try_delete("resourcequotas/team"), &[]);
    assert_eq!(case.reviews(), before);
    assert_warns(case.try_apply(quota("pods: 4")), &[]);
    assert!(case.reviews() > before);

    // With the webhook down and failurePolicy: Fail, these changes still go through.
    case.webhook = None;
    assert_warns(case.try_apply(quota("pods: 1")), &[]);
    assert_warns(case.try_delete("configmaps/used"), &[]);
}

#[test]
fn a_release_that_is_upgraded_or_uninstalled_and_a_namespace_that_is_deleted_say_nothing() {
    let mut case = Case::new();
    let (plane, namespace) = (case.plane, case.namespace.clone());
    let helm = |verb: &str, objects: &[Value]| {
        let chart = plane.scratch.chart(&namespace, objects);
        let chart = if objects.is_empty() { "" } else { &chart };
        let outcome = plane
            .helm(&format!("{verb} shop {chart} -n {namespace}"))
            .run()
            .shows(0, &[]);
        assert!(!outcome.text().contains("stranded"), "{}", outcome.text());
    };
    let account = object("v1", "ServiceAccount", "shop");
    let api = deployment("api").pod("serviceAccountName: shop");
    helm(
        "install",
        &[
            settings("used"),
            account.clone(),
            reading(api.clone(), "used"),
        ],
    );
    case.start_pods("api", 1);
    // A person who does the same to the release's ConfigMap is warned.
    assert_warns(case.try_delete("configmaps/used"), &["api"]);
    let edit = json!({"data": {"url": null}});
    assert_warns(
        allowed(
            case.api
                .patch(&case.path("", "configmaps/used?dryRun=All"), &edit),
        ),
        &["api"],
    );
    helm(
        "upgrade",
        &[settings("used").with("data: {url: null}"), account, api],
    );
    helm("uninstall", &[]);
    assert_eq!(case.stranded_count(), 2.0);

    // The namespace controller waits 5 s before it deletes anything, so the Deployment is still there.
    case.put(settings("kept"));
    case.run([reading(deployment("late"), "kept")]);
    let path = path_of(&object("v1", "Namespace", &namespace));
    let deleted = case.api.delete(&path).ok();
    assert_eq!(deleted["status"]["phase"], "Terminating");
    case.restart_webhook();
    assert_warns(case.try_delete("configmaps/kept"), &[]);
    let look = || {
        // No kubelet is here to confirm that the pods have stopped.
        case.api.delete(&case.path("", "pods"));
        case.api.get(&path)
    };
    eventually("it is gone", look, |it| it.code == 404);
    assert_eq!(case.stranded_count(), 0.0);
}

#[test]
fn ten_workloads_are_named_and_the_rest_are_counted() {
    let mut case = Case::with([settings("used")]);
    for index in 0..12 {
        case.put(reading(
            workload("CronJob", &format!("job-{index}")),
            "used",
        ));
    }
    let warnings = case.try_delete("configmaps/used");
    assert_eq!(
        (warnings.len(), warnings[10].contains("2 more workloads")),
        (11, true)
    );
}
