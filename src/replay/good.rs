//! Deploys that must not be ended, by the watcher or by `plimsoll wait`.

use serde_json::{Value, json};
use testbed::objects::{Edit, object};

use super::player::{Course, Replay, Viewer};

const OWN_ERROR: &str = "error: DATABASE_URL is not set\n";

/// Also holds for a watcher that is restarted, and for one that starts only after the deploy.
#[track_caller]
fn is_left_alone(replay: &Replay) -> Course {
    for viewer in [Viewer::Wait(None), Viewer::Watcher] {
        let mut late = replay.seen_by(viewer);
        (late.starts_at, late.restarts) = (1, vec![40, 100]);
        late.run().is_not_ended();
    }
    replay.seen_by(Viewer::Wait(None)).run().is_not_ended();
    let course = replay.run();
    course.is_not_ended();
    course
}

#[track_caller]
fn completes(replay: &Replay) -> Course {
    let course = is_left_alone(replay);
    assert!(course.is_complete, "{}", course.story());
    course
}

fn blaming_a_setting(name: &str) -> Replay {
    Replay::of(name).changing(|timeline| timeline.logging(OWN_ERROR))
}

#[test]
fn a_registry_that_answers_503() {
    completes(&Replay::of("registry-outage")).tells(&["ImagePull Awaiting the registry", "503"]);
}

#[test]
fn a_node_with_no_pod_address_to_give() {
    completes(&Replay::of("network-outage")).tells(&["Awaiting", "network", "addresses"]);
}

#[test]
fn the_only_node_under_disk_pressure() {
    completes(&Replay::of("node-outage")).tells(&["Awaiting node real-node", "under pressure"]);
}

#[test]
fn another_webhook_that_cannot_be_called() {
    completes(&Replay::of("webhook-outage")).tells(&["Awaiting an admission webhook"]);
}

#[test]
fn a_time_that_someone_has_set_runs_on_during_an_outage() {
    let replay = Replay::of("registry-outage").seen_by(Viewer::Wait(Some(30)));
    assert!((30..60).contains(&replay.run().is_ended(&["503"])));
}

#[test]
fn an_app_that_exits_until_its_cloud_identity_works() {
    completes(&Replay::of("late-identity"))
        .tells(&["its log shows that it is waiting for credentials"]);
    blaming_a_setting("late-identity")
        .run()
        .is_ended(&["an error in the program"]);
}

#[test]
fn an_app_that_exits_until_a_database_in_another_namespace_is_up() {
    let awaited = ["Awaiting Service \"db\" of the namespace database-elsewhere-db"];
    completes(&Replay::of("database-elsewhere")).tells(&awaited);
    completes(&blaming_a_setting("database-elsewhere"));
    let without_service = blaming_a_setting("database-elsewhere")
        .changing(|it| it.without(|o| o["kind"] == "Service"));
    without_service.run().is_ended(&["env DB_HOST added"]);
}

#[test]
fn a_lock_that_its_own_terminating_pod_holds() {
    completes(&Replay::of("lock-of-leaving-pod")).tells(&["Awaiting the end of its old pod"]);
    completes(&blaming_a_setting("lock-of-leaving-pod"));
}

#[test]
fn an_unchanged_probe_that_gets_404_during_a_migration() {
    completes(&Replay::of("404-while-loading"))
        .tells(&["HTTP 404", "nothing shows that the probe is wrong"]);
}

#[test]
fn a_secret_that_an_operator_is_making() {
    let replay = Replay::of("secret-by-operator");
    completes(&replay).tells(&["Awaiting ServiceBinding \"db\""]);
    let is_operators = |object: &Value| object["involvedObject"]["kind"] == "ServiceBinding";
    let by_plimsoll = replay.changing(|timeline| {
        timeline.editing(|object| {
            if is_operators(object) {
                object["reportingComponent"] = "plimsoll".into();
            }
        })
    });
    by_plimsoll.run().is_ended(&["did not name Secret \"db\""]);
}

#[test]
fn a_stateful_sets_old_pod_that_crashes_until_its_peer_is_back() {
    let mut replay = Replay::of("old-pod-awaits-peer");
    replay.workload = "worker";
    completes(&replay).tells(&["the update waits for pod worker-0"]);
    completes(
        &replay.changing(|it| it.without(|object| object["metadata"]["labels"]["app"] == "meta")),
    );
}

#[test]
fn a_quota_with_room_for_one_new_pod_that_is_within_min_ready_seconds() {
    completes(&Replay::of("min-ready-under-quota")).tells(&["QuotaExceeded", "minReadySeconds"]);
}

