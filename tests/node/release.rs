//! Releases in which Helm waits for a claim or a hook, and failures whose cause lies outside the container.

use std::time::Instant;

use serde_json::Value;
use testbed::failures::running;
use testbed::objects::{Edit, claim, condition, deployment, object, volume, workload};
use testbed::slowly::{eventually, holds_for};
use testbed::{REGISTRY, Run};

use crate::stage::Stage;

/// Under the default patience, so that the printed times are those that a user would see.
fn ends_and_is_fixed(stage: &Stage, broken: &[Value], words: &[&str], fixed: &[Value]) {
    stage.helm_upgrade(&[deployment("app")]).shows(0, &[]);
    let started = Instant::now();
    let text = stage.helm_upgrade(broken).shows(1, words).text();
    let ended = started.elapsed().as_secs();
    assert!(
        !text.contains("deadline exceeded") && !text.contains("timed out"),
        "{text}"
    );
    stage.helm_upgrade(fixed).shows(0, &[]);
    let passed = started.elapsed().as_secs() - ended;
    println!(
        "{}: Helm failed after {ended} s, and the fix passed in {passed} s",
        stage.namespace
    );
}

#[test]
fn helm_ends_for_a_claim_that_cannot_bind_and_the_fix_passes() {
    let stage = Stage::shared("release-claim");
    let mounting = |name: &str, class: &str| {
        let app = deployment("app").pod(&format!(
            "volumes: [{{name: v, persistentVolumeClaim: {{claimName: {name}}}}}]"
        ));
        [app, claim(name, class)]
    };
    stage.api.create(&volume("release-claim", "by-hand")).ok();
    let words = [
        "PersistentVolumeClaim/release-claim/data",
        "Plimsoll: ",
        "which does not exist",
    ];
    ends_and_is_fixed(
        &stage,
        &mounting("data", "absent"),
        &words,
        &mounting("data-2", "by-hand"),
    );
}

fn hook(script: &str) -> Value {
    running(workload("Job", "migrate"), script)
        .with("metadata: {annotations: {helm.sh/hook: pre-upgrade}}")
}

#[test]
fn helm_ends_for_a_hook_with_a_missing_tag_and_the_fix_passes() {
    let broken = hook("true").container(&format!("image: '{REGISTRY}/hook:absent'"));
    let stage = Stage::shared("release-hook");
    ends_and_is_fixed(
        &stage,
        &[deployment("app"), broken],
        &["Job Failed"],
        &[deployment("app"), hook("true")],
    );
    assert!(stage.events().iter().any(|it| it["reason"] == "ImagePull"));
}

#[test]
fn a_hook_that_has_begun_its_work_is_left_alone() {
    let stage = Stage::impatient("release-begun");
    let image = testbed::BUSYBOX;
    stage.apply(
        hook("true")
            .container("envFrom: [{secretRef: {name: absent}}]")
            .pod(&format!(
                "initContainers: [{{name: first, image: '{image}', command: ['true']}}]"
            )),
    );
    stage.apply(
        hook("true")
            .container("envFrom: [{secretRef: {name: absent}}]")
            .with("metadata: {name: unstarted}"),
    );
    let failure = |name: &str| condition(&stage.get("batch/v1", &format!("jobs/{name}")), "Failed");
    stage.await_outlook("migrate", "Quiet", &["ConfigMissing"]);
    eventually(
        "its twin is failed",
        || failure("unstarted"),
        Value::is_object,
    );
    holds_for(30, || assert_eq!(failure("migrate"), Value::Null));
}

#[test]
fn a_diagnosis_names_the_mount_that_hides_the_command() {
    let stage = Stage::shared("release-mount");
    stage.apply(object("v1", "ConfigMap", "conf").with("data: {settings: a}"));
    stage.apply(
        deployment("app")
            .pod("volumes: [{name: conf, configMap: {name: conf}}]")
            .container(
                "{command: [/bin/sleep, '9999'], volumeMounts: [{name: conf, mountPath: /bin}]}",
            ),
    );
    stage.await_diagnosis(
        "Blocked",
        "StartFailed",
        &["volume \"conf\", whose mount at /bin hides"],
    );
}

#[test]
fn a_memory_limit_in_the_wrong_unit_is_not_blamed_on_a_volume() {
    let stage = Stage::shared("release-units");
    stage.apply(
        deployment("app")
            .limits("memory: 512m")
            .with("metadata: {annotations: {plimsoll.dev/skip: units}}"),
    );
    let diagnosis = stage.await_diagnosis("Blocked", "StartFailed", &["memory limit of 512m"]);
    assert_eq!(diagnosis["status"]["fix"], "did you mean 512Mi?");
}

#[test]
fn a_workload_that_keeps_losing_a_container_is_told_how_often() {
    let stage = Stage::shared("release-repeats");
    let script = "until [ -e /stop ]; do sleep 1; done; exit 3";
    stage.deploy(running(deployment("app"), script).replicas(3));
    let pods = stage.await_ready("app", 3);
    let crash = |pod: &Value| {
        let name = pod["metadata"]["name"].as_str().unwrap();
        stage
            .kubectl(&format!("exec {name} -- touch /stop"))
            .succeed();
    };
    crash(&pods[0]);
    let once = stage.await_diagnosis("Intermittent", "CrashLoop", &[]);
    assert!(!once["status"]["message"].to_string().contains("times"));
    // The count outlives the pod.
    stage
        .kubectl(&format!(
            "delete pod {}",
            pods[0]["metadata"]["name"].as_str().unwrap()
        ))
        .succeed();
    crash(&pods[1]);
    let words = ["(crashed 2 times in 24 hours)"];
    stage.await_diagnosis("Intermittent", "CrashLoop", &words);
    stage.plimsoll("why deploy/app").run().shows(0, &words);
}
