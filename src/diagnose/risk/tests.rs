use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, merged, workload};

use super::warnings;
use crate::diagnose::Problem;
use crate::diagnose::record::{self, Observation, RecordStep};
use crate::model::api::cause::{Cause, Impact};
use crate::model::api::diagnosis::DiagnosisStatus;
use crate::model::k8s::event::{EventObject, NO_PULL_SECRET};
use crate::model::k8s::pod::PodObject;
use crate::model::workload::{Kind, Workload};

/// These are a real kubelet's words.
const UNMOUNTED: &str = r#"MountVolume.SetUp failed for volume "tls" : secret "tls" not found"#;
const NO_SECRET: &str = "Unable to retrieve some image pull secrets (registry); attempting to pull the image may not succeed.";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

/// A pod of the Deployment that its name starts with. It has been ready since `ready`, or is pending.
fn pod(name: &str, ready: Option<i64>) -> Value {
    let (set, _) = name.rsplit_once('-').unwrap();
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set});
    let metadata = json!({"uid": name, "ownerReferences": [owner], "creationTimestamp": at(ready.unwrap_or(0))});
    let status = ready.map(|second| {
        let condition = json!({"type": "Ready", "status": "True", "lastTransitionTime": at(second)});
        let container = json!({"name": "app", "state": {"running": {}}});
        json!({"phase": "Running", "startTime": at(second), "conditions": [condition], "containerStatuses": [container]})
    });
    merged(
        workload("Pod", name).container("image: shop:1"),
        json!({"metadata": metadata, "status": status}),
    )
}

fn event(pod: &str, reason: &str, message: &str, [first, last]: [i64; 2]) -> Value {
    json!({"involvedObject": {"uid": pod, "name": pod}, "reason": reason, "message": message, "firstTimestamp": at(first), "lastTimestamp": at(last)})
}

/// Whether the Deployment `api` is at risk at the second `now`.
fn is_at_risk(pods: &[Value], event: &Value, now: i64) -> bool {
    let pod = |object: &Value| {
        Arc::new(
            serde_json::from_value::<PodObject>(object.clone())
                .unwrap()
                .into(),
        )
    };
    let event = serde_json::from_value::<EventObject>(event.clone())
        .unwrap()
        .trim()
        .unwrap();
    let api = Workload::parse(Kind::Deployment, deployment("api")).unwrap();
    let all = warnings(
        &[Arc::new(event)],
        &Vec::from_iter(pods.iter().map(pod)),
        at(now),
    );
    all.iter().any(|warning| warning.is_about(&api))
}

#[test]
fn a_secret_is_at_risk_only_if_it_went_after_the_pod_became_ready_and_while_the_kubelet_repeats_that()
 {
    let (old, new) = (pod("api-1-a", Some(10)), pod("api-1-b", Some(200)));
    let unmounted = |times| event("api-1-a", "FailedMount", UNMOUNTED, times);
    let alone = std::slice::from_ref(&old);
    assert!(is_at_risk(alone, &unmounted([100, 100]), 279));
    assert!(!is_at_risk(alone, &unmounted([100, 100]), 280));
    assert!(is_at_risk(
        alone,
        &unmounted([100, 100]).with("count: 30"),
        500
    ));
    assert!(!is_at_risk(alone, &unmounted([0, 9]), 20));
    assert!(is_at_risk(
        alone,
        &event("api-1-a", NO_PULL_SECRET, NO_SECRET, [100, 200]),
        210
    ));
    assert!(!is_at_risk(
        alone,
        &event("api-1-a", NO_PULL_SECRET, NO_SECRET, [9, 200]),
        210
    ));
    assert!(!is_at_risk(&[old, new], &unmounted([100, 100]), 210));
}

#[test]
fn a_refused_pull_is_a_risk_to_pods_that_would_be_refused_too() {
    let failed = |pod: &str, error: &str| {
        event(
            pod,
            "Failed",
            &format!("Failed to pull image \"shop:1\": {error}"),
            [100, 100],
        )
    };
    let with = |other: Value| [pod("api-1-a", Some(10)), other];
    let (absent, denied) = ("shop:1: not found", "401 Unauthorized");
    let job = || pod("job-1-a", None);
    assert!(is_at_risk(&with(job()), &failed("job-1-a", absent), 110));
    assert!(!is_at_risk(
        &with(job()),
        &failed("job-1-a", "503 Service Unavailable"),
        110
    ));
    assert!(!is_at_risk(
        &with(pod("job-1-b", Some(105))),
        &failed("job-1-a", absent),
        110
    ));
    assert!(is_at_risk(&with(job()), &failed("job-1-a", denied), 110));
    assert!(!is_at_risk(
        &with(job().pod("imagePullSecrets: [{name: wrong}]")),
        &failed("job-1-a", denied),
        110
    ));
    // The pod that was refused is gone. Only its name says whose credentials it had.
    assert!(is_at_risk(&with(job()), &failed("api-1-b", denied), 110));
    assert!(!is_at_risk(&with(job()), &failed("api-2-b", denied), 110));
}

#[test]
fn a_risk_ranks_below_every_failure_and_leaves_nothing_behind() {
    let problem = |impact| Problem {
        last_failure: Some(at(10)),
        ..Problem::new(impact, Cause::ConfigMissing, "m".into(), "f".into())
    };
    let step = |stored: Option<&DiagnosisStatus>, impacts: &[Impact], second| {
        let mut seen = Observation::default();
        for impact in impacts {
            seen.include(Some(&problem(*impact)), None);
        }
        record::next(stored, &seen, at(second))
    };
    let changed = |step| match step {
        RecordStep::Change(status) => status,
        other => panic!("{other:?}"),
    };
    let risk = changed(step(None, &[Impact::AtRisk], 0));
    assert_eq!(
        (risk.impact.known(), &risk.outlook),
        (Some(Impact::AtRisk), &None)
    );
    assert_eq!(step(Some(&risk), &[Impact::AtRisk], 9000), RecordStep::Keep);
    assert_eq!(step(Some(&risk), &[], 5), RecordStep::Delete);

    let failed = changed(step(
        Some(&risk),
        &[Impact::AtRisk, Impact::Intermittent],
        10,
    ));
    assert_eq!(failed.impact, Impact::Intermittent);
    assert_eq!(
        step(Some(&failed), &[Impact::AtRisk], 609),
        RecordStep::Keep
    );
    let again = changed(step(Some(&failed), &[Impact::AtRisk], 610));
    assert_eq!(again.impact, Impact::AtRisk);
    assert_eq!(
        changed(step(Some(&again), &[], 620)).impact,
        Impact::Recovered
    );
}
