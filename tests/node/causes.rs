//! Each cause is reported on the workload with its fix, as one incident. A first install is ended only if
//! its outlook is `NeedsChange`.

use std::time::Duration;

use serde_json::json;
use testbed::failures::{self, running};
use testbed::objects::{Edit, deployment, object, owned, workload};
use testbed::slowly::{eventually, holds_for};
use testbed::{Run, path_of};

use crate::stage::Stage;

#[test]
fn each_blocking_failure_has_its_cause() {
    failures::for_each(10, |failure| {
        let stage = Stage::shared(failure.name);
        let workload = failure.create(stage.api);
        let diagnosis = stage.await_diagnosis("Blocked", failure.cause, failure.words);
        assert_eq!(
            diagnosis["metadata"]["ownerReferences"][0]["uid"],
            workload["metadata"]["uid"]
        );
        assert!(
            failure.cause == "ConfigMissing" || !diagnosis.to_string().contains("secret"),
            "{diagnosis}"
        );
        assert!(
            diagnosis["status"]["fix"]
                .as_str()
                .unwrap()
                .contains(failure.fix),
            "{diagnosis}"
        );
        let is_ended = failure.needs_change && workload["kind"] != "Job";
        if is_ended {
            stage.await_signal(&[&format!("Stalled {}: ", failure.cause)]);
        }

        // After two more crashes or pulls, it must still be the same incident, with no further Event.
        let is_about_it = |event: &&serde_json::Value| {
            event["reason"] == failure.cause
                && event["involvedObject"]["uid"] == workload["metadata"]["uid"]
        };
        let events = eventually(
            "it has its Event",
            || stage.events().iter().filter(is_about_it).count(),
            |count| *count > 0,
        );
        // A new incident would have a later `since`, so one look at the end is enough.
        std::thread::sleep(Duration::from_secs(35));
        let later = stage.diagnoses().remove(0);
        assert_eq!(
            later["status"]["since"], diagnosis["status"]["since"],
            "{later}"
        );
        assert_eq!(stage.events().iter().filter(is_about_it).count(), events);
        if !is_ended {
            stage.assert_never_signalled();
        }
    });
}

#[test]
fn an_eviction_is_not_taken_for_an_oom_kill() {
    let stage = Stage::shared("eviction");
    stage.apply(deployment("app").limits("memory: 64Mi"));
    let name = stage.await_ready("app", 1)[0]["metadata"]["name"].take();
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    stage
        .api
        .post(
            &format!(
                "/api/v1/namespaces/eviction/pods/{}/eviction",
                name.as_str().unwrap()
            ),
            &eviction,
        )
        .ok();
    stage.await_diagnosis("Intermittent", "Disrupted", &["Eviction API", "137"]);
}

#[test]
fn a_protected_pod_that_is_preempted_says_so() {
    let stage = Stage::shared("preempted");
    stage
        .api
        .apply(&object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with("value: 1000"))
        .ok();
    let port = "ports: [{containerPort: 80, hostPort: 18080}]";
    stage.apply(
        workload("Job", "app")
            .container(port)
            .with("spec: {backoffLimit: 0}"),
    );
    stage.await_ready("app", 1);
    let rival = workload("Pod", "rival")
        .container(port)
        .pod("priorityClassName: urgent")
        .within("default");
    stage.api.apply(&rival).ok();
    stage.await_diagnosis("Blocked", "Disrupted", &["preempted by the scheduler"]);
    eventually("the pod is gone", || stage.pods("app"), Vec::is_empty);
    holds_for(15, || {
        assert!(
            stage.diagnoses()[0]["status"]["message"]
                .as_str()
                .unwrap()
                .contains("preempted")
        )
    });
    stage.api.delete(&path_of(&rival)).ok();
}

#[test]
fn a_cron_jobs_failure_is_reported_on_it_until_a_later_run_succeeds() {
    let stage = Stage::shared("cron-job");
    let nightly = |script: &str| {
        running(workload("CronJob", "nightly"), script)
            .with("spec: {jobTemplate: {spec: {backoffLimit: 0}}}")
    };
    stage.apply(nightly("exit 7"));
    stage
        .kubectl("create job first --from=cronjob/nightly")
        .succeed();
    let found = stage.await_diagnosis(
        "Blocked",
        "CrashLoop",
        &["exits with code 7", "failed for good"],
    );
    assert_eq!(
        found["spec"]["workload"],
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly"})
    );
    stage
        .plimsoll("wait job/first")
        .run()
        .shows(1, &["failed: CrashLoop"]);
    stage.kubectl("delete pods --all").succeed();
    holds_for(12, || {
        assert_eq!(
            stage.diagnoses()[0]["status"]["message"],
            found["status"]["message"]
        )
    });

    stage.apply(nightly("true"));
    stage
        .kubectl("create job second --from=cronjob/nightly")
        .succeed();
    stage.await_diagnosis("Recovered", "CrashLoop", &[]);
    stage
        .plimsoll("why cj/nightly")
        .run()
        .shows(0, &["Recovered", "history:", "exits with code 7"]);
}

#[test]
fn a_custom_resources_deployment_is_reported_on_the_custom_resource() {
    let stage = Stage::shared("custom");
    stage.api.define("example.com/v1", "Database", true);
    let database = stage.apply(object("example.com/v1", "Database", "orders"));
    stage.apply(owned(running(deployment("app"), "exit 1"), &database));
    assert_eq!(
        stage.await_diagnosis("Blocked", "CrashLoop", &[])["spec"]["workload"]["kind"],
        "Database"
    );
    stage
        .plimsoll("why database/orders")
        .run()
        .shows(1, &["Database \"orders\"", "CrashLoop"]);
}
