//! Updates that would hang. Each is ended with its evidence, or else explained.

use std::ops::Range;

use serde_json::json;

use super::player::{Replay, Viewer, describe};
use crate::model::api::cause::Impact;
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;

/// From when the usual patience of 90 s runs out, until three minutes are over.
const AT_PATIENCE: Range<i64> = 90..180;

/// Asserts that the watcher and `plimsoll wait` end the deploy in the same second, and returns that second.
#[track_caller]
fn ends(name: &str, within: Range<i64>, words: &[&str]) -> i64 {
    let replay = Replay::of(name);
    let at = replay.is_ended(words);
    assert!(
        within.contains(&at),
        "ended at {at}:\n{}",
        replay.run().history()
    );
    assert_eq!(replay.seen_by(Viewer::Wait(None)).is_ended(words), at);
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
                "CrashLoop Quiet",
                "Changed: env DATABASE_URL removed",
                "exited three times",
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
fn a_stateful_set_that_gains_a_command_has_the_last_lines_of_its_log_stored() {
    let mut replay = Replay::of("stateful-set-crashes").changing(|timeline| {
        timeline
            .logging("one\ntwo\nunknown flag: --verbose\n")
            .editing(|object| {
                for spec in ["/spec", "/spec/template/spec", "/data/spec/template/spec"] {
                    let container = object.pointer_mut(&format!("{spec}/containers/0"));
                    if let Some(good) =
                        container.filter(|it| it["env"][1]["name"] == "DATABASE_URL")
                    {
                        good.as_object_mut().unwrap().remove("command");
                    }
                }
            })
    });
    replay.policy.diagnose.log_lines.0 = 2;
    let mut playback = replay.run();
    playback.is_ended(&["Quiet", "command added", "an error in the program"]);
    assert_eq!(
        playback.written.pop().unwrap().log,
        ["two", "unknown flag: --verbose"]
    );
}

#[test]
fn a_watcher_that_restarts_in_the_middle_ends_it_as_it_would_have() {
    let others = ["evicted-at-start", "missing-secret", "no-readiness-probe"];
    for name in CRASHES.into_iter().chain(others) {
        let mut replay = Replay::of(name);
        let undisturbed = replay.is_ended(&[]);
        for restarts in [vec![30], vec![20, 50, 85], vec![undisturbed - 1]] {
            replay.restarts = restarts;
            let at = replay.is_ended(&["Changed: "]);
            assert!(
                (at - undisturbed).abs() <= 1,
                "{name} {:?}: {at}, not {undisturbed}",
                replay.restarts
            );
        }
    }
}

#[test]
fn the_last_good_revision_is_read_from_the_cluster_by_a_viewer_that_never_saw_it() {
    for name in CRASHES {
        for viewer in [Viewer::Watcher, Viewer::Wait(None)] {
            let mut replay = Replay::of(name).seen_by(viewer);
            replay.starts_at = 30;
            assert!(replay.is_ended(&["env DATABASE_URL removed"]) >= 120);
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
    let playback = Replay::of("no-readiness-probe").run();
    playback.is_ended(&["let the old pods go", "minReadySeconds"]);
    assert!(
        !Replay::of("recreate-crashes")
            .run()
            .history()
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
    unread.is_ended(&["code 127"]);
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
        .reports(&["not yet failed three times in the same way"]);
}

#[test]
fn a_lower_memory_limit() {
    ends(
        "out-of-memory",
        AT_PATIENCE,
        &[
            "OOMKilled Quiet",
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
    let playback = Replay::of("liveness-migration").run();
    assert!(
        playback
            .problems
            .iter()
            .all(|(_, it)| it.impact != Impact::Intermittent)
    );
    assert_eq!(playback.ended.unwrap().1.log_source.unwrap().ended_runs, 3);
}

#[test]
fn an_old_pod_that_may_hold_what_the_new_one_needs_is_explained_with_the_strategy() {
    for name in ["file-lock", "leader-deadlock"] {
        let playback = Replay::of(name).run();
        let last = describe(&playback.is_not_ended().problems.last().unwrap().1);
        assert!(
            last.contains("the old pod may hold") && last.contains("Recreate"),
            "{last}"
        );
    }
    for name in ["variable-removed", "wrong-probe-port"] {
        assert!(!Replay::of(name).run().history().contains("may hold"));
    }
}

#[test]
fn a_quorum_that_starts_in_order_names_the_parallel_policy_within_a_minute() {
    let playback = Replay::of("quorum-ordered").run();
    playback
        .is_not_ended()
        .reports(&["podManagementPolicy: Parallel"]);
    assert!(playback.problems[0].0 < 60, "{}", playback.history());
}

#[test]
fn a_missing_key_beside_an_unrelated_deployment_that_is_never_ready() {
    ends(
        "missing-key",
        105..150,
        &[
            "Quiet",
            "add that key",
            "did not name the key \"absent\" of ConfigMap",
        ],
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
        &[
            "Quiet",
            "no node matches disk=ssd",
            "nodeSelector disk: ssd added",
            "none is coming",
        ],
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
        &[
            "readinessProbe.path: / -> /healthz",
            "Quiet",
            "HTTP 404",
            "probe a path",
        ],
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
        .is_ended(&["No pod has ever been ready"]);
    replay.policy.diagnose.patience.install = Patience::For(Duration::seconds(90));
    assert_eq!(replay.is_ended(&[]), at);
    replay.changing(|it| it.logging("")).run().is_not_ended();
}

#[test]
fn an_explicit_time_limit_needs_no_evidence() {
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
        assert!((30..80).contains(&replay.is_ended(&[])));
    }
    for pointer in ["/metadata", "/spec/template/metadata"] {
        annotated("missing-tag", pointer, "never")
            .run()
            .is_not_ended();
    }
}

#[test]
fn a_diagnosis_with_evidence_is_not_written_again_and_again() {
    let mut replay = Replay::of("variable-removed");
    replay.idle_interval = 1;
    let written = replay.run().written;
    assert!(written.len() <= 8, "{written:#?}");
}
