//! The two conditions that end a deploy: when they are set, and that they leave nothing behind.

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment};
use testbed::{Run, eventually, holds_for, times};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, LASTING};

fn doomed(name: &str) -> Value {
    deployment(name).requests("cpu: 64")
}

fn selecting_no_node(name: &str) -> Value {
    deployment(name).pod("nodeSelector: {disk: none}")
}

impl Case {
    /// Both signals stand on a doomed Deployment of this name.
    fn with_signals_on(name: &str, policy: &str) -> Self {
        let mut case = Self::new();
        case.policy(policy);
        case.watch();
        case.put(doomed(name));
        case.await_signals(name, [true, true]);
        case
    }

    /// Whether each of the two is Plimsoll's.
    fn signals(&self, name: &str) -> [bool; 2] {
        let live = self.deployment(name);
        ["Stalled", "Progressing"].map(|kind| {
            condition(&live, kind)["message"]
                .to_string()
                .contains("Plimsoll: ")
        })
    }

    #[track_caller]
    fn await_signals(&self, name: &str, wanted: [bool; 2]) {
        eventually(
            "the signals stand so",
            || self.signals(name),
            |now| *now == wanted,
        );
    }
}

#[test]
fn taking_the_signals_back_leaves_the_real_deadline_where_it_was() {
    let mut case = Case::new();
    case.put(doomed("api").with("spec: {progressDeadlineSeconds: 15}"));
    let is_under_way = |live: &Value| {
        live["status"]["unavailableReplicas"] == 1
            && condition(live, "Progressing")["reason"] == "ReplicaSetUpdated"
    };
    let before = eventually("it is under way", || case.deployment("api"), is_under_way);
    case.policy("diagnose: {stallFor: 3s}");
    case.watch();
    case.await_signals("api", [true, true]);
    let ended = case.deployment("api");
    let progress = condition(&ended, "Progressing");
    assert_eq!(
        (&progress["status"], &progress["reason"]),
        (&json!("False"), &json!("ProgressDeadlineExceeded"))
    );
    assert_eq!(progress["message"], condition(&ended, "Stalled")["message"]);
    assert_eq!(
        progress["lastUpdateTime"],
        condition(&before, "Progressing")["lastUpdateTime"]
    );

    case.await_signals("api", [false, false]);
    let time = |condition: &Value| {
        condition["lastUpdateTime"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_second()
    };
    let is_real = |now: &Value| {
        assert!(
            now["status"] == "False" || *now == condition(&before, "Progressing"),
            "{now}"
        );
        now["status"] == "False"
    };
    let real = eventually(
        "the real deadline passes",
        || condition(&case.deployment("api"), "Progressing"),
        is_real,
    );
    assert!(
        time(&real) - time(&progress) >= 15
            && real["message"].to_string().contains("has timed out"),
        "{real}"
    );

    // A real deadline is never touched.
    case.api.set_policy(LASTING).ok();
    case.await_signals("api", [true, false]);
    case.api.set_policy("diagnose: {stall: false}").ok();
    case.await_signals("api", [false, false]);
    let conditions = case.deployment("api")["status"]["conditions"].take();
    assert_eq!(conditions.as_array().unwrap().len(), 2, "{conditions}");
    assert_eq!(condition(&case.deployment("api"), "Progressing"), real);
}

#[test]
fn an_undo_carries_neither_signal_into_the_new_generation() {
    let mut case = Case::new();
    case.watch();
    case.put(deployment("api"));
    case.start_pods("api", 1);
    for round in 0..times(3, 20) {
        case.put(doomed("api").container(&format!("env: [{{name: ROUND, value: '{round}'}}]")));
        case.kubectl("rollout status deploy/api --timeout 2m", &Value::Null)
            .shows(1, &["exceeded its progress deadline"]);
        // With the watcher frozen, only the webhook can take them off.
        case.watcher.as_ref().unwrap().process.signal("STOP");
        case.kubectl("rollout undo deploy/api", &Value::Null)
            .shows(0, &[]);
        let status = case.kubectl("rollout status deploy/api --timeout 2m", &Value::Null);
        let conditions = case.deployment("api")["status"]["conditions"].take();
        case.watcher.as_ref().unwrap().process.signal("CONT");
        status.shows(0, &[]);
        assert!(!conditions.to_string().contains("Plimsoll"), "{conditions}");
    }
}

#[test]
fn while_the_webhook_is_down_nothing_is_ended_and_what_stands_is_taken_back() {
    let mut case = Case::with_signals_on("first", LASTING);
    case.webhook = None;
    case.await_signals("first", [false, false]);
    case.put(doomed("second"));
    case.await_diagnosis("second", "Blocked", "Unschedulable");
    holds_for(3, || assert_eq!(case.signals("second"), [false, false]));
    case.restart();
    case.await_signals("second", [true, true]);
}

#[test]
fn the_policy_chooses_the_signals_and_warn_mode_has_none() {
    let mut case = Case::new();
    case.watch();
    case.put(doomed("api"));
    let here = format!(
        "namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {}}}}}",
        case.namespace
    );
    for (policy, signals) in [
        (
            "diagnose: {stallFor: 1h, signals: [Stalled]}".to_owned(),
            [true, false],
        ),
        (
            "diagnose: {stallFor: 1h, signals: [ProgressDeadlineExceeded]}".into(),
            [false, true],
        ),
        ("mode: warn".into(), [false, false]),
        (
            format!(
                "{{diagnose: {{stallFor: 1h, stall: false}}, overrides: [{{{here}, diagnose: {{stall: true}}}}]}}"
            ),
            [true, true],
        ),
        (
            format!("overrides: [{{{here}, mode: warn}}]"),
            [false, false],
        ),
    ] {
        case.api.set_policy(&policy).ok();
        case.await_signals("api", signals);
    }
}

#[test]
fn a_quiet_update_is_ended_at_its_patience_and_a_first_install_is_not() {
    let mut case = Case::new();
    case.policy("diagnose: {stallFor: 1h, patience: {update: 4s}}");
    case.watch();
    case.watcher.as_ref().unwrap().wait_to_lead();
    let patient = |name: &str, patience: &str| {
        selecting_no_node(name).with(&format!(
            "metadata: {{annotations: {{plimsoll.dev/patience: '{patience}'}}}}"
        ))
    };
    for name in ["update", "never", "misspelt"] {
        case.put(deployment(name));
        case.start_pods(name, 1);
    }
    case.expect(
        &patient("misspelt", "soon").pod("nodeSelector: null"),
        Warn("patience", &["\"soon\"", "means never"]),
    );
    case.expect(&patient("never", "never").pod("nodeSelector: null"), Allow);
    for workload in [
        selecting_no_node("install"),
        patient("never", "never"),
        patient("misspelt", "soon"),
        patient("annotated", "1s"),
        selecting_no_node("update"),
    ] {
        case.put(workload);
    }
    for name in ["update", "annotated"] {
        case.await_signals(name, [true, true]);
    }
    let status =
        |name: &str| case.await_diagnosis(name, "Blocked", "Unschedulable")["status"].take();
    assert!(status("update")["outlook"] == "Quiet" && status("update")["endsAt"].is_string());
    case.kubectl("get diagnoses", &Value::Null)
        .shows(0, &["OUTLOOK", "AWAITING", "ENDS", "Quiet"]);
    case.plimsoll("why deploy/update")
        .run()
        .shows(1, &["outlook: Quiet; the deploy's time ran out at"]);
    holds_for(2, || {
        for name in ["install", "never", "misspelt"] {
            assert_eq!(
                (case.signals(name), &status(name)["endsAt"]),
                ([false, false], &Value::Null),
                "{name}"
            );
        }
    });
}

#[test]
fn a_revision_counts_as_having_worked_however_soon_it_was_replaced() {
    let mut case = Case::new();
    case.policy("diagnose: {patience: {update: 1s}}");
    let recreating = |workload: Value| {
        workload
            .with("spec: {strategy: {type: Recreate}}")
            .pod("terminationGracePeriodSeconds: 0")
    };
    let names = ["worked", "never-worked"];
    for name in names {
        case.put(recreating(deployment(name)));
    }
    case.watch();
    case.watcher.as_ref().unwrap().wait_to_lead();

    // The watcher learns of all this at once, when the old pods are gone.
    case.watcher.as_ref().unwrap().process.signal("STOP");
    case.start_pods("worked", 1);
    for name in names {
        case.put(recreating(selecting_no_node(name)));
    }
    let is_new = |pod: &Value| pod["spec"]["nodeSelector"].is_object();
    eventually(
        "only the new pods are left",
        || case.api.list(&case.path("", "pods")),
        |pods| pods.len() == 2 && pods.iter().all(is_new),
    );
    case.watcher.as_ref().unwrap().process.signal("CONT");

    case.await_signals("worked", [true, true]);
    let twin = || case.await_diagnosis("never-worked", "Blocked", "Unschedulable");
    twin();
    holds_for(2, || {
        assert_eq!(twin()["status"]["endsAt"], Value::Null);
        assert_eq!(case.signals("never-worked"), [false, false]);
    });
}

#[test]
fn a_new_leader_ends_a_recreating_update_when_the_old_one_would_have() {
    let mut case = Case::new();
    case.policy("diagnose: {patience: {update: 25s}}");
    case.watch();
    let recreating = |workload: Value| {
        workload
            .with("spec: {strategy: {type: Recreate}}")
            .pod("terminationGracePeriodSeconds: 0")
    };
    case.put(recreating(deployment("api")));
    case.start_pods("api", 1);
    case.put(recreating(selecting_no_node("api")));
    let status =
        |case: &Case| case.await_diagnosis("api", "Blocked", "Unschedulable")["status"].take();
    let before = eventually(
        "it has its time",
        || status(&case),
        |it| it["endsAt"].is_string(),
    );
    assert_eq!(before["changes"], json!(["nodeSelector disk: none added"]));

    // The new leader has to wait for the Lease, so its own count would run out much later.
    case.watcher = None;
    case.watch();
    case.await_signals("api", [true, true]);
    let after = status(&case);
    for field in ["endsAt", "changes", "evidence"] {
        assert_eq!(after[field], before[field], "{field}");
    }
}

#[test]
fn skip_and_patience_count_on_the_pod_template() {
    let mut case = Case::new();
    case.watch();
    let annotated = |workload: Value, annotation: &str| {
        workload.with(&format!(
            "spec: {{template: {{metadata: {{annotations: {{{annotation}}}}}}}}}"
        ))
    };
    case.expect(
        &annotated(doomed("api"), "plimsoll.dev/skip: node-size"),
        Warn("node-size", &[]),
    );
    case.expect(
        &annotated(doomed("api"), "plimsoll.dev/skip: quota"),
        Deny("node-size", &[]),
    );
    case.put(annotated(doomed("never"), "plimsoll.dev/patience: never"));
    case.await_diagnosis("never", "Blocked", "Unschedulable");
    case.put(annotated(
        selecting_no_node("soon"),
        "plimsoll.dev/patience: 1s",
    ));
    case.await_signals("soon", [true, true]);
    assert_eq!(case.signals("never"), [false, false]);
}

#[test]
fn scaling_brings_no_second_signal_and_a_restart_does() {
    let mut case = Case::with_signals_on("api", "diagnose: {stallFor: 3s}");
    case.await_signals("api", [false, false]);
    case.put(doomed("api").replicas(2));
    case.await_pods(2);
    holds_for(5, || assert_eq!(case.signals("api"), [false, false]));
    case.kubectl("rollout restart deploy/api", &Value::Null)
        .shows(0, &[]);
    case.await_signals("api", [true, true]);
}

#[test]
fn a_watcher_that_is_told_to_stop_takes_its_signals_off() {
    let mut case = Case::with_signals_on("api", LASTING);
    case.plimsoll("status")
        .run()
        .shows(0, &["none is left behind"]);
    case.stop_watcher();
    assert_eq!(case.signals("api"), [false, false]);
}

#[test]
fn a_signal_that_outlives_its_watcher_is_reported_and_dropped_from_the_next_status_write() {
    let case = Case::with_signals_on("api", "diagnose: {stallFor: 8s}");
    case.watcher.as_ref().unwrap().process.signal("STOP");
    let write_status = |count: usize| {
        let path = case.path("apps/v1", "deployments/api/status?dryRun=All");
        let written = case
            .api
            .patch(&path, &json!({"status": {"collisionCount": count}}))
            .ok();
        written["status"]["conditions"].to_string()
    };
    let words = ["This signal lapses at 20", "plimsoll cleanup"];
    let kept = write_status(1);
    assert!(words.iter().all(|word| kept.contains(word)), "{kept}");

    let why = |arguments: &str| case.plimsoll(arguments).run().text();
    eventually(
        "why reports it",
        || why("why deploy/api"),
        |text| text.contains("has expired"),
    );
    assert!(why("why").contains("has expired"));
    let name = format!("Deployment {}/api", case.namespace);
    case.plimsoll("status")
        .run()
        .shows(0, &["warning  signals", &name, "plimsoll cleanup"]);
    let dropped = write_status(2);
    assert!(
        !dropped.contains("Plimsoll") && dropped.contains("ReplicaSetUpdated"),
        "{dropped}"
    );
    case.watcher.as_ref().unwrap().process.signal("CONT");
}
