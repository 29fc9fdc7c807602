//! The two conditions that end a deploy: when they are set, and that they leave nothing behind.

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment};
use testbed::{Run, eventually, holds_for, times};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, LONG_SIGNALS, signals_on};

fn doomed(name: &str) -> Value {
    deployment(name).requests("cpu: 64")
}

fn selecting_no_node(name: &str) -> Value {
    deployment(name).pod("nodeSelector: {disk: none}")
}

impl Case {
    /// A case in which the watcher has ended the deploy of a doomed Deployment of this name.
    fn with_signals_on(name: &str, policy: &str) -> Self {
        let mut case = Self::new();
        case.policy(policy);
        case.start_watcher();
        case.put(doomed(name));
        case.await_ending(name);
        case
    }

    /// Whether Plimsoll's `Stalled` and `ProgressDeadlineExceeded` are set at this moment.
    fn signals(&self, name: &str) -> [bool; 2] {
        signals_on(&self.deployment(name))
    }

    /// Waits until both signals have been set, even if they have expired since.
    #[track_caller]
    fn await_ending(&self, name: &str) -> Value {
        self.history()
            .await_version(name, |version| signals_on(version) == [true, true])
    }

    #[track_caller]
    fn await_signals(&self, name: &str, wanted: [bool; 2]) {
        eventually(
            &format!("the signals on {name} are {wanted:?}"),
            || self.signals(name),
            |now| *now == wanted,
        );
    }
}

#[test]
fn removing_the_signals_leaves_the_real_deadline_where_it_was() {
    let mut case = Case::new();
    case.policy("diagnose: {stallFor: 5s}");
    case.start_watcher();
    // The watcher is frozen until the controller's own condition has been read. It is started first
    // so that a slow start cannot use up the real deadline.
    case.watcher().wait_to_lead();
    case.watcher().process.signal("STOP");
    case.put(doomed("api").with("spec: {progressDeadlineSeconds: 20}"));
    let is_under_way = |live: &Value| {
        live["status"]["unavailableReplicas"] == 1
            && condition(live, "Progressing")["reason"] == "ReplicaSetUpdated"
    };
    let before = eventually("it is under way", || case.deployment("api"), is_under_way);
    case.watcher().process.signal("CONT");
    let ended = case.await_ending("api");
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
        time(&real) - time(&progress) >= 20
            && real["message"].to_string().contains("has timed out"),
        "{real}"
    );

    // Plimsoll never changes a deadline condition that the controller set.
    case.api.set_policy(LONG_SIGNALS).ok();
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
    case.start_watcher();
    case.put(deployment("api"));
    case.start_pods("api", 1);
    for round in 0..times(3, 20) {
        case.put(doomed("api").container(&format!("env: [{{name: ROUND, value: '{round}'}}]")));
        case.kubectl("rollout status deploy/api --timeout 2m", &Value::Null)
            .shows(1, &["exceeded its progress deadline"]);
        // With the watcher frozen, only the webhook can remove the signals.
        case.watcher().process.signal("STOP");
        case.kubectl("rollout undo deploy/api", &Value::Null)
            .shows(0, &[]);
        let status = case.kubectl("rollout status deploy/api --timeout 2m", &Value::Null);
        let conditions = case.deployment("api")["status"]["conditions"].take();
        case.watcher().process.signal("CONT");
        status.shows(0, &[]);
        assert!(!conditions.to_string().contains("Plimsoll"), "{conditions}");
    }
}

#[test]
fn while_the_webhook_is_down_nothing_is_ended_and_signals_are_removed() {
    let mut case = Case::with_signals_on("first", LONG_SIGNALS);
    case.webhook = None;
    case.await_signals("first", [false, false]);
    case.put(doomed("second"));
    case.await_diagnosis("second", "Blocked", "Unschedulable");
    holds_for(3, || case.history().assert_never_signalled("second"));
    case.restart_webhook();
    case.await_signals("second", [true, true]);
}

#[test]
fn the_policy_chooses_the_signals_and_warn_mode_has_none() {
    let mut case = Case::new();
    case.start_watcher();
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
    case.start_watcher();
    case.watcher().wait_to_lead();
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
        case.await_ending(name);
    }
    let status =
        |name: &str| case.await_diagnosis(name, "Blocked", "Unschedulable")["status"].take();
    eventually(
        "the Diagnosis gives the end",
        || status("update"),
        |it| it["outlook"] == "Quiet" && it["endsAt"].is_string(),
    );
    case.kubectl("get diagnoses", &Value::Null)
        .shows(0, &["OUTLOOK", "AWAITING", "ENDS", "Quiet"]);
    case.plimsoll("why deploy/update")
        .run()
        .shows(1, &["outlook: Quiet; the deploy's time ran out at"]);
    holds_for(2, || {
        for name in ["install", "never", "misspelt"] {
            assert_eq!(status(name)["endsAt"], Value::Null, "{name}");
            case.history().assert_never_signalled(name);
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
    case.start_watcher();
    case.watcher().wait_to_lead();

    // The frozen watcher sees both revisions at once, after the old pods are gone.
    case.watcher().process.signal("STOP");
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
    case.watcher().process.signal("CONT");

    case.await_ending("worked");
    let twin = || case.await_diagnosis("never-worked", "Blocked", "Unschedulable");
    twin();
    holds_for(2, || {
        assert_eq!(twin()["status"]["endsAt"], Value::Null);
        case.history().assert_never_signalled("never-worked");
    });
}

#[test]
fn a_new_leader_ends_a_recreating_update_when_the_old_one_would_have() {
    let mut case = Case::new();
    case.policy("diagnose: {patience: {update: 25s}}");
    case.start_watcher();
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
        "the Diagnosis gives the end",
        || status(&case),
        |it| it["endsAt"].is_string(),
    );
    assert_eq!(before["changes"], json!(["nodeSelector disk: none added"]));

    // The new leader has to wait for the Lease, so a patience that it counted afresh would run out much later.
    case.watcher = None;
    case.start_watcher();
    case.await_ending("api");
    let after = status(&case);
    for field in ["endsAt", "changes", "evidence"] {
        assert_eq!(after[field], before[field], "{field}");
    }
}

#[test]
fn skip_and_patience_count_on_the_pod_template() {
    let mut case = Case::new();
    case.start_watcher();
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
    case.await_ending("soon");
    case.history().assert_never_signalled("never");
}

#[test]
fn scaling_brings_no_second_signal_and_a_restart_does() {
    let mut case = Case::with_signals_on("api", "diagnose: {stallFor: 8s}");
    case.await_signals("api", [false, false]);
    case.put(doomed("api").replicas(2));
    case.await_pods(2);
    let endings = || case.history().times_signalled("api");
    holds_for(5, || assert_eq!(endings(), 1));
    case.kubectl("rollout restart deploy/api", &Value::Null)
        .shows(0, &[]);
    eventually("it is ended again", endings, |count| *count == 2);
}

#[test]
fn a_watcher_that_is_told_to_stop_removes_its_signals() {
    let mut case = Case::with_signals_on("api", LONG_SIGNALS);
    case.plimsoll("status")
        .run()
        .shows(0, &["none is left behind"]);
    case.stop_watcher();
    assert_eq!(case.signals("api"), [false, false]);
}

#[test]
fn a_signal_that_outlives_its_watcher_is_reported_and_dropped_from_the_next_status_write() {
    let case = Case::with_signals_on("api", "diagnose: {stallFor: 12s}");
    case.watcher().process.signal("STOP");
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
    case.watcher().process.signal("CONT");
}
