//! A rollback is neither denied nor ended, and `wait --release` takes one for a failure.

use serde_json::Value;
use testbed::Run;
use testbed::objects::{Edit, limit_range};
use testbed::slowly::{eventually, holds_for};

use super::{CRASH, app, await_words, ends, flags, raise_flag, spawn, with_both_helms};

#[test]
fn under_a_new_limit_range_a_rollback_and_an_undo_pass_and_recreating_is_denied() {
    with_both_helms("back-range", |pipeline| {
        let (stage, good) = (&pipeline.stage, app("true").limits("memory: 128Mi"));
        let bad = [app(CRASH).limits("memory: 64Mi")];
        let recreating = |script: &str| {
            let named = "{metadata: {name: solo}, spec: {strategy: {type: Recreate}, selector: {matchLabels: {app: solo}}, template: {metadata: {labels: {app: solo}}}}}";
            app(script).limits("memory: 128Mi").with(named)
        };
        stage.deploy(recreating("true"));
        pipeline.upgrade(&[good], "").succeed();
        stage.apply(limit_range("max: {memory: 100Mi}"));
        let update = recreating("date").within(stage.namespace);
        eventually(
            "it is denied",
            || stage.api.dry_run(&update),
            |it| it.message().contains("stops working pods"),
        );

        let fail = || {
            pipeline
                .under_wait("--grace 0s", &pipeline.upgrade(&bad, ""))
                .run()
        };
        fail().shows(1, &["exits with code 2"]);
        pipeline.rollback().run().shows(0, &["it is a rollback"]);
        fail().shows(1, &["exits with code 2"]);
        stage
            .kubectl("rollout undo deploy/app")
            .run()
            .shows(0, &["it is a rollback"]);
        stage
            .kubectl("rollout status deploy/app --timeout 7m")
            .succeed();
    });
}

#[test]
fn a_rollback_while_the_database_is_away_passes_when_it_returns() {
    with_both_helms("back-database", |pipeline| {
        let (stage, database) = (&pipeline.stage, pipeline.stage.namespace);
        let recreating = |app: Value| [app.with("spec: {strategy: {type: Recreate}}")];
        // This log would be evidence against a template that had never worked.
        let good = app(&format!("[ -e /flags/{database} ] || {{ {CRASH}; }}"));
        raise_flag(database);
        pipeline.upgrade(&recreating(good.clone()), "").succeed();
        std::fs::remove_file(format!("{}/{database}", flags())).unwrap();
        let bad = pipeline.upgrade(&recreating(good.container("command: [nope]")), "");
        pipeline
            .under_wait("", &bad)
            .run()
            .shows(1, &["does not exist"]);

        let mut rollback = spawn(pipeline.under_wait("", &pipeline.rollback()));
        stage.await_outlook("app", "Quiet", &["this pod template has worked before"]);
        let restarts = || {
            stage.pods("app").pop().unwrap_or_default()["status"]["containerStatuses"][0]["restartCount"].as_i64()
        };
        eventually("it has crashed three times", restarts, |count| {
            *count >= Some(2)
        });
        holds_for(12, || {
            let signal = stage.signal();
            assert!(
                signal.is_null() && rollback.exit().is_none(),
                "{}",
                rollback.log()
            );
        });
        raise_flag(database);
        ends(rollback, 0, &["Rollback was a success"]);
    });
}

#[test]
fn wait_beside_an_upgrade_that_is_rolled_back_fails_and_beside_one_that_is_not_passes() {
    with_both_helms("back-beside", |pipeline| {
        let beside = |flags: &str| {
            spawn(
                pipeline
                    .stage
                    .plimsoll(&format!("wait --release app --grace 1h {flags}")),
            )
        };
        pipeline.upgrade(&[app("true")], "").succeed();

        // This wait starts before the upgrade does.
        let early = beside("--settle 1h");
        await_words(&early, "settling");
        let unsignalled =
            app(CRASH).with("metadata: {annotations: {plimsoll.dev/patience: never}}");
        let helm = spawn(pipeline.upgrade(&[unsignalled], pipeline.atomic));
        pipeline.stage.await_outlook("app", "Quiet", &["CrashLoop"]);
        let late = beside("");
        for wait in [&early, &late] {
            await_words(wait, "Blocked (CrashLoop)");
        }
        helm.signal("INT");
        ends(helm, 1, &["has been rolled back"]);
        for wait in [early, late] {
            ends(
                wait,
                1,
                &[
                    "for the reason, run: helm history app",
                    "| Error: unknown flag",
                ],
            );
        }
        ends(beside("--settle 0s"), 0, &["deployment/app: ready"]);

        let gate = pipeline.stage.namespace;
        let helm = spawn(pipeline.upgrade(
            &[app(&format!(
                "until [ -e /flags/{gate} ]; do sleep 1; done"
            ))],
            pipeline.atomic,
        ));
        let pods = || Value::from(pipeline.stage.pods("app")).to_string();
        eventually("its pod is made", pods, |all| all.contains("until"));
        let wait = beside("--settle 0s");
        await_words(&wait, "deployment/app");
        raise_flag(gate);
        ends(helm, 0, &[]);
        ends(wait, 0, &["deployment/app: ready"]);
    });
}
