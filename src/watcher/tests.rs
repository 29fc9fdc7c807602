//! Each reconciler's plan, through its states. Time is a number here, so no test waits.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::{Edit, node, object, workload};

use super::assessments::AssessedGroup;
use super::nodes::never_joined;
use super::protection::ProtectionChange;
use super::records::plan::{self as records, RecordMemory};
use super::{budgets, leadership, protection, rights};
use crate::client::owners::Top;
use crate::client::rights::Feature;
use crate::diagnose::Problem;
use crate::diagnose::record::RecordStep;
use crate::model::api::cause::{Cause, Impact};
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

fn blocked() -> Problem {
    Problem::new(Impact::Blocked, Cause::CrashLoop, "m".into(), "f".into())
}

#[test]
fn a_leader_stands_down_before_its_lease_can_be_taken() {
    let lease =
        parse(json!({"spec": {"holderIdentity": "me", "renewTime": format!("{:.6}", at(0))}}));
    assert_eq!(
        [0, 9, 10].map(|second| leadership::plan(Some(&lease), "me", at(second))),
        [true, true, false]
    );
    assert!(
        !leadership::plan(Some(&lease), "another", at(0)) && !leadership::plan(None, "me", at(0))
    );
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
    let (own, both) = (
        [budget("plimsoll-protected")],
        [budget("plimsoll-protected"), budget("theirs")],
    );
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
    let marked = |annotation: &str| {
        pod(&format!(
            "{{metadata: {{annotations: {{plimsoll.dev/{annotation}: x}}}}, {crashing}}}"
        ))
    };
    let (ours, wanted, idle_since) = (marked("added"), Protection::default(), &mut HashMap::new());
    let mut plan =
        |pod: &Pod, wanted, second| protection::plan(pod, wanted, idle_since, at(second));
    assert_eq!(
        [100, 699].map(|second| plan(&ours, Some(&wanted), second)),
        [None, None]
    );
    assert!(matches!(
        plan(&ours, Some(&wanted), 700),
        Some(ProtectionChange::Release(Some("Stuck"), _))
    ));
    assert!(matches!(
        plan(&ours, None, 700),
        Some(ProtectionChange::Release(None, _))
    ));
    assert_eq!(plan(&marked("released"), Some(&wanted), 701), None);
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
        let absent = never_joined::plan(
            &nodes,
            &NodesPolicy {
                delete_never_joined,
                ..NodesPolicy::default()
            },
            at(second),
        );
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
    let entry = AssessedGroup {
        reference: reference.clone(),
        namespace: "n".into(),
        owner: None,
        problem: Some(blocked()),
        serving: false,
        timer: None,
        decided: at(0),
        since: at(0),
    };
    let entries = [Arc::new(entry)];
    let state = records::RecordInputs {
        entries: &entries,
        stalls: &HashMap::new(),
        stored: &BTreeMap::new(),
        own_namespace: "plimsoll",
        is_pausing: &|_| false,
    };
    let progress = &mut RecordMemory::default();
    assert!(
        records::plan(&state, progress, at(0)).is_empty(),
        "its top is not known yet"
    );
    progress.tops.insert(
        "u".into(),
        (
            None,
            Top {
                reference,
                namespaced: true,
            },
        ),
    );
    let task = records::plan(&state, progress, at(0)).remove(0);
    assert_eq!(task.key, ("n".into(), "deployment-api".into()));
    let RecordStep::Change(status) = task.step else {
        panic!("{:?}", task.step)
    };
    assert!(
        records::plan(
            &records::RecordInputs {
                is_pausing: &|_| true,
                ..state
            },
            progress,
            at(0)
        )
        .is_empty()
    );

    progress
        .replaced
        .insert(task.key.clone(), ("".into(), at(0)));
    progress.created.insert("u".into(), at(0));
    assert_eq!(
        [1, 59, 60].map(|second| records::plan(&state, progress, at(second)).len()),
        [0, 0, 1]
    );

    progress
        .unstored
        .insert(task.key, (task.top, status.clone()));
    assert_eq!(
        records::plan(&state, progress, at(61)).remove(0).step,
        RecordStep::Refresh(status)
    );
}
