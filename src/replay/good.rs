//! Deploys that must not be ended, by the watcher or by `plimsoll wait`.

use serde_json::{Value, json};
use testbed::objects::{Edit, object};

use super::player::{Playback, Replay, Viewer};
use crate::model::api::cause::Impact;

const SETTING_ERROR: &str = "error: DATABASE_URL is not set\n";

/// Asserts that neither the watcher nor `wait` ends the deploy, even if it starts late and is restarted twice.
#[track_caller]
fn is_never_ended(replay: &Replay) -> Playback {
    for viewer in [Viewer::Wait(None), Viewer::Watcher] {
        let mut late = replay.seen_by(viewer);
        (late.starts_at, late.restarts) = (1, vec![40, 100]);
        late.run().is_not_ended();
    }
    replay.seen_by(Viewer::Wait(None)).run().is_not_ended();
    let playback = replay.run();
    playback.is_not_ended();
    playback
}

#[track_caller]
fn completes(replay: &Replay) -> Playback {
    let playback = is_never_ended(replay);
    assert!(playback.is_complete, "{}", playback.history());
    playback
}

fn logging_a_setting_error(name: &str) -> Replay {
    Replay::of(name).changing(|timeline| timeline.logging(SETTING_ERROR))
}

#[test]
fn a_tag_has_a_minute_to_reach_the_registry_however_short_the_patience() {
    let replay = Replay::of("missing-tag").with_patience(10);
    for viewer in [Viewer::Watcher, Viewer::Wait(None), Viewer::Wait(Some(10))] {
        let playback = replay.seen_by(viewer).run();
        assert!(playback.reports(&["Quiet", "does not exist"]).is_ended(&[]) >= 60);
    }
}

#[test]
fn an_app_that_exits_until_a_connection_works() {
    completes(
        &Replay::of("dependency-outage")
            .with_patience(10)
            .changing(|it| it.with_outage_of(120)),
    )
    .reports(&["Quiet", "waiting for a connection"]);
}

#[test]
fn a_secret_that_comes_50_seconds_after_its_deployment() {
    let replay = Replay::of("secret-by-operator").changing(|timeline| {
        let unannounced = timeline.without(|it| it["involvedObject"]["kind"] == "ServiceBinding");
        unannounced.marking(200, "outage ends").with_outage_of(50)
    });
    let playback = completes(&replay);
    playback.reports(&["ConfigMissing Quiet"]);
    assert!(
        playback
            .problems
            .iter()
            .any(|(_, it)| it.decision.ends_at.is_some())
    );
}

#[test]
fn a_registry_that_answers_503() {
    completes(&Replay::of("registry-outage")).reports(&["ImagePull Awaiting the registry", "503"]);
}

#[test]
fn a_node_with_no_pod_address_to_give() {
    completes(&Replay::of("network-outage")).reports(&["Awaiting", "network", "addresses"]);
}

#[test]
fn the_only_node_under_disk_pressure() {
    completes(&Replay::of("node-outage")).reports(&["Awaiting node real-node", "under pressure"]);
}

#[test]
fn another_webhook_that_cannot_be_called() {
    completes(&Replay::of("webhook-outage")).reports(&["Awaiting an admission webhook"]);
}

#[test]
fn an_explicit_time_limit_runs_on_during_an_outage() {
    let replay = Replay::of("registry-outage").seen_by(Viewer::Wait(Some(30)));
    assert!((30..60).contains(&replay.is_ended(&["503"])));
}

#[test]
fn an_app_that_exits_until_its_cloud_identity_works() {
    completes(&Replay::of("late-identity"))
        .reports(&["its log shows that it is waiting for credentials"]);
    logging_a_setting_error("late-identity").is_ended(&["an error in the program"]);
}

#[test]
fn an_app_that_exits_until_a_database_in_another_namespace_is_up() {
    let awaited = ["Awaiting Service \"db\" of the namespace database-elsewhere-db"];
    completes(&Replay::of("database-elsewhere")).reports(&awaited);
    completes(&logging_a_setting_error("database-elsewhere"));
    let without_service = logging_a_setting_error("database-elsewhere")
        .changing(|it| it.without(|o| o["kind"] == "Service"));
    without_service.is_ended(&["env DB_HOST added"]);
}

#[test]
fn a_lock_that_its_own_terminating_pod_holds() {
    completes(&Replay::of("lock-of-leaving-pod")).reports(&["Awaiting the end of its old pod"]);
    completes(&logging_a_setting_error("lock-of-leaving-pod"));
}

#[test]
fn an_unchanged_probe_that_gets_404_during_a_migration() {
    completes(&Replay::of("404-while-loading"))
        .reports(&["HTTP 404", "nothing shows that the probe is wrong"]);
}