#[test]
fn a_quota_that_a_neighbours_surge_pod_has_filled() {
    completes(&Replay::of("neighbour-surges"))
        .tells(&["QuotaExceeded Awaiting", "Deployment \"other\""]);
}

#[test]
fn a_scale_up_that_another_pod_has_triggered() {
    let with_status = |name: &str| {
        let path = testbed::repository(&format!("tests/fixtures/cluster-autoscaler/{name}.json"));
        let status = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        Replay::of("no-room").changing(|timeline| timeline.adding(-5, status))
    };
    is_left_alone(&with_status("scaling-up"))
        .tells(&["Waiting Unschedulable Awaiting the scale-up"]);
    assert!(!with_status("idle").run().story().contains("the scale-up"));
}

#[test]
fn a_host_port_rollout_whose_spare_node_is_unready() {
    let replay = Replay::of("spare-node-unready");
    is_left_alone(&replay).tells(&["Awaiting node spare", "host port 18080"]);
    let cordoned = |object: &mut Value| {
        if object["metadata"]["name"] == "spare" {
            object["spec"] = json!({"unschedulable": true});
        }
    };
    is_left_alone(&replay.clone().changing(|it| it.editing(cordoned))).tells(&["cordoned"]);
    let alone = replay.changing(|it| it.without(|object| object["metadata"]["name"] == "spare"));
    alone.run().is_ended(&["NeedsChange", "host port 18080"]);
}

#[test]
fn a_rollout_that_completed_before_its_database_went() {
    for replay in [
        Replay::of("database-goes-later"),
        blaming_a_setting("database-goes-later"),
    ] {
        assert_eq!(is_left_alone(&replay).logs_read, 0);
        let waiting = replay.seen_by(Viewer::Wait(None)).run();
        waiting.tells(&["Blocked CrashLoop", "this pod template has worked before"]);
    }
}

#[test]
fn a_restart_of_four_apps_while_their_database_is_away() {
    for workload in ["app", "search"] {
        let replay = Replay {
            workload,
            ..blaming_a_setting("restart-without-database")
        };
        completes(&replay).tells(&["this pod template has worked before"]);
    }
}

#[test]
fn a_return_to_a_template_that_has_been_good() {
    is_left_alone(&Replay::of("rollback-fails")).tells(&["this pod template has worked before"]);
}

#[test]
fn a_cold_start_that_its_liveness_probe_kills_twice() {
    completes(&Replay::of("liveness-cold-start"));
}

#[test]
fn a_failure_that_the_old_pods_have_too() {
    is_left_alone(&Replay::of("old-pods-fail-too")).tells(&["the old revision's pods fail"]);
}

#[test]
fn a_failure_that_began_in_workloads_that_nobody_deployed() {
    let replay = Replay::of("neighbours-fail-too");
    is_left_alone(&replay).tells(&["several workloads that nobody deployed"]);
    let is_mail = |object: &Value| {
        object["metadata"]["name"]
            .as_str()
            .unwrap()
            .starts_with("mail")
    };
    replay
        .changing(|it| it.without(is_mail))
        .run()
        .is_ended(&[]);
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
    is_left_alone(&controlled("variable-removed")).tells(&["another controller manages"]);
    controlled("missing-tag").run().is_ended(&["NeedsChange"]);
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
    is_left_alone(&reporting("ConfigMissing", 29)).tells(&["recovered by itself"]);
    reporting("ConfigMissing", 31).run().is_ended(&[]);
    reporting("CrashLoop", 1).run().is_ended(&[]);
}

#[test]
fn a_jobs_container_that_is_only_named_like_a_sidecar() {
    let replay = Replay::of("upload-sidecar");
    completes(&replay).tells(&["SidecarLingers Quiet"]);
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
        .run()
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
        is_left_alone(&replay).tells(&[
            "neither its exit code nor its log",
            "env DATABASE_URL removed",
        ]);
    }
}

#[test]
fn a_telling_exit_code_or_a_probes_kill_whose_log_tells_of_waiting() {
    for name in [
        "command-not-found",
        "liveness-migration",
        "wrong-probe-port",
    ] {
        let waiting = Replay::of(name).changing(|it| it.logging("dial tcp: connection refused\n"));
        is_left_alone(&waiting).tells(&["its log shows that it is waiting for a connection"]);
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
        is_left_alone(&with_little_change(name)).tells(&[reason]);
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
    is_left_alone(&unprobed_before).tells(&["NeverReady Awaiting", "readinessProbe added"]);
}

#[test]
fn a_first_install_is_left_to_its_own_timeout_by_the_watcher() {
    let course = Replay::of("first-install-crashes").run();
    course.is_not_ended();
    assert_eq!(course.logs_read, 0);
}
