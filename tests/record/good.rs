//! Deploys that look broken for a while, or that fail for a reason other than the deploy.

use serde_json::{Value, json};
use testbed::failures::running;
use testbed::objects::{Edit, node, object, quota, workload};
use testbed::{BUSYBOX, Run};

use crate::scene::{SERVES, Scene, app, holding_lock, revised, server};

/// Prints `words` and exits unless the flag `up` is raised, also once it has been serving.
fn needing_flag(words: &str) -> String {
    let fail = format!("{{ printf '{words}'; exit 1; }}");
    format!("[ -e /w/up ] || {fail}; ({SERVES}) & while [ -e /w/up ]; do sleep 1; done; {fail}")
}

const REFUSED: &str = "dial tcp 10.78.0.5:5432: connect: connection refused\\n";
const BAD_SETTING: &str = "error: DATABASE_URL is not set\\n";

#[test]
fn late_identity() {
    let scene = Scene::shared("good/late-identity");
    scene.install(&[app(SERVES)]);
    let words = "botocore.exceptions.NoCredentialsError: Unable to locate credentials\\n";
    scene.deploy(&[scene.with_folder(app(&needing_flag(words)))]);
    scene.run_for(180);
    scene.raise("up");
    scene.save_once_complete("deploy/app");
}

#[test]
fn database_elsewhere() {
    let scene = Scene::shared("good/database-elsewhere");
    let elsewhere = "database-elsewhere-db";
    scene.api.namespace(elsewhere);
    scene.install(&[app(SERVES)]);
    let service =
        object("v1", "Service", "db").with("spec: {selector: {app: db}, ports: [{port: 8080}]}");
    let script = format!("sleep 130; touch /w/up; {SERVES}");
    let database = scene.with_folder(server("StatefulSet", "db", &script));
    for object in [service, database] {
        scene.api.apply(&object.within(elsewhere)).ok();
    }
    let host = format!("env: [{{name: DB_HOST, value: db.{elsewhere}.svc.cluster.local}}]");
    scene.deploy(&[scene.with_folder(app(&needing_flag("")).container(&host))]);
    scene.save_once_complete("deploy/app");
}

#[test]
fn lock_of_leaving_pod() {
    let scene = Scene::shared("good/lock-of-leaving-pod");
    let script = holding_lock("exit 1");
    let app = scene
        .with_folder(app(&script))
        .with("spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}");
    scene.install(&[app.clone().pod("terminationGracePeriodSeconds: 120")]);
    scene.deploy(&[revised(app)]);
    scene.save_once_complete("deploy/app");
}

#[test]
fn not_found_while_loading() {
    let scene = Scene::shared("good/404-while-loading");
    scene.install(&[app(SERVES)]);
    scene.deploy(&[app(
        "mkdir /www; httpd -p 8080 -h /www; sleep 150; echo ok >/www/index.html; sleep 99999",
    )]);
    scene.save_once_complete("deploy/app");
}

#[test]
fn secret_by_operator() {
    let scene = Scene::shared("good/secret-by-operator");
    scene
        .api
        .define("two.example.com/v1", "ServiceBinding", true);
    scene.install(&[app(SERVES)]);
    let binding = scene.apply(object("two.example.com/v1", "ServiceBinding", "db"));
    let mut event = object("v1", "Event", "db.provisioning")
        .with("{reason: Provisioning, type: Normal, message: The database is being made}");
    event["involvedObject"] = json!({
        "apiVersion": binding["apiVersion"], "kind": binding["kind"],
        "name": "db", "namespace": scene.name, "uid": binding["metadata"]["uid"],
    });
    scene.deploy(&[app(SERVES).container("envFrom: [{secretRef: {name: db}}]")]);
    scene.apply(event);
    scene.run_for(200);
    scene.apply(object("v1", "Secret", "db"));
    scene.save_once_complete("deploy/app");
}

#[test]
fn old_pod_awaits_peer() {
    let scene = Scene::shared("good/old-pod-awaits-peer");
    let set = |name: &str, script: &str| scene.with_folder(server("StatefulSet", name, script));
    let worker = set("worker", &needing_flag(""));
    scene.install(&[set("meta", &format!("touch /w/up; {SERVES}"))]);
    scene.install(std::slice::from_ref(&worker));
    scene.lower("up");
    scene.run_for(3);
    let meta = set("meta", &format!("sleep 100; touch /w/up; {SERVES}"));
    scene.deploy(&[meta, revised(worker)]);
    scene.save_once_complete("sts/worker");
}

#[test]
fn min_ready_under_quota() {
    let scene = Scene::shared("good/min-ready-under-quota");
    let app = app(SERVES).replicas(2).with(
        "spec: {minReadySeconds: 30, strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}}",
    );
    scene.apply(quota("pods: 3"));
    scene.install(std::slice::from_ref(&app));
    scene.deploy(&[revised(app)]);
    scene.save_once_complete("deploy/app");
}

