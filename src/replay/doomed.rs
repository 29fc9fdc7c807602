//! Updates that would hang. Each is ended with its evidence, or else explained.

use std::ops::Range;

use serde_json::{Value, json};

use super::player::{Replay, Viewer, told};
use crate::model::api::cause::Impact;
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;

/// From when the usual patience of 90 s runs out, until three minutes are over.
const AT_PATIENCE: Range<i64> = 90..180;

/// The watcher and `plimsoll wait` end it in the same second, which is given.
#[track_caller]
fn ends(name: &str, within: Range<i64>, words: &[&str]) -> i64 {
    let replay = Replay::of(name);
    let course = replay.run();
    let at = course.is_ended(words);
    assert!(within.contains(&at), "ended at {at}:\n{}", course.story());
    assert_eq!(replay.seen_by(Viewer::Wait(None)).run().is_ended(words), at);
    at
}

fn annotated(name: &str, pointer: &'static str, patience: &'static str) -> Replay {
    Replay::of(name).changing(|timeline| {
        timeline.editing(|object| {
            if object["kind"] == "Deployment" {
                let meta = object.pointer_mut(pointer).unwrap();
                meta["annotations"]["plimsoll.dev/patience"] = patience.into();
            }
        })
    })
}

const CRASHES: [&str; 4] = [
    "variable-removed",
    "recreate-crashes",
    "stateful-set-crashes",
    "daemon-set-crashes",
];

#[test]
fn a_variable_is_removed_and_the_app_says_so() {
    for name in CRASHES {
        ends(
            name,
            AT_PATIENCE,
            &[
                "Changed: env DATABASE_URL removed",
                "Evidence: The pod template changed",
            ],
        );
    }
}

#[test]
fn a_removed_variable_is_evidence_in_whatever_words_the_log_names_it() {
    let logging = |log: &str| {
        Replay::of("variable-removed")
            .changing(|it| it.logging(log))
            .run()
    };
    logging("DATABASE_URL manquante\nau revoir\n").is_ended(&["the removed variable DATABASE_URL"]);
    logging("OTHER_DATABASE_URL manquante\nau revoir\n").is_not_ended();
    logging("no DATABASE_URL, so using localhost\nconnection refused\n").is_not_ended();
}

#[test]
fn no_value_and_no_log_is_stored_unless_the_policy_allows_lines() {
    let mut replay = Replay::of("variable-removed");
    let stored = serde_json::to_string(&replay.run().written).unwrap();
    assert!(stored.contains("env DATABASE_URL removed") && stored.contains("evidence"));
    assert!(
        !stored.contains("hunter2") && !stored.contains("is not set"),
        "{stored}"
    );
    replay.policy.diagnose.log_lines.0 = 5;
    assert_eq!(
        replay.run().written.pop().unwrap().log,
        ["error: DATABASE_URL is not set"]
    );
}

#[test]
fn a_watcher_that_restarts_in_the_middle_ends_it_as_it_would_have() {
    for name in
        CRASHES
            .into_iter()
            .chain(["evicted-at-start", "missing-secret", "no-readiness-probe"])
    {
        let mut replay = Replay::of(name);
        let undisturbed = replay.run().is_ended(&[]);
        for restarts in [vec![30], vec![20, 50, 85], vec![undisturbed - 1]] {
            replay.restarts = restarts;
            let at = replay.run().is_ended(&["Changed: "]);
            assert!(
                (at - undisturbed).abs() <= 1,
                "{name} {:?}: {at}, not {undisturbed}",
                replay.restarts
            );
        }
    }
}

#[test]
fn the_last_good_revision_is_read_from_the_cluster_by_one_who_never_saw_it() {
    for name in CRASHES {
        for viewer in [Viewer::Watcher, Viewer::Wait(None)] {
            let mut replay = Replay::of(name).seen_by(viewer);
            replay.starts_at = 30;
            assert!(replay.run().is_ended(&["env DATABASE_URL removed"]) >= 120);
        }
    }
}

#[test]
fn a_crash_while_it_is_scaled_every_minute() {
    let at = ends(
        "crashes-while-scaled",
        AT_PATIENCE,
        &["env DATABASE_URL removed"],
    );
    assert!(at < 145, "{at}");
}

#[test]
fn the_same_broken_template_again_after_a_rollback() {
    ends("second-attempt", AT_PATIENCE, &["env DATABASE_URL removed"]);
}

#[test]
fn a_crash_with_no_readiness_probe_says_that_this_let_the_old_pods_go() {
    let course = Replay::of("no-readiness-probe").run();
    course.is_ended(&["let the old pods go", "minReadySeconds"]);
    assert!(
        !Replay::of("recreate-crashes")
            .run()
            .story()
            .contains("minReadySeconds")
    );
}

#[test]
fn a_command_that_is_not_found_needs_no_log() {
    ends(
        "command-not-found",
        AT_PATIENCE,
        &["command changed", "code 127"],
    );
    let unread = Replay {
        may_read_logs: false,
        ..Replay::of("command-not-found")
    };
    unread.run().is_ended(&["code 127"]);
}

#[test]
fn runs_that_end_differently_are_not_alike() {
    let varying = Replay::of("command-not-found").changing(|timeline| {
        timeline.editing(|object| {
            let Some(status) = object.pointer_mut("/status/containerStatuses/0") else {
                return;
            };
            let (restarts, is_running) = (
                status["restartCount"].as_i64().unwrap(),
                status["state"]["running"].is_object(),
            );
            let has_just_ended = status["state"]["terminated"].is_object();
            for (state, run) in [
                ("state", restarts),
                (
                    "lastState",
                    restarts - i64::from(is_running || has_just_ended),
                ),
            ] {
                if let Some(code) = status.pointer_mut(&format!("/{state}/terminated/exitCode")) {
                    *code = (126 + run.rem_euclid(2)).into();
                }
            }
        })
    });
    varying
        .run()
        .is_not_ended()
        .tells(&["not yet failed three times in the same way"]);
}

