//! The webhook's warnings about Services, StorageClasses, host ports and cordons.

use serde_json::Value;
use testbed::objects::{Edit, claim, deployment, node, object, service, volume, workload};
use testbed::{eventually, path_of};

use crate::case::Expect::{Allow, Warn};
use crate::case::placement::{claim_spec, mounting, stateful};
use crate::case::{Case, verify};

fn of_version(version: &str) -> Value {
    deployment("api").with(&format!(
        "spec: {{template: {{metadata: {{labels: {{version: {version}}}}}}}}}"
    ))
}

#[test]
fn an_update_that_takes_its_pods_out_of_a_service_warns_unless_the_service_came_first() {
    let selecting = |version: &str| {
        service("api", "{port: 80}").with(&format!("spec: {{selector: {{version: {version}}}}}"))
    };
    let mut case = Case::with([of_version("v1"), selecting("v1")]);
    case.expect(
        &of_version("v2"),
        Warn(
            "wiring",
            &["Service \"api\" selects its pods by version=v1"],
        ),
    );
    case.expect(
        &of_version("v1").with("spec: {template: {metadata: {labels: {team: a}}}}"),
        Allow,
    );
    case.expect(&deployment("other"), Allow);

    // As Helm does it: the Service, and at once the workload.
    for round in 2..12 {
        let version = format!("v{round}");
        case.put(selecting(&version));
        verify(&case.api.apply(&case.place(of_version(&version))), Allow);
    }
}

#[test]
fn a_claim_of_a_class_that_does_not_exist_warns_unless_a_volume_has_that_class() {
    let class =
        object("storage.k8s.io/v1", "StorageClass", "fast").with("provisioner: example.com/none");
    let mut case = Case::with([class, claim("data", "by-hand")]);
    let set = |class: &str| {
        stateful(
            1,
            &format!("{}, storageClassName: {class}", claim_spec("1Gi")),
        )
    };
    let absent = Warn("references", &["StorageClass \"by-hand\" does not exist"]);
    case.expect(&set("fast"), Allow);
    case.expect(
        &set("fats"),
        Warn("references", &["did you mean \"fast\"?"]),
    );
    case.expect(&set("by-hand"), absent);
    case.expect(&mounting(deployment("api"), "data"), absent);

    // The first volume goes to the claim that is waiting, and so serves no other.
    case.put(volume("first-by-hand", "by-hand"));
    let phase = || {
        case.api
            .get(&case.path("", "persistentvolumeclaims/data"))
            .body["status"]["phase"]
            .take()
    };
    eventually("the claim is bound", phase, |phase| phase == "Bound");
    case.restart_webhook();
    case.expect(&mounting(deployment("api"), "data"), Allow);
    case.expect(&set("by-hand"), absent);
    case.given([volume("second-by-hand", "by-hand")]);
    case.expect(&set("by-hand"), Allow);
}

#[test]
fn a_host_port_that_a_daemon_set_holds_warns_and_its_diagnosis_names_the_holder() {
    let on = |kind: &str, name: &str, port: &str| {
        workload(kind, name).container(&format!("ports: [{{containerPort: 9100, {port}}}]"))
    };
    let (same, first) = ("hostPort: 9100", on("DaemonSet", "first", "hostPort: 9100"));
    let mut case = Case::with([first.clone()]);
    case.await_daemons();
    let held = Warn(
        "placement",
        &["DaemonSet \"first\" holds host port 9100 on every node"],
    );
    case.expect(&on("DaemonSet", "second", same), held);
    case.expect(&on("Deployment", "second", same), held);
    case.expect(&on("DaemonSet", "second", "hostPort: 9101"), Allow);
    case.expect(
        &on("DaemonSet", "second", "hostPort: 9100, protocol: UDP"),
        Allow,
    );
    case.expect(&first.container("image: other:2"), Allow);

    let elsewhere = case
        .api
        .dry_run(&on("DaemonSet", "second", same).within("default"));
    verify(
        &elsewhere,
        Warn(
            "placement",
            &["a DaemonSet of another namespace holds host port 9100"],
        ),
    );
    assert!(!elsewhere.warnings[0].contains("first"));

    case.start_watcher();
    case.put(on("DaemonSet", "second", same));
    let message =
        case.await_diagnosis("second", "Blocked", "Unschedulable")["status"]["message"].take();
    assert!(
        message
            .as_str()
            .unwrap()
            .contains("of DaemonSet \"first\" holds host port 9100"),
        "{message}"
    );
}

#[test]
fn a_pod_whose_only_nodes_are_cordoned_warns() {
    let pooled = |name: &str| node(name, 8, "32Gi").with("metadata: {labels: {pool: a}}");
    let mut case = Case::with([
        pooled("a-1").with("spec: {unschedulable: true}"),
        pooled("a-2"),
    ]);
    let api = deployment("api").pod("nodeSelector: {pool: a}");
    case.expect(&api, Allow);
    case.api
        .patch(
            &path_of(&pooled("a-2")),
            &serde_json::json!({"spec": {"unschedulable": true}}),
        )
        .ok();
    case.restart_webhook();
    case.expect(
        &api,
        Warn(
            "placement",
            &[
                "every node that suits it is cordoned",
                "kubectl uncordon a-1",
            ],
        ),
    );
    case.expect(&deployment("api"), Allow);
    case.expect(&api.clone().pod("tolerations: [{operator: Exists}]"), Allow);
    case.expect(
        &workload("DaemonSet", "agent").pod("nodeSelector: {pool: a}"),
        Allow,
    );
    case.policy("capacity: {growth: elastic}");
    case.expect(&api, Allow);
}
