//! Deploys that would hang until a timeout. Each has its outlook and its fix, and is ended when it should be.

use serde_json::{Value, json};
use testbed::failures::{HOG, running};
use testbed::objects::{Edit, condition, deployment, object, quota, workload};
use testbed::{BUSYBOX, NODE, Run, eventually, holds_for};

use crate::stage::Stage;

fn serving(path: &str) -> Value {
    let script = "mkdir /www; echo ok >/www/ok; exec httpd -f -p 80 -h /www";
    running(deployment("app"), script).container(&format!(
        "readinessProbe: {{httpGet: {{port: 80, path: {path}}}, periodSeconds: 1}}"
    ))
}

const BAD_FLAG: &str = "echo 'unknown flag: --verbose'; exit 1";

/// The update is ended with this outlook and these words, and its undo passes at the first try.
fn ends_the_update(stage: &Stage, good: Value, bad: Value, outlook: &str, words: &[&str]) {
    stage.deploy(good);
    stage.apply(bad);
    let status = || {
        stage
            .kubectl("rollout status deploy/app --timeout 4m")
            .run()
    };
    status().shows(1, &["exceeded its progress deadline"]);
    stage.await_outlook("app", outlook, words);
    stage.kubectl("rollout undo deploy/app").succeed();
    status().shows(0, &[]);
}

fn ends_quietly(namespace: &'static str, bad: Value, words: &[&str]) {
    ends_the_update(
        &Stage::impatient(namespace),
        serving("/ok"),
        bad,
        "Quiet",
        words,
    );
}

#[test]
fn an_update_that_loses_a_variable_with_the_default_patience() {
    let stage = Stage::shared("doomed-crash");
    let script = ": ${DATABASE_URL:?}; mkdir /www; echo ok >/www/ok; exec httpd -f -p 80 -h /www";
    let bad = running(serving("/ok"), script);
    stage.deploy(
        bad.clone()
            .container("env: [{name: DATABASE_URL, value: hunter2}]"),
    );
    stage.apply(bad);
    // The watcher stores an ending in the Report a few seconds after it has given the signal.
    let outcome = || stage.plimsoll("report -o json").run().json()["entries"][0]["outcome"].clone();
    assert_eq!(outcome(), Value::Null);
    let words = ["env DATABASE_URL removed", "exited three times"];
    let has_words = |text: &String| words.iter().all(|word| text.contains(word));
    std::thread::scope(|scope| {
        scope.spawn(|| stage.plimsoll("wait deploy/app").run().shows(1, &words));
        stage
            .kubectl("rollout status deploy/app --timeout 4m")
            .run()
            .shows(1, &["exceeded its progress deadline"]);
        // The container's next run starts about now, and nothing is decided until its log is read.
        let signal = || condition(&stage.get("apps/v1", "deployments/app"), "Stalled").to_string();
        eventually("the signal has the evidence", signal, has_words);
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
fn a_stateful_set_that_crashes_has_its_log_kept_where_the_policy_allows() {
    let stage = Stage::impatient("doomed-log-lines");
    let set = || {
        workload("StatefulSet", "app")
            .container("readinessProbe: {exec: {command: ['true']}, periodSeconds: 1}")
    };
    stage.deploy(set());
    stage.apply(
        running(set(), &format!("echo one; echo two; {BAD_FLAG}"))
            .container("readinessProbe: {exec: {command: ['false']}}"),
    );
    stage.await_stall();
    let status = stage.await_outlook(
        "app",
        "Quiet",
        &["command added", "an error in the program"],
    );
    assert_eq!(status["log"], json!(["two", "unknown flag: --verbose"]));
}

#[test]
fn an_update_that_is_oom_killed() {
    ends_quietly(
        "doomed-oom",
        running(serving("/ok"), &format!("sleep 2; {HOG}")).limits("memory: 16Mi"),
        &["OOMKilled"],
    );
}

#[test]
fn an_update_that_lacks_a_key() {
    let key =
        "env: [{name: K, valueFrom: {configMapKeyRef: {name: kube-root-ca.crt, key: absent}}}]";
    ends_quietly(
        "doomed-key",
        serving("/ok").container(key),
        &["add that key"],
    );
}

#[test]
fn an_update_that_selects_no_node() {
    ends_quietly(
        "doomed-selector",
        serving("/ok").pod("nodeSelector: {disk: none}"),
        &["no node matches disk=none"],
    );
}

#[test]
fn an_update_whose_probe_gets_404() {
    ends_quietly(
        "doomed-404",
        serving("/healthz"),
        &["HTTP 404", "probe a path"],
    );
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
fn an_update_that_recreates_its_pods_is_known_for_an_update_though_none_is_left() {
    let stage = Stage::impatient("doomed-recreate");
    let app = || serving("/ok").with("spec: {strategy: {type: Recreate}}");
    ends_the_update(
        &stage,
        app(),
        running(app(), BAD_FLAG),
        "Quiet",
        &["CrashLoop", "command changed"],
    );
}

#[test]
fn an_update_that_pod_security_refuses() {
    let stage = Stage::shared("doomed-pod-security");
    stage
        .kubectl("label namespace doomed-pod-security pod-security.kubernetes.io/enforce=baseline")
        .succeed();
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
    stage.await_stall();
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
    stage.await_stall();
    stage.await_outlook("db", "NeedsChange", &["kubectl delete pod db-0"]);
    stage.kubectl("delete pod db-0").succeed();
    stage.plimsoll("wait sts/db").succeed();
}

#[test]
fn a_job_that_a_plain_sidecar_keeps_open() {
    let stage = Stage::shared("doomed-sidecar");
    let beside = |name: &str, second: &str, script: &str| {
        let containers = format!(
            "[{{name: work, image: '{BUSYBOX}', command: ['true']}}, {{name: {second}, image: '{BUSYBOX}', command: [sh, -c, '{script}']}}]"
        );
        workload("Job", name).pod(&format!("containers: {containers}"))
    };
    let declared =
        "spec: {template: {metadata: {annotations: {plimsoll.dev/sidecars: cloudsql-proxy}}}}";
    stage.apply(beside("migrate", "cloudsql-proxy", "sleep 99999").with(declared));
    stage.apply(beside("twin", "upload-sidecar", "sleep 50"));
    stage
        .plimsoll("wait job/migrate")
        .run()
        .shows(1, &["cloudsql-proxy", "native sidecar"]);
    stage.await_outlook("migrate", "NeedsChange", &["SidecarLingers"]);
    stage.plimsoll("wait job/twin").succeed();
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
        .plimsoll("wait deploy/app --grace 0s --timeout 15s")
        .run()
        .shows(3, &["| waiting for db"]);
    assert!(!stage.was_stalled());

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
    let stall = || condition(&stage.get("apps/v1", "deployments/app"), "Stalled");
    eventually("it is ended", stall, |stall| {
        stall["message"].to_string().contains("await-db")
    });
}

#[test]
fn a_crash_twelve_seconds_after_each_start_fails_a_wait_that_settles_for_longer() {
    let stage = Stage::shared("doomed-late-crash");
    stage.apply(running(deployment("app"), "sleep 12; exit 1"));
    stage
        .plimsoll("wait deploy/app --settle 60s --grace 10s")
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
    holds_for(20, || assert!(!stage.was_stalled()));
    stage.kubectl("rollout resume deploy/app").succeed();
    eventually("no Diagnosis is left", || stage.diagnoses(), Vec::is_empty);
}
