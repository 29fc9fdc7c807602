//! What `helm upgrade --install --wait` does, by itself and under `plimsoll wait`.

use std::time::Instant;

use serde_json::Value;
use testbed::failures::running;
use testbed::objects::{Edit, condition, deployment, workload};
use testbed::slowly::{eventually, holds_for};
use testbed::{REGISTRY, Run, times, tool};

use crate::stage::{CLUSTER, Stage};

/// With a patience on the workload, a missing tag is ended at the second failed pull instead of after a minute.
fn impatient(workload: Value) -> Value {
    workload.with("metadata: {annotations: {plimsoll.dev/patience: 5s}}")
}

fn fails_and_is_fixed(stage: &Stage, broken: impl Fn(Value) -> Value, words: &[&str]) {
    let mut slowest = 0.0_f64;
    for round in 0..times(1, 20) {
        let app =
            || deployment("app").container(&format!("env: [{{name: ROUND, value: '{round}'}}]"));
        let started = Instant::now();
        stage.helm_upgrade(&[broken(app())]).shows(1, words);
        slowest = slowest.max(started.elapsed().as_secs_f64());
        stage.helm_upgrade(&[app()]).shows(0, &[]);
    }
    println!(
        "{}: the slowest failing upgrade took {slowest:.1} s",
        stage.namespace
    );
}

#[test]
fn a_missing_command_fails_the_upgrade_with_its_cause_and_the_fix_passes() {
    fails_and_is_fixed(
        &Stage::shared("helm-command"),
        |app| app.container("command: [nope]"),
        &["Plimsoll: ", "\"nope\" does not exist"],
    );
}

#[test]
fn a_missing_tag_fails_the_upgrade_with_its_cause_and_the_fix_passes() {
    let broken = |app: Value| impatient(app.container(&format!("image: '{REGISTRY}/app:absent'")));
    fails_and_is_fixed(
        &Stage::shared("helm-tag"),
        broken,
        &["Plimsoll: ", "the registry says that it does not exist"],
    );
}

#[test]
fn an_app_that_waits_for_its_database_is_not_ended() {
    let stage = Stage::shared("needs-database");
    let flag = CLUSTER.node.plane.scratch.write("flags/down", "");
    let app = running(deployment("app"), "[ ! -e /flags/down ] && exec httpd -f -p 80")
        .pod(&format!("volumes: [{{name: flags, hostPath: {{path: {}}}}}]", flag.trim_end_matches("/down")))
        .container("{volumeMounts: [{name: flags, mountPath: /flags}], readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}}");
    std::thread::scope(|scope| {
        let database = scope.spawn(|| {
            stage.await_diagnosis("Blocked", "CrashLoop", &[]);

            std::fs::remove_file(&flag).unwrap();
        });
        stage.helm_upgrade(&[app]).shows(0, &[]);
        database.join().unwrap();
    });
    let recovered = stage.await_diagnosis("Recovered", "CrashLoop", &[]);
    assert_eq!(recovered["status"]["history"][0]["impact"], "Blocked");
    stage.assert_never_signalled();
}

#[test]
fn the_same_upgrade_passes_once_the_image_is_pushed_and_the_signal_has_expired() {
    let stage = Stage::shared("late-push");
    let image = format!("{REGISTRY}/late:1");
    let app = [deployment("app").container(&format!("image: '{image}'"))];
    stage
        .helm_upgrade(&[impatient(app[0].clone())])
        .shows(1, &["does not exist"]);
    stage.await_signal_expiry();
    CLUSTER.node.push(&image);
    stage.helm_upgrade(&app).shows(0, &[]);
    stage.await_diagnosis("Recovered", "ImagePull", &[]);
}

#[test]
fn a_job_that_is_no_hook_is_left_alone_unless_fail_jobs_is_set() {
    let stage = Stage::shared("plain-job");
    stage.apply(
        impatient(workload("Job", "migrate"))
            .container(&format!("image: '{REGISTRY}/migrate:absent'")),
    );
    stage.await_diagnosis("Blocked", "ImagePull", &["does not exist"]);
    let pulls =
        || stage.get("", "events?fieldSelector=reason=Pulling")["items"][0]["count"].as_i64();
    eventually("the registry has been asked twice", pulls, |pulls| {
        *pulls >= Some(2)
    });
    let job = || stage.get("batch/v1", "jobs/migrate");
    holds_for(4, || assert_eq!(job()["status"]["conditions"], Value::Null));
    stage.label("jobs", "fail");
    eventually("it is failed", job, |job| {
        condition(job, "Failed")["reason"] == "ImagePull"
    });
    holds_for(12, || {
        drop(stage.await_diagnosis("Blocked", "ImagePull", &["does not exist"]))
    });
}

#[test]
fn under_wait_helm_3_ends_on_a_crashing_install_whose_log_is_shown_before_it_is_removed() {
    let stage = Stage::shared("helm-three");
    // With no probe, Helm would pass whenever the kubelet happened to see the container running.
    let crashing = running(deployment("app"), "echo no database; exit 3")
        .container("readinessProbe: {tcpSocket: {port: 80}}");
    let chart = stage.chart(&[crashing]);
    let upgrade = [
        "upgrade",
        "--install",
        "app",
        &chart,
        "--atomic",
        "--timeout=7m",
        "-n",
        stage.namespace,
    ];
    let mut wait = stage.plimsoll("wait --release app --grace 0s");
    wait.arg("--")
        .arg(tool("helm3", "helm").get_program())
        .args(upgrade);
    wait.run().shows(
        1,
        &["failed: CrashLoop", "| no database", "has been uninstalled"],
    );
    assert_eq!(stage.get("", "secrets")["items"], serde_json::json!([]));
}
