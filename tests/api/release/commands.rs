//! What `check`, `wait` and `why` say of Services, hooks and quotas in a live cluster.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object, quota, service, workload};
use testbed::{Run, eventually};

use crate::case::Case;

impl Case {
    /// Whether Kubernetes has given a Service an endpoint with a port.
    fn is_served(&self, name: &str) -> bool {
        let query = format!("endpointslices?labelSelector=kubernetes.io/service-name={name}");
        let slices = self.api.list(&self.path("discovery.k8s.io/v1", &query));
        slices
            .iter()
            .any(|it| it["endpoints"][0].is_object() && it["ports"][0]["port"].is_number())
    }

    fn patch_only_pod(&self, subresource: &str, patch: Value) {
        let name = self.await_pods(1)[0]["metadata"]["name"].take();
        let path = self.path("", &format!("pods/{}{subresource}", name.as_str().unwrap()));
        self.api.patch(&path, &patch).ok();
    }
}

#[test]
fn the_services_that_are_mentioned_are_those_that_kubernetes_gives_no_endpoint() {
    let of_release = |it: Value| it.with("metadata: {labels: {app.kubernetes.io/instance: shop}}");
    let named = |name: &str, port: &str, selector: &str| {
        of_release(service(name, port)).with(&format!("spec: {{selector: {{{selector}}}}}"))
    };
    let case = Case::with([
        of_release(deployment("api").container("ports: [{name: http, containerPort: 8080}]")),
        named("good", "{port: 80, targetPort: http}", "app: api"),
        named("leader", "{port: 8080}", "app: api, role: leader"),
        named("nobody", "{port: 8080}", "app: shop"),
        named("portless", "{port: 80, targetPort: web}", "app: api"),
        named(
            "datagrams",
            "{port: 80, targetPort: http, protocol: UDP}",
            "app: api",
        ),
        service("unrelated", "{port: 80}"),
    ]);
    let why = || case.plimsoll("why deploy/api -o json").run().json()["services"].take();
    assert_eq!(why(), json!([]), "the workload is not ready yet");

    case.start_pods("api", 1);
    case.patch_only_pod(
        "/status",
        json!({"status": {"podIP": "10.9.0.1", "podIPs": [{"ip": "10.9.0.1"}]}}),
    );
    case.patch_only_pod("", json!({"metadata": {"labels": {"role": "leader"}}}));
    eventually(
        "the others are served",
        || case.is_served("good") && case.is_served("leader"),
        |it| *it,
    );
    let broken = ["datagrams", "nobody", "portless"];
    assert!(!broken.iter().any(|name| case.is_served(name)));

    let names =
        |all: Value| Vec::from_iter(all.as_array().unwrap().iter().map(|it| it["name"].clone()));
    assert_eq!(names(why()), broken);
    let tenant = case.tenant_flag("view");
    let words = [
        "Service \"nobody\"",
        "Service \"portless\"",
        "Service \"datagrams\"",
    ];
    for command in ["why", "wait deploy/api --settle 0s"] {
        let text = case
            .plimsoll(&format!("{command} {tenant}"))
            .run()
            .shows(0, &words)
            .text();
        assert_eq!(text.matches("Service \"").count(), 3, "{text}");
    }
    let audit = case.plimsoll("check -o json").run().json()["findings"].take();
    assert_eq!(
        names(audit),
        ["datagrams", "nobody", "portless", "unrelated"]
    );
}

#[test]
fn a_hook_of_an_upgrade_cannot_use_the_account_that_the_upgrade_brings() {
    let mut case = Case::new();
    let hook = workload("Job", "migrate")
        .pod("serviceAccountName: migrator")
        .with("metadata: {annotations: {helm.sh/hook: pre-upgrade}}");
    let account = object("v1", "ServiceAccount", "migrator");
    let release = json!([account, hook, deployment("app")]);
    case.finds(release.clone(), &[]);
    case.put(deployment("app"));
    case.finds(
        release.clone(),
        &["this hook needs ServiceAccount \"migrator\", which Helm creates only after"],
    );
    case.put(account);
    case.finds(release, &[]);
}

#[test]
fn a_test_pod_that_pod_security_refuses_only_warns() {
    let case = Case::new();
    case.label_namespace("pod-security.kubernetes.io/enforce: restricted");
    let check = |events: &str| {
        let pod = workload("Pod", "test").with(&format!(
            "metadata: {{annotations: {{helm.sh/hook: {events}}}}}"
        ));
        case.plimsoll("check -f -").feed(pod.to_string())
    };
    eventually(
        "a deploy's hook is denied",
        || check("post-install").code,
        |code| *code == 1,
    );
    check("test").shows(
        0,
        &["violates PodSecurity", "this hook is no part of a deploy"],
    );
}

#[test]
fn check_warns_of_the_object_that_the_api_server_then_refuses() {
    let secret = |name: &str| object("v1", "Secret", name).with("stringData: {password: hunter2}");
    let case = Case::with([secret("old"), quota("count/secrets: 2")]);
    case.finds(json!([secret("old"), secret("a")]), &[]);
    case.finds(
        json!([secret("a"), secret("b")]),
        &["quota | warned", "takes count/secrets from 1 to 3"],
    );
    case.api.create(&case.place(secret("a"))).ok();
    assert!(
        case.api
            .create(&case.place(secret("b")))
            .message()
            .contains("exceeded quota")
    );
}
