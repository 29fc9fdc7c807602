//! Deploys that look broken for a while and then complete. None of them is ended, and each
//! passes `plimsoll wait`. Its twin, a similar deploy that cannot complete, is ended.

use serde_json::{Value, json};
use testbed::failures::running;
use testbed::objects::{Edit, deployment, object, quota, workload};
use testbed::slowly::eventually;
use testbed::{Process, Run};

use crate::stage::{CLUSTER, SHORT_PATIENCE, Stage};

const SERVES: &str = "exec httpd -f -p 80";
/// A crash whose log is evidence against the deploy, unless Plimsoll sees something else to wait for.
const LACKS_A_SETTING: &str = "echo 'error: DATABASE_URL is not set'; exit 1";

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
    let look = || (wait.exit(), wait.log());
    let (exit, log) = eventually("the wait ends", look, |(exit, _)| exit.is_some());
    assert_eq!(exit, Some(0), "{log}");
    stage.assert_never_signalled();
}

fn needs_secret(name: &str) -> Value {
    deployment(name).container("envFrom: [{secretRef: {name: keys}}]")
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
    twin.await_signal(&[]);
    stage.assert_no_signal_for(10);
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

/// Deploys `helper` together with an update that crashes. Raising the flag `ready` lets both succeed.
fn crashes_until(stage: &Stage, helper: Value, awaited: &str) {
    stage.deploy(server("app", SERVES));
    stage.apply(with_flags(
        stage,
        server(
            "app",
            &format!("[ -e /flags/ready ] && {SERVES}; {LACKS_A_SETTING}"),
        ),
    ));
    stage.apply(with_flags(stage, helper));
    let wait = start_waiting(stage, &format!("deploy/app --grace {SHORT_PATIENCE}"));
    stage.await_outlook("app", "Awaiting", &["CrashLoop", awaited]);
    stage.assert_no_signal_for(35);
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
    stage.apply(server("app", LACKS_A_SETTING));
    stage.apply(running(workload("Job", "migrate"), "sleep 5"));
    stage.apply(server("database", "exit 1"));
    stage.await_signal(&[]);
    stage.await_outlook("app", "Quiet", &["endsAt"]);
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
        // While it is stopped, it misses the Job's last changes, as a slow client would.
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
    // With `Merge`, an ExternalSecret does not create its Secret.
    twin.apply(external().with("spec: {target: {creationPolicy: Merge}}"));
    // The watcher takes a while to notice that a kind has been installed, so wait until it has.
    stage.apply(needs_secret("first"));
    stage.await_outlook("first", "Awaiting", &["ExternalSecret \"vault\""]);
    for stage in [&stage, &twin] {
        stage.deploy(deployment("app"));
        stage.apply(needs_secret("app"));
    }
    let wait = start_waiting(&stage, "deploy/app");
    twin.await_signal(&[]);
    twin.await_outlook("app", "Quiet", &["did not name Secret \"keys\""]);
    stage.apply(
        external().with(
            "status: {conditions: [{type: Ready, status: 'False', reason: SecretSyncedError}]}",
        ),
    );
    stage.await_outlook("app", "Awaiting", &["has failed and tries again"]);
    stage.assert_no_signal_for(5);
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
    // After so many refusals, the ReplicaSet's next try would be minutes away, but any change makes it try again.
    let nudged = || {
        let nudge = json!({"metadata": {"annotations": {"nudge": fastrand::u32(..).to_string()}}});
        for set in stage.items("apps/v1", "replicasets") {
            let name = set["metadata"]["name"].as_str().unwrap();
            stage.api.patch(
                &format!(
                    "/apis/apps/v1/namespaces/{}/replicasets/{name}",
                    stage.namespace
                ),
                &nudge,
            );
        }
        stage.assert_no_signal_for(3);
        wait.exit()
    };
    eventually("the wait ends", nudged, Option::is_some);
    passes(&stage, wait);
}
