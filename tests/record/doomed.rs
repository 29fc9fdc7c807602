//! Updates that would hang until a timeout.

use serde_json::Value;
use testbed::failures::HOG;
use testbed::objects::{Edit, deployment};
use testbed::{LOCKED_REGISTRY, REGISTRY, Run};

use crate::scene::{SERVES, Scene, app, holding_lock, revised, server};

const RECREATE: &str = "spec: {strategy: {type: Recreate}}";

fn hangs(path: &'static str, good: Value, bad: Value, seconds: u64) {
    let scene = Scene::shared(path);
    scene.install(&[good]);
    scene.deploy(&[bad]);
    scene.save_after(seconds);
}

fn update_hangs(path: &'static str, bad: Value) {
    hangs(path, app(SERVES), bad, 200);
}

/// A workload that needs a variable, with it and without.
fn losing_variable(kind: &str) -> (Value, Value) {
    let script = format!(
        "[ -n \"$DATABASE_URL\" ] || {{ echo 'error: DATABASE_URL is not set'; exit 1; }}; {SERVES}"
    );
    let bad = server(kind, "app", &script);
    let variables = "env: [{name: REV, value: '1'}, {name: DATABASE_URL, value: 'postgres://shop:hunter2@db/shop'}]";
    (bad.clone().container(variables), bad)
}

#[test]
fn variable_removed() {
    let (good, bad) = losing_variable("Deployment");
    hangs("crashing/variable-removed", good, bad, 200);
}

#[test]
fn recreate_crashes() {
    let (good, bad) = losing_variable("Deployment");
    hangs(
        "crashing/recreate-crashes",
        good.with(RECREATE),
        bad.with(RECREATE),
        200,
    );
}

#[test]
fn stateful_set_crashes() {
    let (good, bad) = losing_variable("StatefulSet");
    hangs("crashing/stateful-set-crashes", good, bad, 200);
}

#[test]
fn daemon_set_crashes() {
    let (good, bad) = losing_variable("DaemonSet");
    hangs("crashing/daemon-set-crashes", good, bad, 200);
}

#[test]
fn first_install_crashes() {
    let scene = Scene::shared("crashing/first-install-crashes");
    scene.deploy(&[losing_variable("Deployment").1]);
    scene.save_after(150);
}

#[test]
fn crashes_while_scaled() {
    let (scene, (good, bad)) = (
        Scene::shared("crashing/crashes-while-scaled"),
        losing_variable("Deployment"),
    );
    scene.install(&[good]);
    scene.deploy(&[bad]);
    // A HorizontalPodAutoscaler writes to the same subresource.
    for replicas in [2, 3, 2] {
        scene.run_for(55);
        let command = format!("scale deploy/app --replicas {replicas}");
        scene.kubectl(&command).succeed();
    }
    scene.save_after(30);
}

#[test]
fn second_attempt() {
    let (scene, (good, bad)) = (
        Scene::shared("crashing/second-attempt"),
        losing_variable("Deployment"),
    );
    scene.install(std::slice::from_ref(&good));
    scene.apply(bad.clone());
    scene.run_for(60);
    scene.install(&[good]);
    scene.run_for(10);
    scene.deploy(&[bad]);
    scene.save_after(150);
}

#[test]
fn no_readiness_probe() {
    let script = "sleep 8; echo 'error: DATABASE_URL is not set'; exit 1";
    let unprobed = |script: &str| app(script).container("readinessProbe: null");
    hangs(
        "crashing/no-readiness-probe",
        unprobed(SERVES),
        unprobed(script),
        200,
    );
}

#[test]
fn command_not_found() {
    update_hangs("crashing/command-not-found", app("exec serve --port 8080"));
}

#[test]
fn out_of_memory() {
    let limited = |limit: &str| app(&format!("sleep 2; {HOG}")).limits(limit);
    let good = app(SERVES).limits("memory: 512Mi");
    hangs("crashing/out-of-memory", good, limited("memory: 16Mi"), 200);
}

#[test]
fn evicted_at_start() {
    let bad = app("sleep 45; dd if=/dev/zero of=/w/model bs=1M count=20; sleep 600")
        .limits("ephemeral-storage: 10Mi")
        .pod("volumes: [{name: w, emptyDir: {}}]")
        .container("volumeMounts: [{name: w, mountPath: /w}]");
    hangs("crashing/evicted-at-start", app(SERVES), bad, 480);
}

