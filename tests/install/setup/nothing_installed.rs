//! `plimsoll wait` and `why` with nothing installed.

use testbed::failures::{self, running};
use testbed::objects::{Edit, deployment, workload};
use testbed::slowly::{eventually, holds_for};
use testbed::{Run, path_of};

use crate::site::Site;

#[test]
fn wait_ends_each_blocking_failure_with_its_cause_and_passes_slow_starters() {
    let site = Site::without_plimsoll();
    let (plane, api) = (&site.node.plane, site.api);
    api.namespace("patient");
    let flag = plane.scratch.write("flags/down", "");
    let needs_database = running(deployment("needs-database"), "[ ! -e /flags/down ] && exec sleep 99999")
        .pod(&format!("volumes: [{{name: flags, hostPath: {{path: {}}}}}]", plane.scratch.path("flags")))
        .container("volumeMounts: [{name: flags, mountPath: /flags}]")
        .container("readinessProbe: {exec: {command: [test, '!', -e, /flags/down]}, periodSeconds: 2, timeoutSeconds: 10}");
    let slow = running(deployment("slow"), "sleep 25; exec httpd -f -p 80")
        .container("startupProbe: {tcpSocket: {port: 80}, periodSeconds: 2, failureThreshold: 60}");
    let file = plane.scratch.write("patient.json", serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [needs_database, slow, running(workload("Job", "brief"), "true")]}).to_string());
    plane
        .kubectl(&format!("apply -n patient -f {file}"))
        .succeed();
    let mut patient = plane
        .scratch
        .spawn(&mut site.plimsoll(&format!("wait -n patient -f {file} -o json --grace 10m")));

    std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually(
                "it has crashed",
                || patient.log(),
                |log| log.contains("CrashLoop"),
            );
            holds_for(20, || assert!(!patient.log().contains("Failed")));
            std::fs::remove_file(&flag).unwrap();
        });
        // Each wait starts with dozens of lists, and too many of them at once overwhelm a busy API server.
        failures::for_each(5, |failure| {
            let workload = failure.create(api);
            let kind = workload["kind"].as_str().unwrap();
            let grace = if failure.needs_change { "10m" } else { "5s" };
            // On a busy node, a container with no readiness probe can look ready for a good while before it fails.

            let outcome = site
                .plimsoll(&format!(
                    "wait -n {} {kind}/app --grace {grace} --settle 5m --timeout 7m",
                    failure.name
                ))
                .run();
            let outcome = outcome.shows(
                1,
                &[
                    &[format!("failed: {}", failure.cause).as_str(), "fix:"],
                    failure.words,
                ]
                .concat(),
            );
            assert!(
                !outcome.text().contains('\u{1b}')
                    && !outcome
                        .text()
                        .lines()
                        .any(|line| line.trim_start().starts_with("::"))
            );
            match failure.name {
                "binary-last-words" => drop(outcome.shows(1, &["| secret ?[2J"])),
                "wrong-port" => drop(
                    site.plimsoll("why -n wrong-port deploy/app")
                        .run()
                        .shows(1, &["the log mentions port 7070"]),
                ),
                _ => {}
            }
            api.delete(&path_of(&workload)).ok();
        });
    });
    assert_eq!(
        eventually("the patient ones pass", || patient.exit(), Option::is_some),
        Some(0),
        "{}",
        patient.log()
    );
    let changes: Vec<serde_json::Value> = patient
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        changes
            .iter()
            .any(|change| change["name"] == "needs-database" && change["cause"] == "CrashLoop")
    );
    site.plimsoll("wait -n patient -l app")
        .run()
        .shows(0, &["job/brief: complete"]);
    plane
        .kubectl("delete jobs,deployments --all -n patient")
        .succeed();
}
