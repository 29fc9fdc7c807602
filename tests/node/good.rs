//! Deploys that look broken for a while and then complete. Each is left alone and passes `plimsoll wait`,
//! while a doomed twin is ended.

use serde_json::Value;
use testbed::failures::running;
use testbed::objects::{Edit, deployment, object, quota, workload};
use testbed::{Process, REGISTRY, Run, eventually, holds_for};

use crate::stage::{CLUSTER, SHORT_PATIENCE, Stage};

const SERVES: &str = "exec httpd -f -p 80";
/// Would be evidence against a deploy, were nothing awaited.
const BLAMES_ITSELF: &str = "echo 'error: DATABASE_URL is not set'; exit 1";

fn server(name: &str, script: &str) -> Value {
    running(deployment(name), script)
        .container("readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}")
}

/// Lets a pod see the files that `raise` makes, in `/flags`.
fn with_flags(stage: &Stage, workload: Value) -> Value {
    let folder = CLUSTER
        .node
        .plane
        .scratch
        .write(&format!("flags-{}/.keep", stage.namespace), "");
    workload
        .pod(&format!(
            "volumes: [{{name: flags, hostPath: {{path: {}}}}}]",
            folder.trim_end_matches("/.keep")
        ))
        .container("volumeMounts: [{name: flags, mountPath: /flags}]")
}

fn raise(stage: &Stage, flag: &str) {
    CLUSTER
        .node
        .plane
        .scratch
        .write(&format!("flags-{}/{flag}", stage.namespace), "");
}

fn start_waiting(stage: &Stage, arguments: &str) -> Process {
    CLUSTER
        .node
        .plane
        .scratch
        .spawn(&mut stage.plimsoll(&format!("wait {arguments}")))
}

#[track_caller]
fn passes(stage: &Stage, mut wait: Process) {
    let exit = testbed::within(240, "the wait ends", || {
        wait.exit().ok_or_else(|| wait.log())
    });
    assert_eq!((exit, stage.was_stalled()), (0, false), "{}", wait.log());
}

fn needs_secret(name: &str) -> Value {
    deployment(name).container("envFrom: [{secretRef: {name: keys}}]")
}

#[test]
fn a_tag_that_reaches_the_registry_within_a_minute() {
    let stage = Stage::impatient("good-late-tag");
    stage.deploy(deployment("app"));
    let image = format!("{REGISTRY}/regional:1");
    stage.apply(deployment("app").container(&format!("image: '{image}'")));
    let wait = start_waiting(&stage, &format!("deploy/app --grace {SHORT_PATIENCE}"));
    // Its patience runs out, and the registry refuses twice, well within the minute.
    stage.await_outlook("app", "Quiet", &["does not exist"]);
    holds_for(20, || assert!(!stage.was_stalled()));
    CLUSTER.node.push(&image);
    passes(&stage, wait);
}

#[test]
fn a_slow_start_with_no_startup_probe() {
    let (stage, twin) = (
        Stage::impatient("good-slow-start"),
        Stage::impatient("good-slow-start-twin"),
    );
    let slow = |stage: &Stage| {
        with_flags(
            stage,
            server(
                "app",
                &format!("until [ -e /flags/warm ]; do sleep 1; done; {SERVES}"),
            ),
        )
    };
    for stage in [&stage, &twin] {
        stage.deploy(server("app", SERVES));
    }
    stage.apply(slow(&stage));
    twin.apply(slow(&twin).with("metadata: {annotations: {plimsoll.dev/patience: 15s}}"));
    let wait = start_waiting(&stage, "deploy/app --grace 1s");
    stage.await_outlook("app", "Awaiting", &["NeverReady", "becoming ready"]);
    twin.await_stall();
    holds_for(10, || assert!(!stage.was_stalled()));
    raise(&stage, "warm");
    passes(&stage, wait);
}

