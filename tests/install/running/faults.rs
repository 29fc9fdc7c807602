//! The API server goes away, the replicas go away, and clients misbehave.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, workload};
use testbed::slowly::{eventually, holds_for};
use testbed::tls::Connection;
use testbed::{Run, Server, times, tool};

use crate::site::{Site, strict};

#[test]
fn losing_the_api_server_restarts_nothing_and_a_wait_goes_on() {
    let site = Site::with(&strict(json!({})));
    let plane = &site.node.plane;
    let app = |replicas: usize| {
        deployment("patient")
            .pod("nodeSelector: {later: 'yes'}")
            .replicas(replicas)
            .within("default")
    };
    site.api.apply(&app(1)).ok();
    let mut wait = plane
        .scratch
        .spawn(&mut site.plimsoll("wait deploy/patient --grace 10m --settle 0s"));
    eventually(
        "the wait has begun",
        || wait.log(),
        |log| log.contains("Unschedulable"),
    );
    let addresses: Vec<String> = site
        .pods("webhook")
        .iter()
        .map(|pod| format!("{}:8080", pod["status"]["podIP"].as_str().unwrap()))
        .collect();

    plane.stop_api_server();
    holds_for(times(10, 60) as u64, || {
        for address in &addresses {
            Server::fetch(address, "/readyz").unwrap();
        }
    });
    plane.start_api_server();
    eventually("it denies again", || site.denies(), Result::is_ok).unwrap();
    assert!(
        site.api
            .dry_run(&deployment("good").within("default"))
            .is_ok()
            && site.is_ready()
    );
    site.assert_no_restarts();

    site.api.apply(&app(0)).ok();
    assert_eq!(
        eventually("the wait ends", || wait.exit(), Option::is_some),
        Some(0)
    );
    assert!(
        wait.log().contains("connection to the cluster is lost"),
        "{}",
        wait.log()
    );
}

#[test]
fn with_every_replica_down_workloads_deploy_jobs_are_protected_and_plimsoll_comes_back() {
    let site = Site::with(&json!({}));
    site.kubectl("scale deploy/plimsoll-webhook --replicas=0")
        .succeed();
    eventually("no replica is left", || site.pods("webhook"), Vec::is_empty);
    site.await_drained();
    // The endpoints controller needs a moment to notice that the pods are gone.
    eventually(
        "the Service has lost them",
        || site.plimsoll("status").run(),
        |status| status.text().contains("no ready replica"),
    )
    .shows(1, &["BROKEN   webhook"]);
    site.api
        .apply(&deployment("meanwhile").within("default"))
        .ok();
    site.api
        .apply(&workload("Job", "missed").within("default"))
        .ok();
    site.plimsoll("wait deploy/meanwhile --settle 0s").succeed();
    eventually(
        "the watcher protects the pod that the webhook missed",
        || {
            site.api.list("/api/v1/namespaces/default/pods?labelSelector=app=missed,plimsoll.dev/protected=true")
        },
        |pods| !pods.is_empty(),
    );
    eventually(
        "an Event says so",
        || {
            site.api
                .get("/api/v1/namespaces/default/events?fieldSelector=source=plimsoll")
                .body
                .to_string()
        },
        |events| events.contains("Protected from disruption"),
    );
    site.api
        .delete("/apis/batch/v1/namespaces/default/jobs/missed")
        .ok();
    site.kubectl("scale deploy/plimsoll-webhook --replicas=2")
        .succeed();
    site.plimsoll("status --wait").succeed();
    // kubectl has become the field manager of `replicas`, so Helm would refuse to change it for the next test.
    site.uninstall();
}

#[test]
fn idle_slow_and_oversized_clients_keep_no_review_out() {
    // The timeout is shorter than the 10 s for which a slow client may hold on to its share of memory.
    let site = Site::with(&strict(
        json!({"webhook": {"replicas": 1, "timeoutSeconds": 9}}),
    ));
    site.await_drained();
    let pod = site.pods("webhook").remove(0);
    let (address, bundle) = (
        format!("{}:10250", pod["status"]["podIP"].as_str().unwrap()),
        site.api.ca_bundle(),
    );
    let open = || Connection::open(&address, "plimsoll-webhook.plimsoll.svc", &bundle);
    site.under_steady_applies("misbehaving clients", |_| {
        let silent: Vec<TcpStream> = (0..250)
            .map(|_| TcpStream::connect(&address).unwrap())
            .collect();
        let begun = |text: String| {
            let mut connection = open();
            // The server may close this connection to make room, so the write may fail.
            let _ = connection.stream.write_all(text.as_bytes());
            connection
        };
        let slow = |n: usize| match n % 25 {
            0 => begun(Connection::head("/validate", 8 << 20) + &" ".repeat(2 << 20)),
            1..12 => begun(Connection::head("/validate", 60_000) + &" ".repeat(50_000)),
            12..18 => begun("POST /validate HTTP/1.1\r\nHost".into()),
            _ => open(),
        };
        let crowd: Vec<Connection> = (0..1000).map(slow).collect();
        assert_eq!(
            open()
                .exchange(Connection::head("/validate", 1 << 30).as_bytes())
                .0,
            413
        );
        assert_eq!(
            open()
                .post("/validate", &"{\"request\":{\"object\":".repeat(10_000))
                .0,
            400
        );
        holds_for(3, || assert!(site.is_ready()));
        drop((silent, crowd));
    });
    assert!(site.metric(&pod, &["plimsoll_reviews_total", "denied"]) > 20.0);
    site.assert_no_restarts();
}

#[test]
fn no_signal_stays_when_the_watcher_is_scaled_to_zero_or_its_namespace_is_deleted() {
    let values = json!({"webhook": {"replicas": 1}, "policy": {"diagnose": {"stallFor": "1h"}}});
    let site = Site::with(&values);
    let plane = &site.node.plane;
    site.api.namespace("orphans");
    let deploy = |tools: &str, app: &Value| {
        let chart = plane.scratch.chart("orphans", std::slice::from_ref(app));
        let line = format!("upgrade --install app {chart} -n orphans --wait --timeout 5m");
        plane.aim(tool(tools, "helm"), &line).run()
    };
    let live = || {
        site.api
            .get("/apis/apps/v1/namespaces/orphans/deployments/app")
            .body
    };
    let is_clean = |live: &Value| !live["status"].to_string().contains("Plimsoll");
    let doomed = deployment("app").container("command: [nope]");
    deploy("kubernetes", &doomed).shows(1, &["Plimsoll: "]);

    site.kubectl("scale deploy/plimsoll-watcher --replicas=0")
        .succeed();
    eventually("the signal is gone", live, is_clean);
    site.kubectl("scale deploy/plimsoll-watcher --replicas=1")
        .succeed();
    eventually("a new watcher has put it back", live, |it| !is_clean(it));

    plane
        .kubectl("delete namespace plimsoll --wait=false")
        .succeed();
    eventually("the signal is gone", live, is_clean);
    let namespace = || site.api.get("/api/v1/namespaces/plimsoll").code;
    site.await_no_pods();
    deploy("kubernetes", &deployment("app")).shows(0, &[]);
    deploy(
        "helm3",
        &deployment("app").container("command: [sleep, '9999']"),
    )
    .shows(0, &[]);

    // A new install takes over the cluster-scoped objects, which outlive the namespace.
    plane
        .kubectl("delete namespace orphans --wait=false")
        .succeed();
    eventually("the namespace is gone", namespace, |code| *code == 404);
    site.node.create_home_namespace();
    site.node.install(&values);
}
