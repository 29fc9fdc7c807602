//! Deploys that would hang until a timeout. Each gets the right outlook and fix, and is ended when it should be.

use serde_json::{Value, json};
use testbed::failures::running;
use testbed::objects::{Edit, deployment, object, quota, workload};
use testbed::slowly::eventually;
use testbed::{BUSYBOX, NODE, Run};

use crate::stage::Stage;

fn serving(path: &str) -> Value {
    let script = "mkdir /www; echo ok >/www/ok; exec httpd -f -p 80 -h /www";
    running(deployment("app"), script).container(&format!(
        "readinessProbe: {{httpGet: {{port: 80, path: {path}}}, periodSeconds: 1}}"
    ))
}

/// The update is ended with this outlook and these words, and its undo passes at the first try.
fn ends_the_update(stage: &Stage, good: Value, bad: Value, outlook: &str, words: &[&str]) {
    stage.deploy(good);
    stage.apply(bad);
    let status = || {
        stage
            .kubectl("rollout status deploy/app --timeout 7m")
            .run()
    };
    status().shows(1, &["exceeded its progress deadline"]);
    stage.await_outlook("app", outlook, words);
    stage.kubectl("rollout undo deploy/app").succeed();
    status().shows(0, &[]);
}

#[test]
fn an_update_that_loses_a_variable_has_its_evidence_shown_everywhere() {
    let stage = Stage::impatient("doomed-crash");
    let script = ": ${DATABASE_URL:?}; mkdir /www; echo ok >/www/ok; exec httpd -f -p 80 -h /www";
    let bad = running(serving("/ok"), script);
    stage.deploy(
        bad.clone()
            .container("env: [{name: DATABASE_URL, value: hunter2}]"),
    );
    stage.apply(bad);
    // The watcher stores an ending in the Report a few seconds after it has set the signal.
    let outcome = || stage.plimsoll("report -o json").run().json()["entries"][0]["outcome"].clone();
    assert_eq!(outcome(), Value::Null);
    let words = ["env DATABASE_URL removed", "exited three times"];
    let has_words = |text: &String| words.iter().all(|word| text.contains(word));
    std::thread::scope(|scope| {
        scope.spawn(|| stage.plimsoll("wait deploy/app").run().shows(1, &words));
        stage
            .kubectl("rollout status deploy/app --timeout 7m")
            .run()
            .shows(1, &["exceeded its progress deadline"]);
        stage.await_signal(&words);
    });
    let status = stage.await_outlook("app", "Quiet", &words);
    assert_eq!(status["changes"], json!([words[0]]));
    let why = || stage.plimsoll("why deploy/app").run().shows(1, &[]).text();
    eventually("why has the evidence", why, has_words);
    let events = || Value::from(stage.events()).to_string();
    let events = eventually("an Event has the evidence", events, has_words);
    // Neither the variable's value nor the log is stored.
    let stored = format!("{status}{events}");
    assert!(
        !stored.contains("hunter2") && !stored.contains("parameter"),
        "{stored}"
    );

    stage.kubectl("rollout undo deploy/app").succeed();
    stage.kubectl("rollout status deploy/app").succeed();
    eventually("the Report knows", outcome, |it| it == "did-not-complete");
}

#[test]
fn an_update_whose_claim_has_no_class() {
    let stage = Stage::impatient("doomed-claim");
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    stage.apply(object("v1", "PersistentVolumeClaim", "data").with(claim));
    let bad = serving("/ok").pod("volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]");
    ends_the_update(
        &stage,
        serving("/ok"),
        bad,
        "Quiet",
        &["no default class", "storageClassName"],
    );
}

#[test]
fn an_update_that_pod_security_refuses() {
    let stage = Stage::shared("doomed-pod-security");
    stage.label("pod-security.kubernetes.io/enforce", "baseline");
    let bad = deployment("app").pod("hostPID: true");
    ends_the_update(
        &stage,
        deployment("app"),
        bad,
        "NeedsChange",
        &["PodSecurity", "hostPID"],
    );
}

