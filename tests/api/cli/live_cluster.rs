//! `check`, `wait` and `why` against a live cluster, where no container has to run.

use std::process::Command;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, quota, workload};
use testbed::{ControlPlane, Run, eventually};

use crate::case::Case;

#[test]
fn a_snapshot_from_kubectl_gives_the_same_answers_as_the_cluster() {
    let mut case = Case::new();
    let cpus = |name: &str, replicas: usize| deployment(name).requests("cpu: 1").replicas(replicas);
    case.given([
        quota("cpu: 4"),
        cpus("other", 3),
        workload("DaemonSet", "agent").requests("cpu: 0, memory: 1Gi"),
    ]);
    case.await_used("cpu", "3");
    let input = json!([
        cpus("api", 2),
        cpus("other", 3),
        cpus("big", 1).requests("cpu: 500"),
        cpus("snug", 1).requests("memory: 32Gi")
    ])
    .to_string();
    let live = case
        .plimsoll("check -f - -o json")
        .feed(&input)
        .shows(1, &["quota-remaining", "node-size", "daemon-overhead"])
        .json();
    for kinds in [
        "nodes,quota,limits,deploy,rs,ds,pods",
        "nodes,quota,deploy,ds",
    ] {
        let snapshot = case.plane.scratch.write(
            "snapshot.yaml",
            case.kubectl(&format!("get {kinds} -o yaml"), &Value::Null)
                .stdout,
        );
        assert_eq!(
            case.plimsoll(&format!("check -f - -o json --cluster {snapshot}"))
                .feed(&input)
                .json()["findings"],
            live["findings"]
        );
    }
}

#[test]
fn an_audit_finds_existing_workloads_that_cannot_run() {
    let case = Case::with([
        quota("cpu: 400"),
        deployment("fine").requests("cpu: 1"),
        deployment("legacy").requests("cpu: 64"),
    ]);
    case.await_pods(2);
    case.plimsoll("check").run().shows(
        1,
        &[
            "Deployment \"legacy\"",
            "2 workloads checked: 1 denial, 0 warnings",
        ],
    );
    case.plimsoll("check -A")
        .run()
        .shows(1, &["Deployment \"legacy\""]);
    eventually(
        "why sees it",
        || case.plimsoll("why").run(),
        |outcome| outcome.code == 1,
    )
    .shows(1, &["deployment/legacy", "Blocked", "Unschedulable"]);
    case.plimsoll("why deploy/fine")
        .run()
        .shows(0, &["no failure so far, 0 of 1 pod working"]);
    case.plimsoll("why deploy/absent")
        .run()
        .shows(2, &["not found"]);
    case.plimsoll("wait deploy/absent")
        .run()
        .shows(2, &["not found"]);
    case.plimsoll("wait deploy/fine deployments.apps/legacy")
        .run()
        .shows(1, &["failed: Unschedulable", "fix:"]);
}

#[test]
fn someone_with_few_rights_is_told_what_was_left_out() {
    let case = Case::with([quota("cpu: 4"), deployment("stuck").requests("cpu: 5")]);
    let kubeconfig = case.tenant_kubeconfig("view");
    let as_dev = |arguments: &str, input: &Value| {
        case.plimsoll(&format!("{arguments} --kubeconfig {kubeconfig}"))
            .feed(input.to_string())
    };
    let over = deployment("api").requests("cpu: 64");
    let outcome = eventually(
        "the binding works",
        || as_dev("check -f -", &over),
        |outcome| outcome.stdout.contains("[quota]"),
    );
    assert!(
        !outcome
            .shows(1, &["no right to list nodes", ": node-size"])
            .stdout
            .contains("[node-size]")
    );
    as_dev("wait deploy/stuck", &Value::Null)
        .shows(1, &["QuotaExceeded", "no right to list nodes"]);
}

#[test]
fn status_does_not_praise_the_rights_of_a_watcher_that_is_not_installed() {
    let plane = ControlPlane::start();
    plane
        .aim(Command::new(env!("CARGO_BIN_EXE_plimsoll")), "status")
        .run()
        .shows(
            1,
            &[
                "install the chart",
                "not tested, because no watcher is installed",
            ],
        );
    Case::new()
        .plimsoll("status")
        .run()
        .shows(0, &["the watcher has every right"]);
}
