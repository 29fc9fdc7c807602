//! Tests of each reconciler's `plan` function. The time is an argument, so no test waits.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::{Edit, node, object, workload};

use super::assessments::AssessedGroup;
use super::nodes::never_joined;
use super::protection::ProtectionChange;
use super::records::event_message;
use super::records::plan::{self as records, RecordMemory};
use super::{budgets, leadership, protection, rights};
use crate::client::owners::Top;
use crate::client::rights::Feature;
use crate::diagnose::Problem;
use crate::diagnose::record::RecordStep;
use crate::model::api::cause::{Cause, Impact};
use crate::model::api::diagnosis::DiagnosisStatus;
use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::policy::{NodesPolicy, Protection};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn parse<T: serde::de::DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

fn pod(edits: &str) -> Arc<Pod> {
    Arc::new(parse::<PodObject>(workload("Pod", "p").with(edits)).into())
}

#[test]
fn an_event_keeps_its_fix_whole_and_shortens_the_description() {
    for (bytes, ending) in [(9, "f!"), (500, "f!"), (890, "f!"), (999, "plimsoll why")] {
        let status: DiagnosisStatus = parse(json!({
            "impact": "Blocked", "cause": "CrashLoop", "since": at(0), "message": "m".repeat(1000),
            "changes": ["c".repeat(200)], "evidence": "e".repeat(400), "fix": "f".repeat(bytes) + "!",
        }));
        let message = event_message(&status);
        assert!(message.starts_with("Blocked: mmm"), "{message}");
        assert!(
            message.len() <= 1000 && message.ends_with(ending),
            "{message}"
        );
    }
}

#[test]
fn a_leader_steps_down_before_its_lease_can_be_taken() {
    let lease =
        parse(json!({"spec": {"holderIdentity": "me", "renewTime": format!("{:.6}", at(0))}}));
    let leads = |identity, second| leadership::plan(Some(&lease), identity, at(second));
    assert_eq!([0, 9, 10].map(|it| leads("me", it)), [true, true, false]);
    assert!(!leads("another", 0) && !leadership::plan(None, "me", at(0)));
}

#[test]
fn a_budget_holds_only_protected_pods_that_no_other_covers() {
    use budgets::BudgetWrite;
    let budget = |name: &str| {
        let budget = object("policy/v1", "PodDisruptionBudget", name);
        Arc::new(parse(
            budget.with("{metadata: {uid: u}, spec: {selector: {}}}"),
        ))
    };
    let bare = [pod("metadata: {labels: {plimsoll.dev/protected: 'true'}}")];
    let held = [pod(
        "metadata: {labels: {plimsoll.dev/protected: 'true', plimsoll.dev/block-drain: 'true'}}",
    )];
    let own = [budget("plimsoll-protected")];
    let both = [budget("plimsoll-protected"), budget("theirs")];
    assert_eq!(
        budgets::plan(&|_| true, &bare, &[]),
        [BudgetWrite::Label(&bare[0], true), BudgetWrite::Create]
    );
    assert_eq!(budgets::plan(&|_| true, &held, &own), []);
    assert_eq!(budgets::plan(&|_| false, &bare, &[]), []);
    let undoing = [
        BudgetWrite::Label(&held[0], false),
        BudgetWrite::Delete("u"),
    ];
    assert_eq!(budgets::plan(&|_| true, &held, &both), undoing);
    assert_eq!(budgets::plan(&|_| false, &held, &own), undoing);
}

