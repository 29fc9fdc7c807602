//! How soon Plimsoll acts. A container's failure is written as its kubelet would write it, so that the
//! moment at which the evidence reaches the API server is known exactly.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node, object, quota, workload};
use testbed::{Api, Chart, ControlPlane, Server, eventually, within};

use crate::fixtures::in_parallel;
use crate::table::{Samples, Table, Target};

const LONG_AGO: &str = "2026-01-01T00:00:00Z";

fn cluster() -> (ControlPlane, Chart) {
    let plane = ControlPlane::start();
    for n in 0..20 {
        plane.api.create(&node(&format!("n{n}"), 8, "32Gi")).ok();
    }
    let chart = Chart::install(
        &plane,
        crate::BINARY,
        &json!({"policy": {"nodes": {"joinTimeout": "0s"}}}),
    );
    (plane, chart)
}

fn container_status(state: Value) -> Value {
    let container = testbed::objects::merged(
        json!({"name": "app", "image": "x", "imageID": "", "ready": false, "restartCount": 3}),
        state,
    );
    json!({"status": {"phase": "Running", "containerStatuses": [container]}})
}

fn report(api: &Api, pod: &Value, status: &Value) {
    let meta = &pod["metadata"];
    api.patch(
        &format!(
            "/api/v1/namespaces/{}/pods/{}/status",
            meta["namespace"].as_str().unwrap(),
            meta["name"].as_str().unwrap()
        ),
        status,
    )
    .ok();
}

fn seconds_until(what: &str, mut holds: impl FnMut() -> bool) -> f64 {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed().as_secs() < 120, "{what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    started.elapsed().as_secs_f64()
}

pub fn one_at_a_time(table: &mut Table) {
    let (plane, chart) = cluster();
    let (api, watcher) = (&plane.api.unjudged(), chart.watcher(&plane));
    watcher.wait_to_lead();
    // The API server delays a create by 2 s if its CRD was only just installed.
    let first = object("plimsoll.dev/v1alpha1", "Diagnosis", "first");
    assert_ne!(
        api.post(
            "/apis/plimsoll.dev/v1alpha1/namespaces/default/diagnoses?dryRun=All",
            &first
        )
        .code,
        404
    );
    let now = || format!("{:.0}", jiff::Timestamp::now());
    let waiting = |reason: &str, message: &str| {
        container_status(json!({"state": {"waiting": {"reason": reason, "message": message}}}))
    };
    let ended = |reason: &str| {
        container_status(
            json!({"state": {"terminated": {"reason": reason, "exitCode": 137, "startedAt": now(), "finishedAt": now()}}}),
        )
    };
    let app = || deployment("app").container("readinessProbe: {tcpSocket: {port: 80}}");
    let causes = [
        ("ImagePull", vec![app()], waiting("InvalidImageName", "")),
        (
            "ConfigMissing",
            vec![app()],
            waiting("CreateContainerConfigError", "secret \"s\" not found"),
        ),
        (
            "StartFailed",
            vec![app()],
            waiting(
                "RunContainerError",
                "exec: \"x\": executable file not found in $PATH",
            ),
        ),
        ("CrashLoop", vec![app()], ended("Error")),
        ("OOMKilled", vec![app()], ended("OOMKilled")),
        (
            "NeverReady",
            vec![app()],
            container_status(
                json!({"restartCount": 0, "started": true, "state": {"running": {"startedAt": LONG_AGO}}}),
            ),
        ),
        (
            "Disrupted",
            vec![app()],
            json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}}),
        ),
        // For these cases the real controllers produce the evidence, and their time is counted too.
        (
            "Unschedulable",
            vec![app().requests("cpu: 64")],
            Value::Null,
        ),
        (
            "VolumeUnavailable",
            vec![app().pod("volumes: [{name: v, persistentVolumeClaim: {claimName: absent}}]")],
            Value::Null,
        ),
        ("QuotaExceeded", vec![quota("pods: 0"), app()], Value::Null),
        (
            "CreateRejected",
            vec![app().pod("serviceAccountName: absent")],
            Value::Null,
        ),
        (
            "NodeNeverJoined",
            vec![app().pod("nodeName: silent")],
            Value::Null,
        ),
    ];
    api.create(&object("v1", "Node", "silent")).ok();
    let mut slowest = Samples::default();
    for round in 0..3 {
        let mut times = Samples::default();
        for (cause, objects, status) in &causes {
            let namespace = format!("{}-{round}", cause.to_lowercase());
            api.namespace(&namespace);
            for object in objects
                .iter()
                .map(|object| api.create(&object.clone().within(&namespace)).ok())
            {
                eventually(
                    "a quota is in force",
                    || api.get(&testbed::path_of(&object)).body,
                    |found| found["kind"] != "ResourceQuota" || found["status"]["used"].is_object(),
                );
            }
            if !status.is_null() {
                let pods = eventually(
                    "it has a pod",
                    || {
                        api.list(&format!(
                            "/api/v1/namespaces/{namespace}/pods?fieldSelector=spec.nodeName!="
                        ))
                    },
                    |pods| !pods.is_empty(),
                );
                report(api, &pods[0], status);
            }
            let path = format!(
                "/apis/plimsoll.dev/v1alpha1/namespaces/{namespace}/diagnoses/deployment-app"
            );
            times.0.push(seconds_until(cause, || {
                api.get(&path).body["status"]["cause"] == *cause
            }));
        }
        slowest.0.push(times.quantile(1.0));
    }
    table.add(
        "evidence to Diagnosis, the slowest of the twelve causes",
        &slowest,
        " s",
        Target::AtMost(2.0),
    );

    let backfill = |n: usize| {
        api.create(&workload("Job", &format!("job-{n}")).within("default"))
            .ok();
        let protected = format!(
            "/api/v1/namespaces/default/pods?labelSelector=job-name=job-{n},plimsoll.dev/protected"
        );
        seconds_until("protected", || !api.list(&protected).is_empty())
    };
    table.add(
        "a Job made with the webhook down, to its pod being protected",
        &Samples((0..7).map(backfill).collect()),
        " s",
        Target::AtMost(5.0),
    );

    let (_webhook, oversized) = (
        chart.webhook(&plane),
        deployment("big").requests("cpu: 64").within("default"),
    );
    within(30, "it denies", || {
        Some(plane.api.dry_run(&oversized))
            .filter(|reply| reply.code == 400)
            .ok_or(())
    });
    let edit = |n: usize| {
        api.set_policy(["mode: warn", "mode: enforce"][n % 2]).ok();
        seconds_until("the policy applies", || {
            plane.api.dry_run(&oversized).is_ok() == n.is_multiple_of(2)
        })
    };
    table.add(
        "a policy edit, to its being in force",
        &Samples((0..7).map(edit).collect()),
        " s",
        Target::AtMost(2.0),
    );
}