#[test]
fn a_secret_that_an_operator_is_making() {
    let replay = Replay::of("secret-by-operator");
    completes(&replay).reports(&["Awaiting ServiceBinding \"db\""]);
    let is_operators = |object: &Value| object["involvedObject"]["kind"] == "ServiceBinding";
    let by_plimsoll = replay.changing(|timeline| {
        timeline.editing(|object| {
            if is_operators(object) {
                object["reportingComponent"] = "plimsoll".into();
            }
        })
    });
    by_plimsoll.is_ended(&["did not name Secret \"db\""]);
}

#[test]
fn a_stateful_sets_old_pod_that_crashes_until_its_peer_is_back() {
    let mut replay = Replay::of("old-pod-awaits-peer");
    replay.workload = "worker";
    completes(&replay).reports(&["the update waits for pod worker-0"]);
    completes(
        &replay.changing(|it| it.without(|object| object["metadata"]["labels"]["app"] == "meta")),
    );
}

#[test]
fn a_quota_with_room_for_one_new_pod_that_is_within_min_ready_seconds() {
    completes(&Replay::of("min-ready-under-quota")).reports(&["QuotaExceeded", "minReadySeconds"]);
}

#[test]
fn a_quota_that_a_neighbours_surge_pod_has_filled() {
    completes(&Replay::of("neighbour-surges"))
        .reports(&["QuotaExceeded Awaiting", "Deployment \"other\""]);
}

#[test]
fn a_scale_up_that_another_pod_has_triggered() {
    let with_status = |name: &str| {
        let path = testbed::repository(&format!("tests/fixtures/cluster-autoscaler/{name}.json"));
        let status = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        Replay::of("no-room").changing(|timeline| timeline.adding(-5, status))
    };
    is_never_ended(&with_status("scaling-up"))
        .reports(&["Waiting Unschedulable Awaiting the scale-up"]);
    assert!(!with_status("idle").run().history().contains("the scale-up"));
}

#[test]
fn a_host_port_rollout_whose_spare_node_is_unready() {
    let replay = Replay::of("spare-node-unready");
    is_never_ended(&replay).reports(&["Awaiting node spare", "host port 18080"]);
    let cordoned = |object: &mut Value| {
        if object["metadata"]["name"] == "spare" {
            object["spec"] = json!({"unschedulable": true});
        }
    };
    is_never_ended(&replay.clone().changing(|it| it.editing(cordoned))).reports(&["cordoned"]);
    let alone = replay.changing(|it| it.without(|object| object["metadata"]["name"] == "spare"));
    alone.is_ended(&["NeedsChange", "host port 18080"]);
}

#[test]
fn a_rollout_that_completed_before_its_database_went() {
    for replay in [
        Replay::of("database-goes-later"),
        logging_a_setting_error("database-goes-later"),
    ] {
        assert_eq!(is_never_ended(&replay).logs_read, 0);
        let waiting = replay.seen_by(Viewer::Wait(None)).run();
        waiting.reports(&["Blocked CrashLoop", "this pod template has worked before"]);
    }
}

#[test]
fn a_restart_of_four_apps_while_their_database_is_away() {
    for workload in ["app", "search"] {
        let replay = Replay {
            workload,
            ..logging_a_setting_error("restart-without-database")
        };
        completes(&replay).reports(&["this pod template has worked before"]);
    }
}

#[test]
fn a_return_to_a_template_that_has_been_good() {
    is_never_ended(&Replay::of("rollback-fails")).reports(&["this pod template has worked before"]);
}

#[test]
fn a_cold_start_that_its_liveness_probe_kills_twice() {
    completes(&Replay::of("liveness-cold-start"));
}

#[test]
fn a_failure_that_the_old_pods_have_too() {
    is_never_ended(&Replay::of("old-pods-fail-too")).reports(&["the old revision's pods fail"]);
}

#[test]
fn a_failure_that_began_in_workloads_that_nobody_deployed() {
    let replay = Replay::of("neighbours-fail-too");
    is_never_ended(&replay).reports(&["several workloads that nobody deployed"]);
    let is_mail = |object: &Value| {
        object["metadata"]["name"]
            .as_str()
            .unwrap()
            .starts_with("mail")
    };
    replay.changing(|it| it.without(is_mail)).is_ended(&[]);
}

#[test]
fn a_workload_that_has_a_controller_of_its_own() {
    let controlled = |name: &str| {
        let owner = json!([{"apiVersion": "serving.knative.dev/v1", "kind": "Revision", "name": "app", "uid": "r", "controller": true}]);
        Replay::of(name).changing(|timeline| {
            timeline.editing(|object| {
                if object["kind"] == "Deployment" {
                    object["metadata"]["ownerReferences"] = owner.clone();
                }
            })
        })
    };
    is_never_ended(&controlled("variable-removed")).reports(&["another controller manages"]);
    controlled("missing-tag").is_ended(&["NeedsChange"]);
}

