//! `plimsoll wait --release NAME -- helm ...`, with no watcher to end anything.

use std::process::Command;

use serde_json::{Value, json};
use testbed::objects::{Edit, claim, deployment, service, workload};
use testbed::{Process, Run, eventually, holds_for, times, tool};

use crate::case::{BINARY, Case};

struct Pipeline {
    case: Case,
    helm: String,
    kubeconfig: String,
}

/// A good Deployment. It names its service account explicitly, because Helm 3 does not remove a field
/// that only a failed revision added.
fn app() -> Value {
    deployment("app").pod("serviceAccountName: default")
}

fn doomed(workload: Value) -> Value {
    workload.pod("serviceAccountName: absent")
}

/// A hook Job that has no label to name its release.
fn hook(name: &str) -> Value {
    workload("Job", name).with("metadata: {annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}")
}

impl Pipeline {
    /// A pipeline with only the `edit` role, which uses the Helm of this set of tools.
    fn new(tools: &str) -> Self {
        let case = Case::new();
        Self {
            helm: tool(tools, "helm").get_program().to_str().unwrap().into(),
            kubeconfig: case.tenant_kubeconfig("edit"),
            case,
        }
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = self.case.plane.aim(Command::new(program), arguments);
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    fn start(&self, words: &[&str]) -> Process {
        let mut wait = self.command(BINARY, "wait --release app --grace 1s --settle 0s --");
        self.case.plane.scratch.spawn(wait.args(words))
    }

    fn upgrade_line(&self, objects: &[Value], flags: &str) -> String {
        format!(
            "{} upgrade --install app {} --wait --timeout 10m {flags}",
            self.helm,
            self.case.plane.scratch.chart(&self.case.namespace, objects)
        )
    }

    fn upgrade(&self, objects: &[Value], flags: &str) -> Process {
        self.start(&Vec::from_iter(
            self.upgrade_line(objects, flags).split_whitespace(),
        ))
    }

    fn hook_pod(&self, name: &str) -> Value {
        let pods = || {
            self.case.api.list(
                &self
                    .case
                    .path("", &format!("pods?labelSelector=app={name}")),
            )
        };
        eventually("the hook's pod is bound", pods, |pods| {
            pods.iter().any(|pod| pod["spec"]["nodeName"].is_string())
        })
        .remove(0)
    }

    fn finish_hook(&self, name: &str) {
        let path = format!(
            "pods/{}/status",
            self.hook_pod(name)["metadata"]["name"].as_str().unwrap()
        );
        self.case
            .api
            .patch(
                &self.case.path("", &path),
                &json!({"status": {"phase": "Succeeded"}}),
            )
            .ok();
    }

    /// Asserts how the wait exits, and the status that the release's last revision has at that moment.
    #[track_caller]
    fn ends(&self, mut wait: Process, code: i32, status: &str, words: &[&str]) {
        let (exit, log) = eventually(
            "the wait ends",
            || (wait.exit(), wait.log()),
            |(exit, _)| exit.is_some(),
        );
        let records = self
            .case
            .api
            .list(&self.case.path("", "secrets?labelSelector=owner=helm"));
        let last = &records.last().unwrap()["metadata"]["labels"]["status"];
        assert_eq!((exit, last.as_str()), (Some(code), Some(status)), "{log}");
        assert!(
            words.iter().all(|word| log.contains(word)),
            "{words:?} in {log}"
        );
    }
}

fn ends_what_is_doomed_and_nothing_else(pipeline: &Pipeline, atomic: &str) {
    let app = app();
    let good = pipeline.upgrade(&[app.clone(), hook("first")], "");
    pipeline.finish_hook("first");
    pipeline.case.start_pods("app", 1);
    pipeline.ends(
        good,
        0,
        "deployed",
        &["STATUS: deployed", "deployment/app: ready"],
    );

    let broken = [doomed(app.clone())];
    let cause = ["deployment/app: failed: ", "cause:", "interrupting"];
    pipeline.ends(pipeline.upgrade(&broken, ""), 1, "failed", &cause);

    // The workload is still doomed while the hook of the upgrade that fixes it runs.
    let mut fix = pipeline.upgrade(&[app.clone(), hook("slow")], "");
    pipeline.case.start_pod(&pipeline.hook_pod("slow"));
    holds_for(times(2, 20) as u64, || {
        assert!(
            fix.exit().is_none() && !fix.log().contains("deployment/app"),
            "{}",
            fix.log()
        )
    });
    pipeline.finish_hook("slow");
    pipeline.ends(fix, 0, "deployed", &["deployment/app: ready"]);

    // The interrupt kills the script at once, and the wait must go on until Helm has rolled back.
    let script = format!("{}; echo went on", pipeline.upgrade_line(&broken, atomic));
    pipeline.ends(
        pipeline.start(&["sh", "-c", &script]),
        1,
        "deployed",
        &[cause[0], "has been rolled back"],
    );

    let hooked = pipeline.upgrade(&[app.clone(), doomed(hook("stuck"))], "");
    pipeline.ends(hooked, 1, "failed", &["job/stuck: failed: ", "\"absent\""]);

    let cancelled = pipeline.upgrade(&[app, hook("endless")], "");
    pipeline.case.start_pod(&pipeline.hook_pod("endless"));
    cancelled.signal("INT");
    pipeline.ends(cancelled, 1, "failed", &["has been cancelled"]);
    pipeline.finish_hook("endless");
}

#[test]
fn helm_3_is_interrupted_only_when_doomed_and_never_in_a_rollback() {
    let pipeline = Pipeline::new("helm3");
    ends_what_is_doomed_and_nothing_else(&pipeline, "--atomic");
    pipeline
        .command(BINARY, "wait --release app")
        .run()
        .shows(1, &["the release app has the status failed"]);

    let mut rollback = pipeline.start(&[
        &pipeline.helm,
        "rollback",
        "app",
        "2",
        "--wait",
        "--timeout",
        "3m",
    ]);
    eventually(
        "the wait lets the rollback go on",
        || (rollback.exit(), rollback.log()),
        |(_, log)| log.contains("Helm is rolling back"),
    );
    pipeline
        .case
        .api
        .patch(&pipeline.case.path("apps/v1", "deployments/app"), &app())
        .ok();
    pipeline.ends(rollback, 0, "deployed", &["Rollback was a success"]);

    let viewer = pipeline.case.tenant_kubeconfig("view");
    let as_viewer = pipeline
        .case
        .plimsoll(&format!(
            "wait --release app --settle 0s --kubeconfig {viewer}"
        ))
        .run();
    as_viewer.shows(
        0,
        &["no right to read Helm's record", "deployment/app: ready"],
    );

    // An upgrade that changes nothing, of a workload that was doomed before.
    let broken = doomed(app());
    pipeline
        .case
        .api
        .patch(&pipeline.case.path("apps/v1", "deployments/app"), &broken)
        .ok();
    let is_seen =
        |live: &Value| live["status"]["observedGeneration"] == live["metadata"]["generation"];
    eventually(
        "its controller has seen it",
        || pipeline.case.deployment("app"),
        is_seen,
    );
    pipeline.ends(
        pipeline.upgrade(&[broken], ""),
        1,
        "failed",
        &["deployment/app: failed"],
    );
}

#[test]
fn helm_4_is_interrupted_only_when_doomed_and_can_be_followed_by_a_separate_wait() {
    let pipeline = Pipeline::new("kubernetes");
    ends_what_is_doomed_and_nothing_else(&pipeline, "--rollback-on-failure");

    let labelled =
        doomed(hook("labelled")).with("metadata: {labels: {app.kubernetes.io/instance: app}}");
    let line = pipeline.upgrade_line(&[app(), labelled], "");
    let (helm, arguments) = line.split_once(' ').unwrap();
    let _helm = pipeline
        .case
        .plane
        .scratch
        .spawn(&mut pipeline.command(helm, arguments));
    let job = || {
        pipeline
            .case
            .api
            .get(&pipeline.case.path("batch/v1", "jobs/labelled"))
            .code
    };
    eventually("the hook is made", job, |code| *code == 200);
    for kubeconfig in [
        &pipeline.kubeconfig,
        &pipeline.case.tenant_kubeconfig("view"),
    ] {
        let mut wait = pipeline.case.plimsoll(&format!(
            "wait --release app --grace 0s --kubeconfig {kubeconfig}"
        ));
        wait.run().shows(1, &["job/labelled: failed: "]);
    }
}

#[test]
fn a_wait_says_that_helm_is_waiting_for_a_load_balancer_or_a_claim() {
    let pipeline = Pipeline::new("helm3");
    let balanced = |name: &str| service(name, "{port: 80}").with("spec: {type: LoadBalancer}");
    pipeline
        .case
        .api
        .create(&pipeline.case.place(balanced("foreign")))
        .ok();
    let wait = pipeline.upgrade(
        &[
            app(),
            balanced("app"),
            service("inner", "{port: 80}"),
            claim("data", "absent"),
        ],
        "",
    );
    pipeline.case.start_pods("app", 1);
    let words = [
        "Service \"app\" has no address",
        "PersistentVolumeClaim \"data\" is not bound",
    ];
    let log = eventually(
        "both are named",
        || wait.log(),
        |log| words.iter().all(|it| log.contains(it)),
    );
    assert_eq!(log.matches("Helm is still waiting").count(), 2, "{log}");
    wait.signal("INT");
    pipeline.ends(wait, 1, "failed", &[]);
}