#[test]
fn a_job_that_fails_within_its_backoff_limit() {
    let stage = Stage::shared("good-job-retries");
    let job = |name: &str| {
        with_flags(
            &stage,
            running(workload("Job", name), "[ -e /flags/database ]"),
        )
        .pod("restartPolicy: OnFailure")
    };
    stage.apply(job("migrate"));
    let wait = start_waiting(&stage, "job/migrate --grace 1s");
    stage.apply(job("twin").with("spec: {backoffLimit: 2}"));
    stage.await_outlook("migrate", "Awaiting", &["backoffLimit"]);
    stage
        .plimsoll("wait job/twin")
        .run()
        .shows(1, &["failed: CrashLoop"]);
    stage.await_outlook("twin", "NeedsChange", &[]);
    raise(&stage, "database");
    passes(&stage, wait);
}

/// `helper` is deployed with an update that crashes until the flag `ready` is raised, which ends its work too.
fn crashes_until(stage: &Stage, helper: Value, awaited: &str) {
    stage.deploy(server("app", SERVES));
    stage.apply(with_flags(
        stage,
        server(
            "app",
            &format!("[ -e /flags/ready ] && {SERVES}; {BLAMES_ITSELF}"),
        ),
    ));
    stage.apply(with_flags(stage, helper));
    let wait = start_waiting(stage, &format!("deploy/app --grace {SHORT_PATIENCE}"));
    stage.await_outlook("app", "Awaiting", &["CrashLoop", awaited]);
    holds_for(35, || assert!(!stage.was_stalled()));
    raise(stage, "ready");
    passes(stage, wait);
}

const UNTIL_READY: &str = "until [ -e /flags/ready ]; do sleep 1; done";

#[test]
fn an_update_that_crashes_until_its_migration_is_done() {
    let migration = running(workload("Job", "migrate"), UNTIL_READY);
    crashes_until(
        &Stage::impatient("good-migration"),
        migration,
        "Job \"migrate\"",
    );
}

#[test]
fn an_update_that_crashes_until_its_new_database_is_up() {
    let database = server("database", &format!("{UNTIL_READY}; {SERVES}"));
    crashes_until(
        &Stage::impatient("good-database"),
        database,
        "Deployment \"database\"",
    );
}

#[test]
fn but_not_one_whose_migration_is_done_or_whose_database_crashes_too() {
    let stage = Stage::impatient("good-helpers-twin");
    stage.deploy(server("app", SERVES));
    stage.apply(server("app", BLAMES_ITSELF));
    stage.apply(running(workload("Job", "migrate"), "sleep 5"));
    stage.apply(server("database", "exit 1"));
    stage.await_stall();
    stage.await_outlook("app", "Quiet", &["endsAt"]);
}

#[test]
fn an_update_that_exits_until_a_connection_works() {
    let stage = Stage::impatient("good-connection");
    stage.deploy(server("app", SERVES));
    let script = format!("[ -e /flags/up ] && {SERVES}; nc 127.0.0.1 5432");
    stage.apply(with_flags(&stage, server("app", &script)));
    let wait = start_waiting(&stage, "deploy/app");
    stage.await_outlook(
        "app",
        "Quiet",
        &["its log shows that it is waiting for a connection"],
    );
    holds_for(5, || assert!(!stage.was_stalled()));
    raise(&stage, "up");
    passes(&stage, wait);
}

#[test]
fn a_job_that_is_deleted_the_moment_that_it_finishes() {
    let stage = Stage::shared("good-time-to-live");
    let job = |name: &str, end: &str| {
        let script = format!("until [ -e /flags/go ]; do sleep 1; done; {end}");
        with_flags(&stage, running(workload("Job", name), &script))
            .with("spec: {ttlSecondsAfterFinished: 0, backoffLimit: 0}")
    };
    stage.apply(job("work", "true"));
    stage.apply(job("twin", "false"));
    let [wait, mut twin] = ["job/work", "job/twin"].map(|job| start_waiting(&stage, job));
    for wait in [&wait, &twin] {
        eventually(
            "it is waited for",
            || wait.log(),
            |log| log.contains("job/"),
        );
        // It misses all that the Job goes through, as a look that comes a moment late does.
        wait.signal("STOP");
    }
    raise(&stage, "go");
    let jobs = || stage.get("batch/v1", "jobs")["items"].take();
    eventually("they are gone", jobs, |jobs| {
        *jobs == Value::Array(Vec::new())
    });
    wait.signal("CONT");
    twin.signal("CONT");
    passes(&stage, wait);
    assert_eq!(
        eventually("it ends", || twin.exit(), Option::is_some),
        Some(1)
    );
    assert!(twin.log().contains("failed: "), "{}", twin.log());
}

