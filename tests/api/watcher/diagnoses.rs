//! Diagnoses and their Events: which owner gets them, and how they survive a change of leader, a missing
//! CRD or a missing right.

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, object, owned, quota, workload};
use testbed::{Run, eventually, holds_for, path_of};

use crate::case::{Case, History, LONG_SIGNALS, WATCHER_CLUSTER_ROLE};

impl Case {
    fn plimsoll_events(&self) -> Vec<Value> {
        self.api
            .list(&self.path("", "events?fieldSelector=source=plimsoll"))
    }
}

fn oversized(kind: &str, name: &str) -> Value {
    workload(kind, name).requests("cpu: 64")
}

#[test]
fn a_revision_is_ended_only_once_even_across_a_change_of_leader() {
    let mut case = Case::new();
    case.policy("diagnose: {stallFor: 8s}");
    case.start_watcher();
    let standby = case.chart.watcher(case.plane);
    let kinds = ["Deployment", "StatefulSet", "DaemonSet"];
    let histories = kinds.map(|kind| {
        let collection = case.path("apps/v1", &format!("{}s", kind.to_lowercase()));
        History::record(case.api, &collection)
    });
    let paths = kinds.map(|kind| path_of(&case.put(oversized(kind, &kind.to_lowercase()))));
    for (kind, history) in kinds.iter().zip(&histories) {
        let is_ended = |version: &Value| condition(version, "Stalled")["status"] == "True";
        let stalled = condition(
            &history.await_version(&kind.to_lowercase(), is_ended),
            "Stalled",
        );
        assert!(
            stalled["reason"] == "Unschedulable"
                && stalled["message"].as_str().unwrap().contains("has 8"),
            "{stalled}"
        );
    }
    for path in &paths {
        let stalled = || condition(&case.api.get(path).ok(), "Stalled");
        eventually("the signal expires", stalled, Value::is_null);
    }
    eventually(
        "each ending is recorded",
        || case.diagnoses(),
        |all| all.len() == 3 && all.iter().all(|d| d["status"]["stalls"].is_array()),
    );

    let state = || (case.diagnoses(), case.plimsoll_events());
    let before = eventually("each has its Event", state, |(_, events)| events.len() >= 3);
    assert_eq!((before.0.len(), before.1.len()), (3, 3));
    let servers = [case.watcher(), &standby];
    let leader = servers
        .iter()
        .position(|server| server.metric(&["plimsoll_leader"]) == 1.0)
        .unwrap();
    servers[leader].process.signal("KILL");
    let successor = servers[1 - leader];
    successor.wait_to_lead();
    holds_for(3, || {
        assert_eq!(successor.metric(&["plimsoll_writes_total"]), 0.0)
    });
    assert_eq!(state(), before);
    let counted = || successor.metric(&["plimsoll_diagnoses{", "Blocked", "Unschedulable"]);
    eventually("the successor counts them", counted, |count| *count == 3.0);
    for (kind, history) in kinds.iter().zip(&histories) {
        assert_eq!(history.times_signalled(&kind.to_lowercase()), 1, "{kind}");
    }
}

#[test]
fn a_signal_never_reaches_the_next_generation_and_is_removed_when_it_is_switched_off() {
    let mut case = Case::new();
    case.policy(LONG_SIGNALS);
    case.start_watcher();
    let path = path_of(&case.put(oversized("Deployment", "api")));
    let api = case.api;
    let stalled = |is: bool| {
        eventually(
            "the signal is set or removed",
            || api.get(&path).body,
            |found| condition(found, "Stalled").is_null() != is,
        )
    };
    stalled(true);
    case.api.set_policy("diagnose: {stall: false}").ok();
    stalled(false);
    case.api.set_policy(LONG_SIGNALS).ok();
    stalled(true);

    // With the watcher frozen, only the webhook can remove the signal in time.
    case.watcher().process.signal("STOP");
    case.put(deployment("api"));
    let observed = eventually(
        "the fix is observed",
        || api.get(&path).body,
        |found| found["status"]["observedGeneration"] == 2,
    );
    case.watcher().process.signal("CONT");
    assert_eq!(condition(&observed, "Stalled"), Value::Null);
}

