//! When `wait` interrupts Helm, it cleans up hooks as Helm does after a timeout, and no hook can start later.

use serde_json::Value;
use testbed::Run;
use testbed::failures::running;
use testbed::objects::{Edit, condition, object, workload};
use testbed::slowly::eventually;

use super::{Pipeline, app, await_words, ends, spawn, with_both_helms};

fn hook(object: Value, weight: i64, policy: &str) -> Value {
    object.with(&format!(
        "metadata: {{annotations: {{helm.sh/hook: pre-upgrade, helm.sh/hook-weight: '{weight}', helm.sh/hook-delete-policy: '{policy}'}}}}"
    ))
}

/// A release whose hook runs this script, after a hook that Helm deletes once it has succeeded.
fn release(script: &str, policy: &str, edit: &str) -> [Value; 3] {
    [
        app("true"),
        hook(object("v1", "ConfigMap", "before"), 0, "hook-succeeded"),
        hook(
            running(workload("Job", "migrate"), script).container(edit),
            1,
            policy,
        ),
    ]
}

impl Pipeline {
    /// Waits until the hook has no pod that could run, and gives its Job.
    fn stopped_hook(&self) -> Value {
        let is_over = |pod: &Value| pod["status"]["phase"] == "Failed";
        eventually(
            "its pods are gone",
            || self.stage.pods("migrate"),
            |all| all.iter().all(is_over),
        );
        assert_eq!(self.stage.get("", "configmaps/before")["code"], 404);
        self.stage.get("batch/v1", "jobs/migrate")
    }
}

#[test]
fn a_hook_that_cannot_start_never_runs_later_and_a_retry_works() {
    with_both_helms("back-hook", |pipeline| {
        pipeline.upgrade(&[app("true")], "").succeed();
        for (policy, flags, is_kept) in [
            ("hook-failed,hook-succeeded", pipeline.atomic, false),
            ("hook-succeeded", "", false),
            ("before-hook-creation", "", true),
        ] {
            let needy = release("true", policy, "envFrom: [{secretRef: {name: absent}}]");
            let mut wait = pipeline.under_wait("--grace 0s", &pipeline.upgrade(&needy, flags));
            wait.run().shows(
                1,
                &["job/migrate: failed: ConfigMissing", "cannot run later"],
            );
            let job = pipeline.stopped_hook();
            let fate = (
                job["code"] == 404,
                condition(&job, "Failed")["status"] == "True",
            );
            assert_eq!(fate, (!is_kept, is_kept), "{policy}: {job}");
            pipeline
                .upgrade(&release("true", policy, "{}"), flags)
                .succeed();
        }
    });
}

#[test]
fn after_ctrl_c_a_running_hook_is_deleted_only_if_its_policy_says_so() {
    with_both_helms("back-cancel", |pipeline| {
        pipeline.upgrade(&[app("true")], "").succeed();
        let cancel = |policy: &str, flags: &str, words: &[&str]| {
            let objects = release("echo migrating; exec sleep 9999", policy, "{}");
            let wait = spawn(pipeline.under_wait("", &pipeline.upgrade(&objects, flags)));
            await_words(&wait, "/app] migrating");
            wait.signal("INT");
            ends(wait, 1, words);
        };
        cancel("hook-failed", pipeline.atomic, &["has been rolled back"]);
        assert_eq!(pipeline.stopped_hook()["code"], 404);

        cancel("before-hook-creation", "", &["is left to finish"]);
        let job = pipeline.stage.get("batch/v1", "jobs/migrate");
        assert!(
            job["status"]["active"] == 1 && job["spec"]["activeDeadlineSeconds"].is_null(),
            "{job}"
        );
    });
}
