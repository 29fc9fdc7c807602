//! A node is drained or retired only after its Jobs have finished.

use serde_json::{Value, json};
use testbed::failures::running;
use testbed::objects::{Edit, deployment, node, workload};
use testbed::slowly::{eventually, holds_for};
use testbed::{NODE, Run};

use crate::stage::{CLUSTER, Stage};

#[test]
fn with_block_drain_a_drain_waits_for_a_job_which_succeeds_at_its_first_attempt() {
    let stage = Stage::alone("drain");
    stage.apply(running(
        workload("Job", "app"),
        "until [ -e /done ]; do sleep 0.2; done",
    ));
    let pod = stage.await_ready("app", 1)[0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    eventually(
        "it has a budget",
        || stage.get("policy/v1", "poddisruptionbudgets/plimsoll-protected"),
        |budget| budget["status"]["currentHealthy"] == 1,
    );

    let mut drain = CLUSTER
        .node
        .plane
        .scratch
        .spawn(&mut stage.kubectl(&format!(
            "drain {NODE} --ignore-daemonsets --force --delete-emptydir-data"
        )));
    eventually(
        "the drain is refused",
        || drain.log(),
        |log| log.contains("would violate the pod's disruption budget"),
    );
    assert_eq!(drain.exit(), None);
    stage.kubectl(&format!("exec {pod} -- touch /done")).run();
    let exit = eventually("the drain ends", || drain.exit(), Option::is_some);
    stage.kubectl(&format!("uncordon {NODE}")).succeed();
    assert_eq!(exit, Some(0), "{}", drain.log());
    let job = eventually(
        "the Job is counted",
        || stage.get("batch/v1", "jobs/app")["status"].take(),
        |status| status["succeeded"] == 1,
    );
    assert_eq!(job["failed"], Value::Null);
    eventually(
        "the budget goes",
        || stage.get("policy/v1", "poddisruptionbudgets/plimsoll-protected")["code"].take(),
        |code| *code == 404,
    );
}

#[test]
fn a_node_with_overlapping_cron_job_runs_is_retired_and_no_run_is_killed() {
    let stage = Stage::alone("retire");
    let here = format!(
        "affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 100, preference: {{matchFields: [{{key: metadata.name, operator: In, values: [{NODE}]}}]}}}}]}}}}"
    );
    stage.apply(deployment("server").pod(&here));
    stage.apply(
        running(workload("CronJob", "often"), "sleep 8")
            .pod(&here)
            .with("spec: {successfulJobsHistoryLimit: 99}"),
    );
    stage.await_ready("server", 1);
    stage.api.create(&node("successor", 1, "1Gi")).ok();
    let on_node = |app: &str| {
        stage
            .pods(app)
            .into_iter()
            .filter(|pod| pod["spec"]["nodeName"] == NODE)
            .collect::<Vec<_>>()
    };
    let retire = |value: Value| {
        stage
            .api
            .patch(
                &format!("/api/v1/nodes/{NODE}"),
                &json!({"metadata": {"annotations": {"plimsoll.dev/retire": value}}}),
            )
            .ok()
    };
    let is_retired = || {
        !stage
            .api
            .list("/api/v1/namespaces/default/events?fieldSelector=reason=Retired")
            .is_empty()
    };

    // A run starts every 2 s and lasts 8, so the node is never free of them unless it is cordoned.
    let mut runs = 0;
    let mut is_retiring = false;
    while !is_retired() && runs < 200 {
        stage
            .kubectl(&format!("create job run-{runs} --from=cronjob/often"))
            .succeed();
        runs += 1;
        if !is_retiring && on_node("often").len() >= 2 {
            retire("true".into());
            is_retiring = true;
        }
        holds_for(2, || {
            let is_drained = on_node("server")
                .iter()
                .all(|pod| !pod["metadata"]["deletionTimestamp"].is_null());
            assert!(
                !is_drained
                    || on_node("often")
                        .iter()
                        .all(|run| run["status"]["phase"] == "Succeeded")
            );
        });
    }
    let (ran_here, left) = (on_node("often"), on_node("server"));
    retire(Value::Null);
    eventually(
        "it is uncordoned",
        || stage.api.get(&format!("/api/v1/nodes/{NODE}")).body["spec"]["unschedulable"].take(),
        Value::is_null,
    );
    stage.api.delete("/api/v1/nodes/successor").ok();
    assert!(
        is_retired() && left.is_empty() && ran_here.len() >= 2,
        "{runs} runs, {ran_here:?}"
    );
    assert!(
        ran_here
            .iter()
            .all(|run| run["status"]["phase"] == "Succeeded")
    );
    eventually(
        "each run has exactly one pod",
        || stage.pods("often").len(),
        |pods| *pods == runs,
    );
}
