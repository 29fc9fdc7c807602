//! The watcher, where no container has to run: refused pods, owners, leadership, and bad input.

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, object, owned, quota, workload};
use testbed::{Run, eventually, holds_for, path_of};

use crate::case::{Case, LASTING};

impl Case {
    pub fn await_diagnosis(&self, workload: &str, impact: &str, cause: &str) -> Value {
        let find = || {
            self.api
                .list(&self.path("plimsoll.dev/v1alpha1", "diagnoses"))
                .into_iter()
                .find(|found| found["spec"]["workload"]["name"] == workload)
        };
        eventually(
            &format!("{workload} is {impact} by {cause}"),
            || find().unwrap_or_default(),
            |found| found["status"]["impact"] == impact && found["status"]["cause"] == cause,
        )
    }

    fn own_events(&self) -> Vec<Value> {
        self.api
            .list(&self.path("", "events?fieldSelector=source=plimsoll"))
    }
}

fn oversized(kind: &str, name: &str) -> Value {
    workload(kind, name).requests("cpu: 64")
}

#[test]
fn a_conclusive_cause_stalls_once_a_revision_even_across_a_change_of_leader() {
    let mut case = Case::new();
    case.policy("diagnose: {stallFor: 4s}");
    case.watch();
    let standby = case.chart.watcher(case.plane);
    let paths = ["Deployment", "StatefulSet", "DaemonSet"]
        .map(|kind| path_of(&case.put(oversized(kind, &kind.to_lowercase()))));
    let stall = |path: &str| condition(&case.api.get(path).body, "Stalled");
    for path in &paths {
        let stalled = eventually(
            "it is stalled",
            || stall(path),
            |stalled| stalled["status"] == "True",
        );
        assert!(
            stalled["reason"] == "Unschedulable"
                && stalled["message"].as_str().unwrap().contains("has 8"),
            "{stalled}"
        );
    }
    for path in paths.iter() {
        eventually("the stall ends", || stall(path), Value::is_null);
    }
    eventually(
        "each stall is recorded",
        || {
            case.api
                .list(&case.path("plimsoll.dev/v1alpha1", "diagnoses"))
        },
        |all| all.iter().all(|d| d["status"]["stalls"].is_array()),
    );

    let state = || {
        (
            case.api
                .list(&case.path("plimsoll.dev/v1alpha1", "diagnoses")),
            case.own_events(),
        )
    };
    let before = state();
    assert_eq!((before.0.len(), before.1.len()), (3, 3));
    let servers = [case.watcher.as_ref().unwrap(), &standby];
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
    assert_eq!(
        successor.metric(&["plimsoll_diagnoses{", "Blocked", "Unschedulable"]),
        3.0
    );
    case.watcher = if leader == 0 {
        Some(standby)
    } else {
        case.watcher.take()
    };
}

#[test]
fn a_stall_never_reaches_the_next_generation_and_goes_when_it_is_switched_off() {
    let mut case = Case::new();
    case.policy(LASTING);
    case.watch();
    let path = path_of(&case.put(oversized("Deployment", "api")));
    let api = case.api;
    let stalled = |is: bool| {
        eventually(
            "the stall comes or goes",
            || api.get(&path).body,
            |found| condition(found, "Stalled").is_null() != is,
        )
    };
    stalled(true);
    case.api.set_policy("diagnose: {stall: false}").ok();
    stalled(false);
    case.api.set_policy(LASTING).ok();
    stalled(true);

    // With the watcher frozen, only the webhook can take it off in time.
    case.watcher.as_ref().unwrap().process.signal("STOP");
    case.put(deployment("api"));
    let observed = eventually(
        "the fix is observed",
        || api.get(&path).body,
        |found| found["status"]["observedGeneration"] == 2,
    );
    case.watcher.as_ref().unwrap().process.signal("CONT");
    assert_eq!(condition(&observed, "Stalled"), Value::Null);
}

#[test]
fn owners_are_followed_as_far_as_they_can_be_read() {
    let mut case = Case::new();
    case.define("argoproj.io/v1alpha1", "Workflow", true);
    case.define("example.com/v1", "Database", true);
    case.watch();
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
    let log = case.watcher.as_ref().unwrap().process.log();
    assert!(
        ["form a cycle", "does not exist", "may not be read"]
            .iter()
            .all(|words| log.contains(words)),
        "{log}"
    );
    eventually(
        "each has its Event",
        || case.own_events().len(),
        |count| *count == 4,
    );

    case.put(object("v1", "ServiceAccount", "viewer"));
    case.kubectl(
        &format!(
            "create rolebinding viewer --clusterrole=view --serviceaccount={}:viewer",
            case.namespace
        ),
        &Value::Null,
    )
    .shows(0, &[]);
    let table = || {
        case.plane
            .kubectl("get diagnoses")
            .env(
                "KUBECONFIG",
                case.plane.kubeconfig_of(&case.namespace, "viewer"),
            )
            .run()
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
    case.watch();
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
    let path = path_of(&case.put(deployment("api").requests("cpu: 5")));
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        case.await_event(&case.namespace, "QuotaExceeded", "limited: cpu=4");
        eventually(
            "it is stalled",
            || condition(&case.api.get(&path).body, "Stalled"),
            |stalled| stalled["reason"] == "QuotaExceeded",
        );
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
    assert_eq!(case.own_events().len(), 1);
    assert!(
        case.watcher
            .as_ref()
            .unwrap()
            .process
            .log()
            .contains("CustomResourceDefinition")
    );
}

#[test]
fn a_missing_right_is_reported_and_holds_up_nothing_else() {
    let mut case = Case::new();
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/plimsoll-watcher";
    let rules = case.api.get(role).ok()["rules"].take();
    let is_kept = |rule: &&Value| {
        !["pods/eviction", "events"]
            .iter()
            .any(|lost| rule["resources"][0] == *lost)
            && rule["resources"][0] != "deployments/status"
    };
    let mut fewer: Vec<Value> = rules
        .as_array()
        .unwrap()
        .iter()
        .filter(is_kept)
        .cloned()
        .collect();
    fewer.push(json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}));
    case.api.patch(role, &json!({"rules": fewer})).ok();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        case.policy("nodes: {retire: {enabled: true}}");
        case.watch();
        case.await_event("plimsoll", "MissingRight", "watcher.rights.retireNodes");
        case.plimsoll("status")
            .run()
            .shows(0, &["warning  rights", "pods/eviction"]);
        case.put(oversized("Deployment", "api"));
        case.await_diagnosis("api", "Blocked", "Unschedulable");
        let said = |log: &String| {
            log.contains("cannot list resource \\\"events\\\"")
                && log.contains("deployments/status")
        };
        eventually(
            "the log names what is missing",
            || case.watcher.as_ref().unwrap().process.log(),
            said,
        );
    }));
    case.api.patch(role, &json!({"rules": rules})).ok();
    outcome.unwrap();
}