#[test]
fn owners_are_followed_as_far_as_they_can_be_read() {
    let mut case = Case::new();
    case.define("argoproj.io/v1alpha1", "Workflow", true);
    case.define("example.com/v1", "Database", true);
    case.start_watcher();
    let platform = case.put(object("example.com/v1", "Database", "platform"));
    let database = case.put(owned(
        object("example.com/v1", "Database", "orders"),
        &platform,
    ));
    let workflow = case.put(owned(
        object("argoproj.io/v1alpha1", "Workflow", "flow"),
        &database,
    ));
    case.put(owned(oversized("Deployment", "inner"), &workflow));
    let found = case.await_diagnosis("orders", "Blocked", "Unschedulable");
    assert_eq!(
        (
            &found["spec"]["workload"]["kind"],
            &found["metadata"]["ownerReferences"][0]["uid"]
        ),
        (&json!("Database"), &database["metadata"]["uid"])
    );

    let first = case.put(object("argoproj.io/v1alpha1", "Workflow", "egg"));
    let second = case.put(owned(
        object("argoproj.io/v1alpha1", "Workflow", "hen"),
        &first,
    ));
    case.put(owned(
        object("argoproj.io/v1alpha1", "Workflow", "egg"),
        &second,
    ));
    case.put(owned(oversized("Deployment", "in-a-cycle"), &first));
    let nowhere = json!({"apiVersion": "gone example?/v1", "kind": "Ghost", "metadata": {"name": "ghost", "uid": "0"}});
    case.put(owned(oversized("Deployment", "orphan"), &nowhere));
    let long = "n".repeat(253);
    case.put(oversized("Pod", &long));
    for name in ["in-a-cycle", "orphan", &long] {
        case.await_diagnosis(name, "Blocked", "Unschedulable");
    }
    let reasons = ["form a cycle", "does not exist", "may not be read"];
    eventually(
        "the log says why each search stopped",
        || case.watcher().process.log(),
        |log| reasons.iter().all(|words| log.contains(words)),
    );
    eventually(
        "each has its Event",
        || case.plimsoll_events().len(),
        |count| *count == 4,
    );

    let viewer = case.tenant_flag("view");
    let table = || {
        case.kubectl(&format!("get diagnoses {viewer}"), &Value::Null)
            .text()
    };
    eventually("the view role can list them", table, |table| {
        ["IMPACT", "CAUSE", "Blocked", "the largest node"]
            .iter()
            .all(|word| table.contains(word))
    });
}

#[test]
fn it_goes_on_without_its_crd_and_catches_up_when_that_is_back() {
    let mut case = Case::new();
    case.start_watcher();
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/diagnoses.plimsoll.dev";
    let definition = case
        .api
        .get(crd)
        .ok()
        .with("{metadata: {resourceVersion: null, uid: null}, status: null}");
    case.api.delete(crd).ok();
    eventually(
        "the CRD is gone",
        || case.api.get(crd).code,
        |code| *code == 404,
    );
    case.put(quota("cpu: 4"));
    case.put(deployment("api").requests("cpu: 5"));
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        case.await_event(&case.namespace, "QuotaExceeded", "limited: cpu=4");
        case.history().await_version("api", |version| {
            condition(version, "Stalled")["reason"] == "QuotaExceeded"
        });
    }));
    case.api.create(&definition).ok();
    outcome.unwrap();
    eventually(
        "diagnoses are served",
        || {
            case.api
                .get(&case.path("plimsoll.dev/v1alpha1", "diagnoses"))
        },
        |reply| reply.is_ok(),
    );
    case.await_diagnosis("api", "Blocked", "QuotaExceeded");
    assert_eq!(case.plimsoll_events().len(), 1);
    assert!(
        case.watcher()
            .process
            .log()
            .contains("CustomResourceDefinition")
    );
}

#[test]
fn a_missing_right_is_reported_and_holds_up_nothing_else() {
    let mut case = Case::new();
    case.edit_rules(WATCHER_CLUSTER_ROLE, |rules| {
        let lost = ["pods/eviction", "events", "deployments/status"];
        rules.retain(|rule| !lost.iter().any(|lost| rule["resources"][0] == *lost));
        rules.push(json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}));
    });
    case.policy("nodes: {retire: {enabled: true}}");
    case.start_watcher();
    case.await_event("plimsoll", "MissingRight", "watcher.rights.retireNodes");
    case.plimsoll("status")
        .run()
        .shows(0, &["warning  rights", "pods/eviction"]);
    case.put(oversized("Deployment", "api"));
    case.await_diagnosis("api", "Blocked", "Unschedulable");
    let said = |log: &String| {
        log.contains("cannot list resource \\\"events\\\"") && log.contains("deployments/status")
    };
    eventually(
        "the log names what is missing",
        || case.watcher().process.log(),
        said,
    );
}

#[test]
fn a_crowd_of_failing_updates_is_read_together_and_each_gets_its_own_changes() {
    let mut case = Case::new();
    let names = Vec::from_iter((0..12).map(|n| format!("app-{n}")));
    for name in &names {
        case.put(deployment(name));
    }
    for name in &names {
        case.start_pods(name, 1);
        case.put(deployment(name).pod(&format!("nodeSelector: {{disk: {name}}}")));
    }
    case.await_pods(24);
    case.start_watcher();
    for name in &names {
        eventually(
            "its own change is named",
            || case.await_diagnosis(name, "Blocked", "Unschedulable")["status"].take(),
            |status| status["changes"] == json!([format!("nodeSelector disk: {name} added")]),
        );
    }
}