#[test]
fn a_first_install_that_crashes_until_something_outside_is_up() {
    let stage = Stage::impatient("good-first-install");
    stage.apply(with_flags(
        &stage,
        server("app", &format!("[ -e /flags/up ] && {SERVES}")),
    ));
    let wait = start_waiting(&stage, "deploy/app --grace 5m");
    stage
        .plimsoll("wait deploy/app --grace 25s")
        .run()
        .shows(1, &["failed: CrashLoop"]);
    assert_eq!(
        stage.await_outlook("app", "Quiet", &[])["endsAt"],
        Value::Null
    );
    raise(&stage, "up");
    passes(&stage, wait);
}

#[test]
fn a_secret_that_comes_50_seconds_after_its_deployment() {
    let stage = Stage::shared("good-late-secret");
    stage.deploy(deployment("app"));
    stage.apply(needs_secret("app"));
    let wait = start_waiting(&stage, "deploy/app");
    stage.await_outlook("app", "Quiet", &["ConfigMissing", "endsAt"]);
    holds_for(45, || assert!(!stage.was_stalled()));
    stage.apply(object("v1", "Secret", "keys"));
    passes(&stage, wait);
}

#[test]
fn a_secret_that_an_external_secret_has_yet_to_make() {
    let (stage, twin) = (
        Stage::impatient("good-external-secret"),
        Stage::impatient("good-external-secret-twin"),
    );
    stage
        .api
        .define("external-secrets.io/v1", "ExternalSecret", true);
    let external = || {
        object("external-secrets.io/v1", "ExternalSecret", "vault")
            .with("spec: {target: {name: keys}}")
    };
    stage.apply(external());
    // This one makes no Secret.
    twin.apply(external().with("spec: {target: {creationPolicy: Merge}}"));
    // The watcher looks for a kind that is not served only now and then.
    stage.apply(needs_secret("first"));
    stage.await_outlook("first", "Awaiting", &["ExternalSecret \"vault\""]);
    for stage in [&stage, &twin] {
        stage.deploy(deployment("app"));
        stage.apply(needs_secret("app"));
    }
    let wait = start_waiting(&stage, "deploy/app");
    twin.await_stall();
    twin.await_outlook("app", "Quiet", &["did not name Secret \"keys\""]);
    stage.apply(
        external().with(
            "status: {conditions: [{type: Ready, status: 'False', reason: SecretSyncedError}]}",
        ),
    );
    stage.await_outlook("app", "Awaiting", &["has failed and tries again"]);
    holds_for(5, || assert!(!stage.was_stalled()));
    stage.apply(object("v1", "Secret", "keys"));
    passes(&stage, wait);
}

#[test]
fn a_rollout_that_has_quota_for_one_new_pod_at_a_time() {
    let stage = Stage::impatient("good-one-at-a-time");
    let app = |script: &str| {
        server("app", script)
            .replicas(2)
            .with("spec: {strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}}")
    };
    stage.deploy(app(SERVES));
    stage.apply(quota("pods: 3"));
    let in_force = |quota: &Value| quota["status"]["used"]["pods"] == "2";
    eventually(
        "the quota is in force",
        || stage.get("", "resourcequotas/team"),
        in_force,
    );
    stage.apply(app(&format!("sleep 25; {SERVES}")));
    let mut wait = start_waiting(&stage, "deploy/app --grace 5s");
    stage.await_outlook("app", "Awaiting", &["its other pods"]);
    // After so many refusals, the ReplicaSet's own next try would be minutes away.
    let nudged = || {
        stage
            .kubectl(&format!(
                "annotate rs --all --overwrite nudge={}",
                fastrand::u32(..)
            ))
            .run();
        holds_for(3, || assert!(!stage.was_stalled()));
        wait.exit()
    };
    eventually("the wait ends", nudged, Option::is_some);
    passes(&stage, wait);
}