#[test]
fn a_crashing_pod_is_released_after_its_patience_and_an_unwanted_one_at_once() {
    let crashing = format!(
        "status: {{startTime: '{}', containerStatuses: [{{restartCount: 3, state: {{terminated: {{exitCode: 1}}}}}}]}}",
        at(0)
    );
    let annotated = |annotation: &str| {
        pod(&format!(
            "{{metadata: {{annotations: {{plimsoll.dev/{annotation}: x}}}}, {crashing}}}"
        ))
    };
    let (protected, wanted, idle_since) = (
        annotated("added"),
        Protection::default(),
        &mut HashMap::new(),
    );
    let mut plan =
        |pod: &Pod, wanted, second| protection::plan(pod, wanted, idle_since, at(second));
    assert_eq!(
        [100, 699].map(|second| plan(&protected, Some(&wanted), second)),
        [None, None]
    );
    assert!(matches!(
        plan(&protected, Some(&wanted), 700),
        Some(ProtectionChange::Release(Some("Stuck"), _))
    ));
    assert!(matches!(
        plan(&protected, None, 700),
        Some(ProtectionChange::Release(None, _))
    ));
    assert_eq!(plan(&annotated("released"), Some(&wanted), 701), None);
    assert_eq!(
        plan(&pod("{}"), Some(&wanted), 702),
        Some(ProtectionChange::Protect)
    );
    assert_eq!(plan(&pod("{}"), None, 702), None);
}

#[test]
fn only_a_node_that_never_reported_is_deleted_and_only_on_request() {
    let born = format!("metadata: {{creationTimestamp: '{}'}}", at(0));
    let nodes = [object("v1", "Node", "silent"), node("alive", 1, "1Gi")]
        .map(|node| Arc::new(parse(node.with(&born))));
    let deleted = |delete_never_joined, second| {
        let rule = NodesPolicy {
            delete_never_joined,
            ..NodesPolicy::default()
        };
        let absent = never_joined::plan(&nodes, &rule, at(second));
        absent
            .iter()
            .map(|node| node.reference.name.to_string())
            .collect::<String>()
    };
    assert_eq!(
        [deleted(true, 899), deleted(true, 900), deleted(false, 900)],
        ["", "silent", ""]
    );
}

#[test]
fn rights_are_asked_about_each_minute_and_when_the_policy_changes() {
    let last = (vec![Feature::EndDeploys], Instant::now());
    let asks = |wanted: &[Feature], seconds| {
        rights::plan(Some(&last), wanted, last.1 + Duration::from_secs(seconds))
    };
    assert_eq!(
        [asks(&last.0, 59), asks(&last.0, 60), asks(&[], 0)],
        [false, true, true]
    );
}

#[test]
fn a_diagnosis_is_written_once_and_not_again_while_the_watch_lags_or_it_was_just_collected() {
    let reference = Reference::new("apps/v1", "Deployment", "api", "u");
    let problem = Problem::new(Impact::Blocked, Cause::CrashLoop, "m".into(), "f".into());
    let entry = AssessedGroup {
        reference: reference.clone(),
        namespace: "n".into(),
        owner: None,
        problem: Some(problem),
        serving: false,
        timer: None,
        assessed_at: at(0),
        since: at(0),
    };
    let entries = [Arc::new(entry)];
    let state = records::RecordInputs {
        entries: &entries,
        knows_all_risks: true,
        signals: &HashMap::new(),
        stored: &BTreeMap::new(),
        own_namespace: "plimsoll",
        is_pausing: &|_| false,
    };
    let memory = &mut RecordMemory::default();
    assert!(
        records::plan(&state, memory, at(0)).is_empty(),
        "its top-level owner is not known yet"
    );
    let top = Top {
        reference,
        namespaced: true,
    };
    memory.tops.insert("u".into(), (None, top));
    let write = records::plan(&state, memory, at(0)).remove(0);
    assert_eq!(write.key, ("n".into(), "deployment-api".into()));
    let RecordStep::Change(status) = write.step else {
        panic!("{:?}", write.step)
    };
    let pausing = records::RecordInputs {
        is_pausing: &|_| true,
        ..state
    };
    assert!(records::plan(&pausing, memory, at(0)).is_empty());

    memory
        .replaced
        .insert(write.key.clone(), ("".into(), at(0)));
    memory.created.insert("u".into(), at(0));
    assert_eq!(
        [1, 59, 60].map(|second| records::plan(&state, memory, at(second)).len()),
        [0, 0, 1]
    );

    memory
        .unstored
        .insert(write.key, (write.top, status.clone()));
    assert_eq!(
        records::plan(&state, memory, at(61)).remove(0).step,
        RecordStep::Refresh(status)
    );
}