#[test]
fn a_cause_that_the_workload_has_come_back_from_before() {
    let reporting = |cause: &str, days_ago: i64| {
        Replay::of("missing-secret").changing(|timeline| {
            let at = timeline.time_of("deploy") - jiff::SignedDuration::from_hours(24 * days_ago);
            let entry = json!({"verdict": "ended", "check": cause, "kind": "Deployment", "name": "app", "last": at, "lastCompleted": at});
            let mut report = object("plimsoll.dev/v1alpha1", "Report", "plimsoll").within("missing-secret");
            report["status"]["entries"] = json!([entry]);
            timeline.adding(-5, report)
        })
    };
    is_never_ended(&reporting("ConfigMissing", 29)).reports(&["recovered by itself"]);
    reporting("ConfigMissing", 31).is_ended(&[]);
    reporting("CrashLoop", 1).is_ended(&[]);
}

#[test]
fn a_jobs_container_that_is_only_named_like_a_sidecar() {
    let replay = Replay::of("upload-sidecar");
    completes(&replay).reports(&["SidecarLingers Quiet"]);
    let declared = replay.changing(|timeline| {
        timeline.editing(|object| {
            if object["kind"] == "Pod" {
                object["metadata"]["annotations"] =
                    json!({"plimsoll.dev/sidecars": "upload-sidecar"});
            }
        })
    });
    declared
        .seen_by(Viewer::Wait(None))
        .is_ended(&["SidecarLingers NeedsChange"]);
}

#[test]
fn a_crash_whose_log_is_empty_or_may_not_be_read() {
    let silent = Replay::of("variable-removed").changing(|timeline| timeline.logging(""));
    let unread = Replay {
        may_read_logs: false,
        ..Replay::of("variable-removed")
    };
    for replay in [silent, unread] {
        is_never_ended(&replay).reports(&[
            "neither its exit code nor its log",
            "env DATABASE_URL removed",
        ]);
    }
}

#[test]
fn a_suspect_exit_code_or_probe_failure_whose_log_shows_waiting() {
    for name in [
        "command-not-found",
        "liveness-migration",
        "wrong-probe-port",
    ] {
        let waiting = Replay::of(name).changing(|it| it.logging("dial tcp: connection refused\n"));
        is_never_ended(&waiting).reports(&["its log shows that it is waiting for a connection"]);
    }
}

/// Makes the first revision the same as the second, but for its working directory.
fn with_little_change(name: &str) -> Replay {
    Replay::of(name).changing(|timeline| {
        let new = timeline.last("Deployment", "app")["spec"]["template"]["spec"].clone();
        timeline.editing(|object| {
            if let Some(spec) = object
                .pointer_mut("/spec/template/spec")
                .filter(|it| **it != new)
            {
                *spec = new.clone();
                spec["containers"][0]["workingDir"] = "/old".into();
            }
        })
    })
}

#[test]
fn something_missing_that_the_last_good_revision_asked_for_too() {
    for (name, reason) in [
        ("missing-secret", "did not add the reference"),
        ("missing-config-map", "did not add the reference"),
        ("missing-claim", "did not add the reference"),
        ("missing-account", "did not add the reference"),
        ("missing-tag", "did not add the reference"),
        ("refused-repository", "the same repository"),
        ("missing-label", "asks for no more"),
        ("wrong-probe-path", "nothing shows that the probe is wrong"),
    ] {
        is_never_ended(&with_little_change(name)).reports(&[reason]);
    }
}

#[test]
fn a_new_probe_on_an_app_that_may_always_have_been_slow_to_listen() {
    let unprobed_before = Replay::of("wrong-probe-port").changing(|timeline| {
        timeline.editing(|object| {
            let container = object.pointer_mut("/spec/template/spec/containers/0");
            if let Some(old) =
                container.filter(|it| it["readinessProbe"]["httpGet"]["port"] == 8080)
            {
                old.as_object_mut().unwrap().remove("readinessProbe");
            }
        })
    });
    is_never_ended(&unprobed_before).reports(&["NeverReady Awaiting", "readinessProbe added"]);
}

#[test]
fn a_first_install_is_left_to_its_own_timeout_by_the_watcher() {
    let replay = Replay::of("first-install-crashes").with_patience(10);
    let playback = replay.run();
    playback
        .is_not_ended()
        .reports(&["Blocked CrashLoop Quiet"]);
    let mut blocked = playback
        .problems
        .iter()
        .skip_while(|(_, it)| it.impact != Impact::Blocked);
    assert!(
        blocked.all(|(_, it)| it.impact == Impact::Blocked && it.decision.ends_at.is_none()),
        "{}",
        playback.history()
    );
    let waiting = |grace| replay.seen_by(Viewer::Wait(Some(grace))).run();
    waiting(25).is_ended(&["CrashLoop"]);
    waiting(300).is_not_ended();
    assert_eq!(playback.logs_read, 0);
}