#[test]
fn liveness_migration() {
    let probed = |script: &str| {
        app(script).container(
            "livenessProbe: {httpGet: {port: 8080}, periodSeconds: 30, initialDelaySeconds: 10}",
        )
    };
    let bad = probed(&format!("sleep 200; {SERVES}"));
    hangs("crashing/liveness-migration", probed(SERVES), bad, 420);
}

fn meets_own_lock(path: &'static str, otherwise: &str) {
    let scene = Scene::shared(path);
    let app = scene.with_folder(app(&holding_lock(otherwise)));
    scene.install(std::slice::from_ref(&app));
    scene.deploy(&[revised(app)]);
    scene.save_after(150);
}

#[test]
fn file_lock() {
    meets_own_lock(
        "crashing/file-lock",
        "echo data directory is locked; exit 1",
    );
}

#[test]
fn leader_deadlock() {
    meets_own_lock("stuck/leader-deadlock", "sleep 3");
}

#[test]
fn quorum_ordered() {
    let scene = Scene::shared("stuck/quorum-ordered");
    let script = "touch /w/$HOSTNAME; mkdir /www; httpd -p 8080 -h /www; \
        until [ $(ls /w | wc -l) -ge 2 ]; do sleep 3; done; echo ok >/www/index.html; sleep 99999";
    let set = server("StatefulSet", "app", script).replicas(3).container(
        "startupProbe: {httpGet: {port: 8080}, initialDelaySeconds: 10, failureThreshold: 30}",
    );
    scene.deploy(&[scene.with_folder(set)]);
    scene.save_after(120);
}

#[test]
fn missing_key() {
    let scene = Scene::shared("stuck/missing-key");
    scene.install(&[app(SERVES)]);
    let key =
        "env: [{name: K, valueFrom: {configMapKeyRef: {name: kube-root-ca.crt, key: absent}}}]";
    let never_ready = server("Deployment", "unrelated", "sleep 99999");
    scene.deploy(&[never_ready, app(SERVES).container(key)]);
    scene.save_after(200);
}

#[test]
fn missing_secret() {
    let bad = app(SERVES).container("envFrom: [{secretRef: {name: keys}}]");
    update_hangs("stuck/missing-secret", bad);
}

#[test]
fn missing_config_map() {
    let bad = app(SERVES)
        .pod("volumes: [{name: v, configMap: {name: settings}}]")
        .container("volumeMounts: [{name: v, mountPath: /v}]");
    update_hangs("stuck/missing-config-map", bad);
}

#[test]
fn missing_claim() {
    let volumes = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";
    update_hangs("stuck/missing-claim", app(SERVES).pod(volumes));
}

#[test]
fn missing_account() {
    update_hangs(
        "stuck/missing-account",
        app(SERVES).pod("serviceAccountName: shop"),
    );
}

#[test]
fn missing_tag() {
    let image = format!("image: '{REGISTRY}/app:absent'");
    update_hangs("stuck/missing-tag", app(SERVES).container(&image));
}

#[test]
fn refused_repository() {
    let image = format!("image: '{LOCKED_REGISTRY}/app:1'");
    hangs(
        "stuck/refused-repository",
        app(SERVES),
        app(SERVES).container(&image),
        240,
    );
}

#[test]
fn missing_label() {
    update_hangs(
        "stuck/missing-label",
        app(SERVES).pod("nodeSelector: {disk: ssd}"),
    );
}

/// The node has two cores.
#[test]
fn no_room() {
    let scene = Scene::shared("stuck/no-room");
    scene.install(&[app(SERVES), deployment("other").requests("cpu: 1500m")]);
    scene.run_for(70);
    scene.deploy(&[app(SERVES).requests("cpu: 1")]);
    scene.save_after(200);
}

#[test]
fn wrong_probe_path() {
    let bad = app(SERVES).container("readinessProbe: {httpGet: {path: /healthz}}");
    update_hangs("stuck/wrong-probe-path", bad);
}

#[test]
fn wrong_probe_port() {
    let bad = app(SERVES).container("readinessProbe: {httpGet: {port: 8081}}");
    update_hangs("stuck/wrong-probe-port", bad);
}

#[test]
fn listens_elsewhere() {
    let bad = app("echo listening on :7070; exec httpd -f -p 7070");
    update_hangs("stuck/listens-elsewhere", bad);
}
