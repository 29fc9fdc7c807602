//! Unmodified deploy tools give up on a doomed update, and pass its fix and its rollback at the first try.

use std::sync::LazyLock;

use serde_json::{Value, json};
use testbed::failures::running;
use testbed::objects::{Edit, object, workload};
use testbed::slowly::eventually;
use testbed::{ArgoCd, BUSYBOX, Outcome, Run, Tofu, repository, times, tool};

use crate::stage::{CLUSTER, Stage};

const WORKS: &str = "exec httpd -f -p 80";
const CRASHES: &str = "exit 1";
const CAUSE: &str = "exits with code 1";
/// Only a signal can bring these words within a tool's timeout: the real deadline is ten minutes.
const DEADLINE: &str = "exceeded its progress deadline";

static ARGO_CD_WITH_HEALTH_CHECK: LazyLock<ArgoCd> =
    LazyLock::new(|| ArgoCd::start_with_health_check(&CLUSTER.node.plane, "argocd-with-check"));

/// Only a doomed revision is impatient: on a busy machine, one that works may need longer to be ready.
fn annotations(script: &str) -> Value {
    if script.starts_with(CRASHES) {
        json!({"plimsoll.dev/patience": "5s"})
    } else {
        json!({})
    }
}

/// Without the probe, a container could be Ready for the moment before it exits, and count as rolled out.
fn app(kind: &str, name: &str, script: &str) -> Value {
    running(workload(kind, name), script)
        .with(&format!(
            "metadata: {{annotations: {}}}",
            annotations(script)
        ))
        .container("readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}")
}

/// `deploy` is given the container's script, and `roll_back` the script of the revision to return to.
fn ends_doomed_updates(
    deploy: impl Fn(&str) -> Outcome,
    roll_back: impl Fn(&str) -> Outcome,
    words: &[&str],
) {
    deploy(WORKS).shows(0, &[]);
    for round in 0..times(1, 20) {
        deploy(&format!("{CRASHES} # to be fixed, {round}")).shows(1, words);
        let fix = format!("{WORKS} # the fix, {round}");
        deploy(&fix).shows(0, &[]);

        deploy(&format!("{CRASHES} # to be rolled back, {round}")).shows(1, words);
        roll_back(&fix).shows(0, &[]);
    }
}

#[test]
fn rollout_status_fails_a_doomed_update_and_passes_its_fix_and_its_undo() {
    let stage = Stage::shared("tools-kubectl");
    let status = || {
        stage
            .kubectl("rollout status deployment/app --timeout=7m")
            .run()
    };
    let deploy = |script: &str| {
        let manifest = app("Deployment", "app", script).to_string();
        stage.kubectl("apply -f -").feed(manifest).shows(0, &[]);
        status()
    };
    let undo = |_: &str| {
        stage.kubectl("rollout undo deployment/app").succeed();
        status()
    };
    ends_doomed_updates(deploy, undo, &[DEADLINE]);
}

#[test]
fn helm_fails_a_doomed_update_with_its_cause_and_passes_its_fix_and_its_rollback() {
    let stage = Stage::shared("tools-helm");
    let rollback = format!("rollback app -n {} --wait --timeout 7m", stage.namespace);
    ends_doomed_updates(
        |script| stage.helm_upgrade(&[app("Deployment", "app", script)]),
        |_| CLUSTER.node.plane.helm(&rollback).run(),
        &[CAUSE],
    );
}