/// Creates more Deployments, and then makes them all fail. Returns the seconds until each has its Diagnosis.
fn fail_at_once(api: &Api, watcher: &Server, workloads: Range<usize>) -> f64 {
    in_parallel(workloads.clone(), |n| {
        drop(
            api.create(&deployment(&format!("app-{n}")).within("default"))
                .ok(),
        )
    });
    let scheduled = || {
        api.list(
            "/api/v1/namespaces/default/pods?fieldSelector=spec.nodeName!=,status.phase=Pending",
        )
    };
    let pods = eventually("all are scheduled", scheduled, |pods| {
        pods.len() == workloads.len()
    });
    let broken = container_status(json!({"state": {"waiting": {"reason": "InvalidImageName"}}}));
    let started = Instant::now();
    in_parallel(0..pods.len(), |n| report(api, &pods[n], &broken));
    eventually(
        "all are diagnosed",
        || watcher.metric(&["plimsoll_diagnosis_changes_total", "Blocked"]),
        |count| *count >= workloads.end as f64,
    );
    started.elapsed().as_secs_f64()
}

pub fn storm(table: &mut Table) {
    const WORKLOADS: usize = 1000;
    let (plane, chart) = cluster();
    let (api, _webhook, watcher) = (&plane.api, chart.webhook(&plane), chart.watcher(&plane));
    let took = fail_at_once(api, &watcher, 0..WORKLOADS);
    let writes = watcher.metric(&["plimsoll_writes_total"]);
    let stored = api.list("/apis/plimsoll.dev/v1alpha1/diagnoses");
    assert!(
        stored.len() == WORKLOADS
            && stored
                .iter()
                .all(|diagnosis| diagnosis["status"]["cause"] == "ImagePull")
    );
    table.add(
        "1,000 workloads fail at once: all diagnosed",
        &took.into(),
        " s",
        Target::AtMost(60.0),
    );
    table.add(
        "writes meanwhile, Events and stalls included",
        &(writes / took).into(),
        "/s",
        Target::AtMost(150.0),
    );

    fail_at_once(api, &watcher, WORKLOADS..1500);
    let removed = || watcher.metric(&["plimsoll_actions_total", "\"unstall\""]);
    eventually("every signal has come and gone", removed, |count| {
        *count >= 1500.0
    });
    let percent_of_a_core = |seconds: u64| {
        let before = watcher.process.cpu();
        std::thread::sleep(Duration::from_secs(seconds));
        Samples::from((watcher.process.cpu() - before) * 100.0 / seconds as f64)
    };
    table.add(
        "the watcher's CPU in the first two minutes in which 1,500 stay failing",
        &percent_of_a_core(128),
        "%",
        Target::None,
    );
    table.add(
        "the same in the third minute",
        &percent_of_a_core(64),
        "%",
        Target::AtMost(2.0),
    );
}