#[test]
fn neighbour_surges() {
    let scene = Scene::shared("good/neighbour-surges");
    let other = |script: &str| server("Deployment", "other", script);
    scene.apply(quota("pods: 3"));
    scene.install(&[app(SERVES), other(SERVES)]);
    scene.apply(other(&format!("sleep 130; {SERVES}")));
    scene.run_for(70);
    scene.deploy(&[revised(app(SERVES))]);
    scene.save_once_complete("deploy/app");
}

/// The spare node has no kubelet, so this ends when the new pod has been scheduled.
#[test]
fn spare_node_unready() {
    let scene = Scene::alone("good/spare-node-unready");
    let app = app(SERVES).container("ports: [{containerPort: 8080, hostPort: 18080}]");
    scene.install(std::slice::from_ref(&app));
    let spare = node("spare", 2, "4Gi")
        .with("spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}");
    scene.api.create(&spare).ok();
    scene.run_for(2);
    scene.deploy(&[revised(app)]);
    scene.run_for(120);
    let path = "/api/v1/nodes/spare";
    scene.api.patch(path, &json!({"spec": {"taints": []}})).ok();
    scene.save_after(10);
    scene.api.delete(path);
}

#[test]
fn database_goes_later() {
    let scene = Scene::shared("other-cause/database-goes-later");
    let app = scene.with_folder(app(&needing_flag(REFUSED)));
    scene.raise("up");
    scene.install(std::slice::from_ref(&app));
    scene.deploy(&[revised(app)]);
    scene.await_rollout("deploy/app");
    scene.run_for(47);
    scene.lower("up");
    scene.save_after(200);
}

/// Their old pods go on serving, as they do with connections that they already have.
#[test]
fn restart_without_database() {
    let scene = Scene::shared("other-cause/restart-without-database");
    let script = format!("[ -e /w/up ] || {{ printf '{REFUSED}'; exit 1; }}; {SERVES}");
    let names = ["app", "cart", "mail", "search"];
    let apps = names.map(|name| scene.with_folder(server("Deployment", name, &script)));
    scene.raise("up");
    scene.install(&apps);
    scene.lower("up");
    scene.deploy(&[]);
    scene.kubectl("rollout restart deploy").succeed();
    scene.run_for(240);
    scene.raise("up");
    for name in names {
        scene.await_rollout(&format!("deploy/{name}"));
    }
    scene.save_after(8);
}

#[test]
fn liveness_cold_start() {
    let scene = Scene::shared("good/liveness-cold-start");
    scene.install(&[app(SERVES)]);
    let script = format!(
        "trap 'exit 0' TERM; echo >>/w/boots; if [ $(wc -l </w/boots) -le 2 ]; then sleep 100 & wait; fi; {SERVES}"
    );
    let probes =
        "{readinessProbe: null, livenessProbe: {httpGet: {port: 8080}, initialDelaySeconds: 5}}";
    scene.deploy(&[scene.with_folder(app(&script)).container(probes)]);
    scene.save_after(200);
}

#[test]
fn upload_sidecar() {
    let scene = Scene::shared("good/upload-sidecar");
    let mut job = running(workload("Job", "app"), "true");
    let upload = json!({"name": "upload-sidecar", "image": BUSYBOX, "command": ["sleep", "50"]});
    let containers = &mut job["spec"]["template"]["spec"]["containers"];
    containers.as_array_mut().unwrap().push(upload);
    scene.deploy(&[job]);
    scene.save_after(70);
}

/// Something that all the pods read breaks just after the deploy, and the log blames a setting.
fn breaks_for_all(path: &'static str, old_script: &str, neighbours: &[&str]) {
    let scene = Scene::shared(path);
    let fragile =
        |name: &str| scene.with_folder(server("Deployment", name, &needing_flag(BAD_SETTING)));
    let mut workloads: Vec<Value> = neighbours.iter().map(|name| fragile(name)).collect();
    workloads.push(scene.with_folder(app(old_script)));
    scene.raise("up");
    scene.install(&workloads);
    scene.lower("up");
    scene.deploy(&[revised(fragile("app"))]);
    scene.save_after(150);
}

#[test]
fn old_pods_fail_too() {
    breaks_for_all(
        "other-cause/old-pods-fail-too",
        &needing_flag(BAD_SETTING),
        &[],
    );
}

#[test]
fn neighbours_fail_too() {
    breaks_for_all("other-cause/neighbours-fail-too", SERVES, &["cart", "mail"]);
}

/// The first revision can no longer start when the deploy returns to it.
#[test]
fn rollback_fails() {
    let scene = Scene::shared("other-cause/rollback-fails");
    let first = scene.with_folder(app(&needing_flag(BAD_SETTING)));
    scene.raise("up");
    scene.install(std::slice::from_ref(&first));
    scene.install(&[scene.with_folder(app(SERVES))]);
    scene.run_for(5);
    scene.lower("up");
    scene.deploy(&[first]);
    scene.save_after(150);
}