#[test]
fn pods_that_the_kubelet_rejects_one_after_another() {
    // The flood of pods would slow every other test.
    let stage = Stage::alone("doomed-sysctl");
    stage.apply(
        deployment("app")
            .pod("securityContext: {sysctls: [{name: net.core.somaxconn, value: '1024'}]}"),
    );
    stage.await_signal(&[]);
    let status = stage.await_outlook(
        "app",
        "NeedsChange",
        &[
            "net.core.somaxconn",
            "allowedUnsafeSysctls",
            "status.phase=Failed",
        ],
    );
    assert_eq!(
        (&status["affectedPods"], &status["impact"]),
        (&1.into(), &"Blocked".into())
    );
    stage.deploy(deployment("app").pod("securityContext: {sysctls: []}"));
    stage
        .kubectl("delete pods --field-selector status.phase=Failed --wait=false")
        .succeed();
}

#[test]
fn an_update_that_needs_the_old_pods_host_port() {
    let stage = Stage::shared("doomed-host-port");
    let app = |version: u32| {
        deployment("app").container(&format!("{{ports: [{{containerPort: 80, hostPort: 18081}}], env: [{{name: V, value: '{version}'}}]}}"))
    };
    ends_the_update(
        &stage,
        app(1),
        app(2),
        "NeedsChange",
        &["host port 18081", "maxSurge: 0", "Recreate"],
    );
    stage
        .deploy(app(3).with("spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}"));
}

#[test]
fn an_update_that_needs_the_old_pods_anti_affinity_slot() {
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: app}}}";
    let app = || {
        deployment("app").pod(&format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"))
    };
    let words = ["anti-affinity", "maxSurge: 0"];
    ends_the_update(
        &Stage::shared("doomed-slot"),
        app(),
        running(app(), "sleep 99999"),
        "NeedsChange",
        &words,
    );
}

#[test]
fn an_update_that_needs_the_old_pods_quota() {
    let stage = Stage::shared("doomed-quota");
    stage.apply(quota("pods: 1"));
    let bad = running(deployment("app"), "sleep 99999");
    ends_the_update(
        &stage,
        deployment("app"),
        bad,
        "NeedsChange",
        &["QuotaExceeded", "maxSurge: 0"],
    );
}

#[test]
fn an_update_on_a_full_node_is_not_promised_that_its_strategy_will_do() {
    let stage = Stage::impatient("doomed-full");
    let seat = json!({"example.com/seat": "1"});
    let status = json!({"status": {"capacity": seat, "allocatable": seat}});
    let path = format!("/api/v1/nodes/{NODE}/status");
    stage.api.patch(&path, &status).ok();
    let seated = |name: &str| deployment(name).limits("example.com/seat: 1");
    eventually(
        "the seat is known",
        || stage.api.dry_run(&seated("other").within("doomed-full")),
        |reply| reply.is_ok() && reply.warnings.is_empty(),
    );
    stage.apply(seated("other"));
    stage.await_ready("other", 1);
    let words = ["none has room", "request less", "if its old pods hold"];
    ends_the_update(&stage, deployment("app"), seated("app"), "Quiet", &words);
}

#[test]
fn a_stateful_set_that_waits_on_its_own_broken_pod() {
    let stage = Stage::shared("doomed-stateful-set");
    let set = || workload("StatefulSet", "db");
    stage.apply(set().container("envFrom: [{secretRef: {name: absent}}]"));
    stage.await_outlook("db", "Quiet", &["ConfigMissing"]);
    stage.apply(set());
    stage.await_signal(&[]);
    stage.await_outlook("db", "NeedsChange", &["kubectl delete pod db-0"]);
    stage.kubectl("delete pod db-0").succeed();
    stage.plimsoll("wait sts/db").succeed();
}

