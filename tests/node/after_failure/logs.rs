//! The log of a failed deploy is shown, though a rollback removes its pod.

use std::process::Command;

use testbed::Run;
use testbed::failures::running;
use testbed::objects::{Edit, workload};

use super::{CRASH, Pipeline, app, await_words, ends, raise_flag, spawn, with_both_helms};

const LOG: &str = "unknown flag: --colour";

#[test]
fn wait_prints_the_log_when_the_watcher_or_helm_ends_the_deploy_and_helm_rolls_back() {
    with_both_helms("back-log", |pipeline| {
        pipeline.upgrade(&[app("true")], "").succeed();
        let helm = pipeline.upgrade(&[app(CRASH)], pipeline.atomic);
        let wait = spawn(pipeline.under_wait("--grace 1h", &helm));
        if !pipeline.heeds_signals() {
            // This makes Helm give up and roll back, as its timeout would.
            await_words(&wait, "Blocked (CrashLoop)");
            let parent = wait.id().to_string();
            let child = Command::new("pgrep").args(["-P", &parent]).succeed();
            Command::new("kill").args(["-INT", child.trim()]).succeed();
        }
        let words = [
            "has been rolled back",
            "failed: CrashLoop",
            &format!("| Error: {LOG}"),
        ];
        let said = ends(wait, 1, &words);
        assert!(
            !said.contains("kubectl logs") && !said.contains("interrupting"),
            "{said}"
        );
    });
}

#[test]
fn with_log_lines_helm_prints_the_log_and_the_diagnosis_keeps_it_and_without_no_pod_is_named() {
    let fail = |name: &str, label: &str| {
        let pipeline = Pipeline::with_helm_4(name);
        let stage = &pipeline.stage;
        stage.label("log", label);
        pipeline.upgrade(&[app("true")], "").succeed();
        let said = pipeline
            .upgrade(&[app(CRASH)], pipeline.atomic)
            .run()
            .shows(1, &["Plimsoll: "])
            .text();
        let diagnosis = stage
            .await_diagnosis("Recovered", "CrashLoop", &[])
            .to_string();
        let events = serde_json::Value::from(stage.events()).to_string();
        let all = format!("{said}{diagnosis}{events}");
        assert!(!all.contains("kubectl logs"), "{all}");
        [
            said.contains(LOG),
            diagnosis.contains(LOG),
            events.contains(LOG),
            said.contains("diagnose.logLines"),
        ]
    };
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(fail("back-kept", "kept"), [true, true, false, false]));
        assert_eq!(fail("back-unkept", "none"), [false, false, false, true]);
    });
}

#[test]
fn the_logs_of_hooks_and_jobs_are_printed_as_they_run_unless_that_is_turned_off() {
    with_both_helms("back-stream", |pipeline| {
        let gate = pipeline.stage.namespace;
        let script = format!(
            "echo begun; echo ::error::x; until [ -e /flags/{gate} ]; do sleep 1; done; echo finished"
        );
        let mut hook = running(workload("Job", "migrate"), &script)
            .with("metadata: {annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}");
        let pod = app("")["spec"]["template"]["spec"].take();
        hook["spec"]["template"]["spec"]["volumes"] = pod["volumes"].clone();
        let hook = hook.container("volumeMounts: [{name: flags, mountPath: /flags}]");
        let objects = [hook, running(workload("Job", "seed"), "seq 3000")];

        let wait = spawn(pipeline.under_wait("", &pipeline.upgrade(&objects, "")));
        await_words(&wait, "/app] begun");
        raise_flag(gate);
        let said = ends(
            wait,
            0,
            &["[pod/migrate-", "/app] ::error::x", "/app] finished"],
        );
        assert_eq!(
            said.lines()
                .filter(|line| line.starts_with("[pod/seed-"))
                .count(),
            3000
        );

        let again = |flags: &str| {
            pipeline
                .under_wait(flags, &pipeline.upgrade(&objects, ""))
                .run()
                .shows(0, &[])
        };
        let json = again("-o json");
        assert!(
            json.stderr.contains("/app] finished") && !json.text().contains("[pod/seed-"),
            "{json:?}"
        );
        assert!(
            json.stdout.lines().all(|line| line.starts_with('{')),
            "{json:?}"
        );
        assert!(!again("--logs=false").text().contains("[pod/"));
    });
}
