//! The same cause has a different impact, depending on what still works.

use testbed::Run;
use testbed::failures::{HOG, running};
use testbed::objects::{Edit, deployment, object, quota, workload};
use testbed::slowly::{eventually, holds_for};

use crate::stage::Stage;

#[test]
fn a_new_revision_that_crashes_is_blocked_while_the_old_one_serves() {
    let stage = Stage::shared("crashing-update");
    stage.apply(deployment("app"));
    stage.await_ready("app", 1);
    stage.apply(
        running(deployment("app"), "exit 1").container("readinessProbe: {tcpSocket: {port: 9}}"),
    );
    stage.await_diagnosis("Blocked", "CrashLoop", &["the old revision still serves"]);
    stage
        .plimsoll("wait deploy/app --grace 2s")
        .run()
        .shows(1, &["CrashLoop"]);

    // The crashing pod is still there when the wait for the fix begins.
    stage.apply(running(deployment("app"), "sleep 99999"));
    stage
        .plimsoll("wait deploy/app --grace 0s")
        .run()
        .shows(0, &["ready"]);
    stage.await_diagnosis("Recovered", "CrashLoop", &[]);
}

#[test]
fn one_oom_kill_among_five_is_intermittent_and_outlives_the_pod() {
    let stage = Stage::shared("one-oom-kill");
    stage.apply(
        running(
            deployment("app"),
            &format!("until [ -e /now ]; do sleep 1; done; {HOG}"),
        )
        .limits("memory: 32Mi")
        .replicas(5),
    );
    let victim = stage.await_ready("app", 5)[0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    stage.kubectl(&format!("exec {victim} -- touch /now")).run();
    stage.await_diagnosis("Intermittent", "OOMKilled", &["32Mi"]);
    stage.kubectl(&format!("delete pod {victim}")).succeed();
    stage.await_ready("app", 5);
    holds_for(15, || {
        assert_eq!(stage.diagnoses()[0]["status"]["impact"], "Intermittent")
    });
    stage
        .plimsoll("why deploy/app")
        .run()
        .shows(0, &["Intermittent (OOMKilled)", "32Mi"]);
}

#[test]
fn an_autoscaler_that_scales_into_the_quota_leaves_it_degraded() {
    let stage = Stage::shared("scaled-into-quota");
    stage.apply(quota("pods: 2"));
    stage.apply(deployment("app"));
    stage.plimsoll("wait deploy/app").succeed();
    let target = "spec: {minReplicas: 6, maxReplicas: 6, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}}";
    stage.apply(object("autoscaling/v2", "HorizontalPodAutoscaler", "app").with(target));
    stage.await_diagnosis("Degraded", "QuotaExceeded", &["team", "limited: pods=2"]);
    stage.assert_no_signal_for(20);
}

#[test]
fn healthy_workloads_give_nothing_at_all() {
    let stage = Stage::shared("healthy");
    let slow = running(deployment("slow"), "sleep 25; exec httpd -f -p 80")
        .container("{startupProbe: {tcpSocket: {port: 80}, periodSeconds: 2, failureThreshold: 60}, readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}}");
    let servers = |version: &str| {
        let kinds = ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| {
            workload(kind, &kind.to_lowercase())
                .container(&format!("env: [{{name: V, value: {version}}}]"))
        });
        [kinds.to_vec(), vec![slow.clone()]].concat()
    };
    stage.apply(running(workload("Job", "brief"), "true").pod(
        "initContainers: [{name: helper, image: 'localhost/busybox:1', restartPolicy: Always}]",
    ));
    stage.helm_upgrade(&servers("one")).shows(0, &[]);
    stage.helm_upgrade(&servers("two")).shows(0, &[]);
    stage
        .plimsoll("wait deploy/deployment deploy/slow sts/statefulset ds/daemonset job/brief")
        .run()
        .shows(0, &["job/brief: complete"]);
    stage
        .kubectl("scale deploy/deployment sts/statefulset --replicas=0")
        .succeed();
    eventually(
        "the pods are gone",
        || [stage.pods("deployment"), stage.pods("statefulset")].concat(),
        Vec::is_empty,
    );
    holds_for(2, || {
        assert_eq!((stage.diagnoses(), stage.events()), (vec![], vec![]))
    });
    stage.assert_never_signalled();
}