#[test]
fn a_job_that_a_plain_sidecar_keeps_open() {
    let stage = Stage::shared("doomed-sidecar");
    let containers = format!(
        "containers: [{{name: work, image: '{BUSYBOX}', command: ['true']}}, {{name: cloudsql-proxy, image: '{BUSYBOX}'}}]"
    );
    let declared =
        "spec: {template: {metadata: {annotations: {plimsoll.dev/sidecars: cloudsql-proxy}}}}";
    stage.apply(workload("Job", "migrate").pod(&containers).with(declared));
    stage
        .plimsoll("wait job/migrate")
        .run()
        .shows(1, &["cloudsql-proxy", "native sidecar"]);
    stage.await_outlook("migrate", "NeedsChange", &["SidecarLingers"]);
}

#[test]
fn a_hook_whose_account_helm_would_make_after_it() {
    let stage = Stage::shared("doomed-hook-account");
    stage.apply(running(workload("Job", "migrate"), "true").pod("serviceAccountName: shop"));
    stage.await_outlook(
        "migrate",
        "Quiet",
        &["ServiceAccount \"shop\"", "Helm hook"],
    );
    stage
        .plimsoll("wait job/migrate --grace 3s")
        .run()
        .shows(1, &["ServiceAccount \"shop\""]);
    stage.apply(object("v1", "ServiceAccount", "shop"));
    stage.plimsoll("wait job/migrate --grace 0s").succeed();
}

#[test]
fn an_init_container_that_never_ends_is_awaited_until_a_deadline_or_its_authors_patience() {
    let stage = Stage::impatient("doomed-init");
    let init = format!(
        "initContainers: [{{name: await-db, image: '{BUSYBOX}', command: [sh, -c, 'echo waiting for db; sleep 99999']}}]"
    );
    stage.deploy(deployment("app"));
    stage.apply(deployment("app").pod(&init));
    stage.await_outlook("app", "Awaiting", &["init container \"await-db\""]);
    stage
        .plimsoll("wait deploy/app --grace 0s --timeout 40s")
        .run()
        .shows(3, &["| waiting for db"]);
    stage.assert_never_signalled();

    stage.apply(
        deployment("app")
            .pod(&init)
            .with("spec: {progressDeadlineSeconds: 40}"),
    );
    stage
        .plimsoll("wait deploy/app --grace 0s")
        .run()
        .shows(1, &["await-db", "| waiting for db"]);
    stage.apply(
        deployment("app")
            .pod(&init)
            .with("metadata: {annotations: {plimsoll.dev/patience: 5s}}"),
    );
    stage.await_signal(&["await-db"]);
}

#[test]
fn a_crash_twelve_seconds_after_each_start_fails_a_wait_that_settles_for_longer() {
    let stage = Stage::shared("doomed-late-crash");
    stage.apply(running(deployment("app"), "sleep 12; exit 1"));
    stage
        .plimsoll("wait deploy/app --settle 5m --grace 10s")
        .run()
        .shows(1, &["failed: CrashLoop"]);
    stage.await_outlook("app", "Quiet", &["CrashLoop"]);
}

#[test]
fn a_paused_deployment_with_a_new_template_fails_a_wait_and_gets_no_signal() {
    let stage = Stage::impatient("doomed-paused");
    stage.deploy(deployment("app"));
    stage.kubectl("rollout pause deploy/app").succeed();
    stage.plimsoll("wait deploy/app").succeed();
    stage.apply(running(deployment("app"), "sleep 99999"));
    stage
        .plimsoll("wait deploy/app")
        .run()
        .shows(1, &["failed: Paused", "kubectl rollout resume"]);
    stage.await_outlook("app", "NeedsChange", &["Paused"]);
    stage.assert_no_signal_for(20);
    stage.kubectl("rollout resume deploy/app").succeed();
    eventually("no Diagnosis is left", || stage.diagnoses(), Vec::is_empty);
}