/// The Deployment of `app`, in the provider's terms.
fn tofu_deployment(namespace: &str, script: &str) -> Value {
    let labels = json!({"app": "app"});
    let container = json!({
        "name": "app",
        "image": BUSYBOX,
        "command": ["sh", "-c", script],
        "readiness_probe": {"tcp_socket": {"port": 80}, "period_seconds": 1},
    });
    let pod = json!({"termination_grace_period_seconds": 1, "container": container});
    json!({"kubernetes_deployment_v1": {"app": {
        "metadata": {"name": "app", "namespace": namespace, "annotations": annotations(script)},
        "spec": {"selector": {"match_labels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        "timeouts": {"create": "7m", "update": "7m"},
    }}})
}

#[test]
fn opentofu_fails_a_doomed_update_and_passes_its_fix_and_the_earlier_configuration() {
    let stage = Stage::shared("tools-tofu");
    let tofu = Tofu::init(&CLUSTER.node.plane, stage.namespace);
    let apply = |script: &str| tofu.apply(&tofu_deployment(stage.namespace, script));
    ends_doomed_updates(apply, apply, &[DEADLINE]);
}

fn argo_cd_ends_doomed_updates(argo: &ArgoCd, stage: &Stage, words: &[&str]) {
    let application = argo.application(stage.namespace);
    ends_doomed_updates(
        |script| application.sync(&application.commit(&[app("Deployment", "app", script)])),
        |_| application.sync(&application.revision("HEAD~")),
        words,
    );
}

#[test]
fn argo_cd_fails_a_doomed_update_and_passes_its_fix_and_the_earlier_revision() {
    let stage = Stage::shared("tools-argo");
    let argo = ArgoCd::start(&CLUSTER.node.plane, "argocd");
    argo_cd_ends_doomed_updates(&argo, &stage, &[DEADLINE]);
}

#[test]
fn the_health_check_gives_the_cause_of_a_failed_sync_and_passes_its_fix_and_its_rollback() {
    let stage = Stage::shared("tools-argo-cause");
    argo_cd_ends_doomed_updates(&ARGO_CD_WITH_HEALTH_CHECK, &stage, &["CrashLoop: ", CAUSE]);
}

fn is_degraded_beside_its_healthy_twin(stage: &Stage, kind: &str) {
    let application = ARGO_CD_WITH_HEALTH_CHECK.application(stage.namespace);
    let deploy = |script| {
        let twins = [app(kind, "app", script), app(kind, "twin", WORKS)];
        application.sync(&application.commit(&twins))
    };
    deploy(WORKS).shows(0, &[]);
    deploy(CRASHES).shows(1, &["CrashLoop: ", CAUSE]);
    let gives_the_cause = |health: &Value| {
        let message = health["message"].as_str().unwrap_or_default();
        health["status"] == "Degraded" && message.contains(CAUSE)
    };
    eventually(
        "it is Degraded, with the cause",
        || application.health_of("app"),
        gives_the_cause,
    );
    assert_eq!(application.health_of("twin")["status"], "Healthy");

    let health = || application.health_of("app");
    eventually("the signal has expired", health, |it| {
        it["status"] == "Progressing"
    });
    let diagnosis = || application.health_in_tree("Diagnosis");
    eventually("its Diagnosis has the cause", diagnosis, gives_the_cause);
    assert_eq!(application.health(), "Progressing");
}

#[test]
fn the_health_check_degrades_a_doomed_deployment_and_not_its_twin() {
    is_degraded_beside_its_healthy_twin(&Stage::shared("tools-argo-deployment"), "Deployment");
}

#[test]
fn the_health_check_degrades_a_doomed_stateful_set_and_not_its_twin() {
    is_degraded_beside_its_healthy_twin(&Stage::shared("tools-argo-stateful"), "StatefulSet");
}

#[test]
fn the_health_check_degrades_a_doomed_daemon_set_and_not_its_twin() {
    is_degraded_beside_its_healthy_twin(&Stage::shared("tools-argo-daemon"), "DaemonSet");
}

/// A workload with two pods, at the end of the rollout of its second generation.
fn rolled_out(kind: &str) -> Value {
    let state = match kind {
        "Deployment" => {
            "{spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, availableReplicas: 2}}"
        }
        "StatefulSet" => {
            "{spec: {replicas: 2, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}},
              status: {readyReplicas: 2, updatedReplicas: 2, currentRevision: b, updateRevision: b}}"
        }
        _ => "status: {desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}",
    };
    workload(kind, "app")
        .with("{metadata: {generation: 2}, status: {observedGeneration: 2}}")
        .with(state)
}

/// Each is a kind, how it differs from `rolled_out`, and the health that Argo CD's own check gives it.
#[rustfmt::skip]
const NOT_STALLED: [(&str, &str, &str); 19] = [
    ("Deployment", "status: {conditions: [{type: Stalled, status: 'False'}]}", "Healthy"),
    ("Deployment", "status: null", "Progressing"),
    ("Deployment", "status: {observedGeneration: 1, conditions: [{type: Stalled, status: 'True'}]}", "Progressing"),
    ("Deployment", "status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}", "Progressing"),
    ("Deployment", "status: {replicas: 3}", "Progressing"),
    ("Deployment", "status: {availableReplicas: null}", "Progressing"),
    ("Deployment", "status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}", "Degraded"),
    ("Deployment", "spec: {paused: true}", "Suspended"),
    ("StatefulSet", "status: {readyReplicas: null}", "Progressing"),
    ("StatefulSet", "status: {updatedReplicas: 1}", "Progressing"),
    ("StatefulSet", "{spec: {updateStrategy: {rollingUpdate: {partition: 1}}}, status: {updatedReplicas: 1, currentRevision: a}}", "Healthy"),
    ("StatefulSet", "{spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}, status: {currentRevision: a}}", "Healthy"),
    ("StatefulSet", "{spec: {updateStrategy: {rollingUpdate: null}}, status: {currentRevision: a}}", "Progressing"),
    ("StatefulSet", "spec: {updateStrategy: {rollingUpdate: null}}", "Healthy"),
    ("DaemonSet", "status: {desiredNumberScheduled: 0, updatedNumberScheduled: null, numberAvailable: null}", "Healthy"),
    ("DaemonSet", "status: {observedGeneration: 1}", "Progressing"),
    ("DaemonSet", "status: {updatedNumberScheduled: 1}", "Progressing"),
    ("DaemonSet", "status: {numberAvailable: 1}", "Progressing"),
    ("DaemonSet", "{spec: {updateStrategy: {type: OnDelete}}, status: {updatedNumberScheduled: null}}", "Healthy"),
];

/// With `FULL=1`, Argo CD's built-in check is compared with the table too.
#[test]
fn the_health_check_agrees_with_argo_cd_on_a_workload_that_is_not_stalled() {
    let plane = &CLUSTER.node.plane;
    let empty = object("v1", "ConfigMap", "argocd-cm").to_string();
    let settings = [
        repository("integrations/argocd/argocd-cm.yaml"),
        plane.scratch.write("health/argocd-cm.json", empty).into(),
    ];
    for (kind, difference, health) in NOT_STALLED {
        let state = rolled_out(kind).with(difference).to_string();
        let file = plane.scratch.write("health/workload.json", state);
        let arguments = format!("admin settings resource-overrides health {file} --argocd-cm-path");
        for settings in &settings[..times(1, 2)] {
            let mut assess = plane.aim(tool("deploy", "argocd"), &arguments);
            let said = assess.arg(settings).succeed();
            assert!(
                said.starts_with(&format!("STATUS: {health}\n")),
                "{kind} with {difference}, by {settings:?}: {said}"
            );
        }
    }
}