#[test]
fn a_lower_memory_limit() {
    ends(
        "out-of-memory",
        AT_PATIENCE,
        &[
            "Changed: limits.memory: 512Mi -> 16Mi",
            "OOM-killed at its memory limit three times",
        ],
    );
}

#[test]
fn evictions_for_its_own_storage_limit() {
    let words = [
        "Disrupted",
        "10Mi",
        "limits.ephemeral-storage",
        "three were evicted",
    ];
    ends("evicted-at-start", 135..480, &words);
}

#[test]
fn a_liveness_probe_that_kills_every_start() {
    ends(
        "liveness-migration",
        200..320,
        &["killed by its liveness probe three times"],
    );
    let course = Replay::of("liveness-migration").run();
    assert!(
        course
            .problems
            .iter()
            .all(|(_, it)| it.impact != Impact::Intermittent)
    );
    assert_eq!(course.ended.unwrap().1.log_source.unwrap().ended_runs, 3);
}

#[test]
fn an_old_pod_that_may_hold_what_the_new_one_needs_is_explained_with_the_strategy() {
    for name in ["file-lock", "leader-deadlock"] {
        let course = Replay::of(name).run();
        let last = told(&course.is_not_ended().problems.last().unwrap().1);
        assert!(
            last.contains("the old pod may hold") && last.contains("Recreate"),
            "{last}"
        );
    }
    for name in ["variable-removed", "wrong-probe-port"] {
        assert!(!Replay::of(name).run().story().contains("may hold"));
    }
}

#[test]
fn a_quorum_that_starts_in_order_names_the_parallel_policy_within_a_minute() {
    let course = Replay::of("quorum-ordered").run();
    course
        .is_not_ended()
        .tells(&["podManagementPolicy: Parallel"]);
    assert!(course.problems[0].0 < 60, "{}", course.story());
}

#[test]
fn a_missing_key_beside_an_unrelated_deployment_that_is_never_ready() {
    ends(
        "missing-key",
        105..150,
        &["did not name the key \"absent\" of ConfigMap"],
    );
}

#[test]
fn something_missing_that_only_this_deploy_names() {
    for (name, words) in [
        ("missing-secret", "Secret \"keys\""),
        ("missing-config-map", "ConfigMap \"settings\""),
        ("missing-claim", "PersistentVolumeClaim \"data\""),
        ("missing-account", "ServiceAccount \"shop\""),
    ] {
        ends(
            name,
            AT_PATIENCE,
            &[&format!("The last good revision did not name {words}")],
        );
    }
    ends(
        "missing-tag",
        60..180,
        &[
            "NeedsChange",
            "image: localhost/busybox:1 -> localhost:5000/app:absent",
        ],
    );
    ends(
        "refused-repository",
        90..240,
        &["did not name the repository"],
    );
}

#[test]
fn a_pod_that_asks_for_what_no_node_has() {
    ends(
        "missing-label",
        AT_PATIENCE,
        &["nodeSelector disk: ssd added", "none is coming"],
    );
    ends(
        "no-room",
        AT_PATIENCE,
        &["requests.cpu: 1 added", "none is coming"],
    );
}

#[test]
fn a_probe_that_this_deploy_has_broken() {
    ends(
        "wrong-probe-path",
        AT_PATIENCE,
        &["readinessProbe.path: / -> /healthz", "404"],
    );
    ends(
        "wrong-probe-port",
        AT_PATIENCE,
        &["readinessProbe.port: 8080 -> 8081", "a refused connection"],
    );
    ends(
        "listens-elsewhere",
        AT_PATIENCE,
        &["listens on port 7070", "probe port 7070"],
    );
}

#[test]
fn wait_ends_a_first_install_on_the_same_evidence_and_the_watcher_does_if_it_has_a_patience() {
    let mut replay = Replay::of("first-install-crashes");
    let at = replay
        .seen_by(Viewer::Wait(None))
        .run()
        .is_ended(&["No pod has ever been ready"]);
    replay.policy.diagnose.patience.install = Patience::For(Duration::seconds(90));
    assert_eq!(replay.run().is_ended(&[]), at);
    replay.changing(|it| it.logging("")).run().is_not_ended();
}

#[test]
fn a_time_that_someone_has_set_needs_no_evidence() {
    let silent = |replay: Replay| replay.changing(|timeline| timeline.logging(""));
    let plain = || silent(Replay::of("variable-removed"));
    let mut by_cause = plain();
    by_cause.policy.diagnose.stall_after =
        serde_json::from_value::<_>(json!({"CrashLoop": "30s"})).unwrap();
    for replay in [
        silent(annotated("variable-removed", "/metadata", "30s")),
        silent(annotated(
            "variable-removed",
            "/spec/template/metadata",
            "30s",
        )),
        plain().seen_by(Viewer::Wait(Some(30))),
        by_cause,
    ] {
        assert!((30..80).contains(&replay.run().is_ended(&[])));
    }
    for pointer in ["/metadata", "/spec/template/metadata"] {
        annotated("missing-tag", pointer, "never")
            .run()
            .is_not_ended();
    }
}

#[test]
fn a_diagnosis_with_evidence_is_not_written_again_and_again() {
    let written: Vec<Value> = Replay::of("variable-removed")
        .run()
        .written
        .iter()
        .map(|it| json!(it))
        .collect();
    assert!(written.len() <= 8, "{written:#?}");
}
