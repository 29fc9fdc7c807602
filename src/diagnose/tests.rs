use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, workload};

use super::nodes::NodeNews;
use super::problem::Tries;

use super::record::{self, Observation, RecordStep};
use super::revision::changes::Comparison;
use super::revision::{LastGood, Past};
use super::*;
use crate::cache::Stores;
use crate::fit::{self, CheckInputs};
use crate::model::api::cause::{Cause, Impact, Outlook};
use crate::model::api::diagnosis::DiagnosisStatus;
use crate::policy::Policy;

use crate::model::k8s::event::Event;
use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::workload::{Kind, Workload};

pub(super) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn assess_at(second: i64, group: &PodGroup, events: &[Arc<Event>]) -> Assessment {
    assess_after(Past::default(), second, group, events)
}

fn assess_after(past: Past, second: i64, group: &PodGroup, events: &[Arc<Event>]) -> Assessment {
    assess_in(
        &Stores::new(fit::needs().chain(NEEDS)),
        past,
        second,
        group,
        events,
    )
}

pub(super) fn assess_in(
    stores: &Stores,
    past: Past,
    second: i64,
    group: &PodGroup,
    events: &[Arc<Event>],
) -> Assessment {
    let context = Context {
        events: &|_| events.to_vec(),
        siblings: &Arc::default,
        is_running: &|image| image == "mirrored:1",
        is_outbreak: &|_, _| false,
        has_come_back: &|_| false,
        past,
        log: None,
        nodes: &NodeNews::default(),
        inputs: &CheckInputs::new(stores, None, std::time::Instant::now()),
        policy: &Policy::default(),
        now: at(second),
    };
    assess(group, &context).0
}

pub(super) fn pod(spec: Value, container: Value) -> Arc<Pod> {
    let mut object = spec
        .with("metadata: {ownerReferences: [{uid: set}], labels: {controller-revision-hash: old}}");
    object["status"] =
        json!({"phase": "Running", "containerStatuses": [container.with("name: app")]});
    Arc::new(serde_json::from_value::<PodObject>(object).unwrap().into())
}

pub(super) fn group(controller: Option<(Kind, Value)>, pod: Arc<Pod>) -> PodGroup {
    let set = deployment("set")
        .with("metadata: {uid: set, annotations: {deployment.kubernetes.io/revision: '1'}}");
    PodGroup {
        reference: pod.reference(),
        namespace: "n".into(),
        owner: None,
        workload: controller
            .map(|(kind, object)| Arc::new(Workload::parse(kind, &object).unwrap())),
        sets: vec![Arc::new(Workload::parse(Kind::ReplicaSet, &set).unwrap())],
        pods: vec![pod],
        superseded: false,
    }
}

pub(super) fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

/// The problem of a pod whose pulls have failed with `error` for `span` seconds.
fn pulling(image: &str, error: &str, span: i64) -> Problem {
    let spec = workload("Pod", "p").container(&format!("image: '{image}'"));
    let event = Event {
        about: "".into(),
        pod: None,
        container: "app".into(),
        reason: "Failed".into(),
        message: format!(
            "Failed to pull image \"{image}\": {}",
            error.replace("IMAGE", image)
        ),
        count: 4,
        first: at(0),
        last: at(span),
    };
    let group = group(None, pod(spec, waiting("ImagePullBackOff", "")));
    assess_at(span, &group, &[Arc::new(event)]).problem.unwrap()
}

#[test]
fn each_runtimes_wording_is_read_as_the_registry_meant_it() {
    let absent =
        "rpc error: code = NotFound desc = failed to resolve reference \"IMAGE\": IMAGE: not found";
    let refused = "failed to resolve reference \"IMAGE\": unexpected status: 401 Unauthorized";
    let down = "pinging container registry source: dial tcp 10.0.0.1:443: i/o timeout";
    let unknown = "reading manifest 1 in team/app: manifest unknown";
    let mirrored = |mirror: &str, source: &str| {
        format!(
            "initializing source: (Mirrors also failed: [mirror/app:1: {mirror}]): IMAGE: {source}"
        )
    };
    for (error, words) in [
        (absent.to_owned(), "does not exist"),
        (unknown.into(), "does not exist"),
        (
            "unknown: artifact team/app:1 not found".into(),
            "does not exist",
        ),
        (
            "name unknown: The repository with name 'app' does not exist in the registry".into(),
            "does not exist",
        ),
        (format!("[{absent}, {refused}]"), "does not exist"),
        (format!("[{refused}, {absent}]"), "does not exist"),
        (format!("[{refused}, {refused}]"), "refuses the credentials"),
        (format!("[{absent}, {down}]"), "cannot be reached"),
        (mirrored(unknown, down), "cannot be reached"),
        (
            mirrored(
                unknown,
                "received unexpected HTTP status: 503 Service Unavailable",
            ),
            "cannot be reached",
        ),
        (mirrored(unknown, "EOF"), "the pull fails"),
        (mirrored(down, unknown), "does not exist"),
        (
            "pull access denied, repository does not exist or may require authorization".into(),
            "refuses the credentials",
        ),
        (
            "denied: requested access to the resource is denied".into(),
            "refuses the credentials",
        ),
        (
            "no basic auth credentials".into(),
            "refuses the credentials",
        ),
        (
            "no match for platform in manifest: not found".into(),
            "platform",
        ),
        ("429 Too Many Requests".into(), "limiting the rate"),
    ] {
        let problem = pulling("team/not-found:1", &error, 61);
        let (_, answer) = problem.message.split_once("\": ").unwrap();
        assert!(
            answer.split(" (").next().unwrap().contains(words),
            "{error}: {answer}"
        );
        assert_eq!(
            problem.outlook == OutlookDetail::NeedsChange,
            words == "does not exist",
            "{error}"
        );
    }
}

#[test]
fn a_missing_tag_needs_a_change_only_after_a_minute_and_if_no_pod_runs_it() {
    let judged = |image: &str, span: i64| {
        let problem = pulling(image, "IMAGE: not found", span);
        (problem.outlook, problem.tries)
    };
    assert_eq!(
        judged("app:1", 60),
        (OutlookDetail::Quiet, Tries::Undecided)
    );
    assert_eq!(judged("app:1", 61).0, OutlookDetail::NeedsChange);
    assert_eq!(
        judged("mirrored:1", 61),
        (OutlookDetail::Quiet, Tries::Last(at(61)))
    );
}

#[test]
fn a_command_that_crun_cannot_run_needs_a_change() {
    for error in [
        "executable file `/app` not found in $PATH: No such file or directory",
        "executable file `/app` exists but it is not executable: Operation not permitted",
        "the path `/app` is not a regular file: Operation not permitted",
    ] {
        let group = group(
            None,
            pod(workload("Pod", "p"), waiting("CreateContainerError", error)),
        );
        let problem = assess_at(0, &group, &[]).problem.unwrap();
        assert!(
            problem.outlook == OutlookDetail::NeedsChange && problem.message.contains("\"/app\""),
            "{problem:?}"
        );
    }
}

#[test]
fn the_pods_of_an_older_revision_are_never_held_against_a_newer_one() {
    let broken = pod(workload("Pod", "p-0"), waiting("InvalidImageName", ""));
    let observed = deployment("d").with("{metadata: {generation: 2, annotations: {deployment.kubernetes.io/revision: '1'}}, status: {observedGeneration: 2, updatedReplicas: 1}}");
    let problem = |kind, object: Value| {
        assess_at(0, &group(Some((kind, object)), broken.clone()), &[]).problem
    };
    assert!(
        problem(Kind::Deployment, observed.clone()).unwrap().outlook == OutlookDetail::NeedsChange
    );
    for change in [
        "metadata: {generation: 3}",
        "metadata: {annotations: {deployment.kubernetes.io/revision: '2'}}",
        "status: {updatedReplicas: 0}",
    ] {
        assert_eq!(
            problem(Kind::Deployment, observed.clone().with(change)),
            None,
            "{change}"
        );
    }
    let held_up = problem(
        Kind::StatefulSet,
        workload("StatefulSet", "p").with("status: {updateRevision: new}"),
    )
    .unwrap();
    assert!(
        held_up.outlook == OutlookDetail::NeedsOtherChange
            && held_up.fix.starts_with("kubectl delete pod p-0"),
        "{held_up:?}"
    );
}

#[test]
fn a_pod_that_is_stuck_terminating_does_not_hide_refused_creations() {
    let leaving =
        workload("Pod", "p").with(&format!("metadata: {{deletionTimestamp: '{}'}}", at(30)));
    let refused = "status: {conditions: [{type: ReplicaFailure, status: 'True', reason: FailedCreate, message: 'exceeded quota: q'}]}";
    let group = group(
        Some((Kind::ReplicaSet, workload("ReplicaSet", "r").with(refused))),
        pod(leaving, json!({})),
    );
    let cause = |second| {
        assess_at(second, &group, &[])
            .problem
            .map(|problem| problem.cause)
    };
    assert_eq!([cause(20), cause(90)], [None, Some(Cause::QuotaExceeded)]);
}

#[test]
fn what_a_runtime_quotes_of_the_environment_is_not_repeated() {
    let error = "OCI runtime create failed: invalid environment variable \"TOKEN=hunter2\\x00\"";
    let problem = assess_at(
        0,
        &group(
            None,
            pod(workload("Pod", "p"), waiting("RunContainerError", error)),
        ),
        &[],
    )
    .problem
    .unwrap();
    assert!(
        problem.cause == Cause::StartFailed && !problem.message.contains("hunter2"),
        "{problem:?}"
    );
}

pub(super) fn seen(impact: Impact, cause: Cause, affected_pods: i64) -> Observation {
    Observation {
        problem: Some(Problem {
            affected_pods,
            last_failure: Some(at(0)),
            ..Problem::new(impact, cause, "m".into(), "f".into())
        }),
        ..Observation::default()
    }
}

pub(super) fn follow(
    stored: &mut Option<DiagnosisStatus>,
    observation: &Observation,
    second: i64,
) -> bool {
    match record::next(stored.as_ref(), observation, at(second)) {
        RecordStep::Keep => return false,
        RecordStep::Change(status) | RecordStep::Evidence(status) | RecordStep::Refresh(status) => {
            *stored = Some(status)
        }
        RecordStep::Delete => *stored = None,
    }
    true
}

#[test]
fn a_workload_that_stays_broken_is_written_at_most_once_a_minute() {
    let (mut stored, mut rng) = (None, fastrand::Rng::with_seed(11));
    let writes: Vec<i64> = (0..3600)
        .filter(|second| {
            follow(
                &mut stored,
                &seen(Impact::Blocked, Cause::CrashLoop, rng.i64(1..9)),
                *second,
            )
        })
        .collect();
    let settled: Vec<&i64> = writes.iter().filter(|second| **second >= 15).collect();
    assert!(
        settled.len() > 10 && settled.windows(2).all(|pair| pair[1] - pair[0] >= 60),
        "{writes:?}"
    );
}

#[test]
fn an_oom_kill_that_the_runtime_missed_does_not_change_the_cause() {
    let mut stored = None;
    for (second, reason) in [(0, "OOMKilled"), (100, "Error"), (200, "OOMKilled")] {
        let ended = json!({"restartCount": 3, "state": {"terminated": {"reason": reason, "exitCode": 137}}});
        let problem =
            assess_at(second, &group(None, pod(workload("Pod", "p"), ended)), &[]).problem;
        assert_eq!(
            follow(
                &mut stored,
                &Observation {
                    problem,
                    ..Observation::default()
                },
                second
            ),
            second == 0
        );
    }
}

#[test]
fn recovery_keeps_ten_incidents_for_a_day() {
    let mut stored = None;
    for round in 0..15 {
        assert!(follow(
            &mut stored,
            &seen(Impact::Blocked, Cause::CrashLoop, 1),
            round * 100
        ));
        assert!(follow(
            &mut stored,
            &seen(Impact::Intermittent, Cause::CrashLoop, 1),
            round * 100 + 50
        ));
    }
    let status = stored.clone().unwrap();
    assert_eq!(
        (
            status.impact.known(),
            status.history.len(),
            status.history[0].until
        ),
        (Some(Impact::Recovered), 10, at(1450))
    );
    assert!(!follow(&mut stored, &Observation::default(), 1450 + 86_399));
    assert!(follow(&mut stored, &Observation::default(), 1450 + 86_400) && stored.is_none());
}

#[test]
fn v1alpha1_stays_readable_and_names_stay_the_same() {
    let incident = json!({"impact": "Degraded", "cause": "QuotaExceeded", "message": "m", "since": at(0), "until": at(1)});
    let stored = json!({
        "impact": "Blocked", "cause": "ImagePull", "message": "m", "fix": "f", "affectedPods": 2, "since": at(1), "updated": at(2),
        "lastFailure": at(1), "workloadGeneration": 3, "history": [incident], "stalls": [{"uid": "u", "generation": 3, "at": at(2)}],
    });
    assert_eq!(
        serde_json::to_value(serde_json::from_value::<DiagnosisStatus>(stored.clone()).unwrap())
            .unwrap(),
        stored
    );
    let name = |version: &str, kind: &str, name: &str| {
        record::object_name(&Reference::new(version, kind, name, ""))
    };
    assert_eq!(name("apps/v1", "Deployment", "api"), "deployment-api");
    assert_ne!(
        name("a.io/v1", "Service", "x"),
        name("b.io/v1", "Service", "x")
    );
    assert_eq!(name("v1", "Pod", &"n".repeat(253)).len(), 253);
}

#[test]
fn a_crashed_container_is_not_working_again_while_its_status_may_only_be_late() {
    let crash = json!({"terminated": {"exitCode": 1, "startedAt": at(-12), "finishedAt": at(-10)}});
    let restarted =
        json!({"restartCount": 2, "state": {"running": {"startedAt": at(0)}}, "lastState": crash});
    let group = group(None, pod(workload("Pod", "p"), restarted));
    let impact = |second| assess_at(second, &group, &[]).problem.unwrap().impact;
    assert_eq!(
        (impact(25), impact(40)),
        (Impact::Blocked, Impact::Intermittent)
    );
}

#[test]
fn what_a_later_release_wrote_is_kept_and_outlives_a_new_incident_as_history() {
    let earlier = json!({"impact": "Melted", "cause": "Gravity", "message": "m", "since": at(-9), "until": at(0), "depth": 3});
    for (impact, cause) in [("Blocked", "Sunspots"), ("Haunted", "CrashLoop")] {
        let written = json!({
            "impact": impact, "cause": cause, "message": "m", "fix": "f", "affectedPods": 2, "since": at(0),
            "updated": at(0), "workloadGeneration": 3, "history": [earlier], "mood": {"grim": true},
        });
        let later: DiagnosisStatus = serde_json::from_value(written.clone()).unwrap();
        assert_eq!(serde_json::to_value(&later).unwrap(), written);

        let mut stored = Some(later.clone());
        assert!(!follow(&mut stored, &Observation::default(), 86_399));
        assert!(follow(&mut stored, &Observation::default(), 86_400));
        assert_eq!(stored.unwrap().impact, Impact::Recovered);

        let mut stored = Some(later);
        assert!(follow(
            &mut stored,
            &seen(Impact::Blocked, Cause::ImagePull, 1),
            5
        ));
        let history = serde_json::to_value(stored.unwrap().history).unwrap();
        assert_eq!(
            (&history[0]["impact"], &history[0]["cause"], &history[1]),
            (&json!(impact), &json!(cause), &earlier)
        );
    }
}

#[test]
fn a_container_that_is_restarted_with_all_the_others_has_not_crashed() {
    let cause = |reason: &str| {
        let ended = json!({"restartCount": 3, "state": {"terminated": {"reason": reason, "exitCode": 137}}});
        let group = group(None, pod(workload("Pod", "p"), ended));
        assess_at(0, &group, &[]).problem.map(|it| it.cause)
    };
    assert_eq!(
        ["RestartingAllContainers", "Error"].map(cause),
        [None, Some(Cause::CrashLoop)]
    );
}

#[test]
fn an_image_volumes_pull_error_is_not_put_on_the_containers_own_image() {
    let spec = workload("Pod", "p").pod("volumes: [{name: v, image: {reference: 'model:9'}}]");
    let error = "failed to pull and unpack image \"model:9\": model:9: not found";
    let group = group(None, pod(spec, waiting("ErrImagePull", error)));
    let message = assess_at(0, &group, &[]).problem.unwrap().message;
    assert!(
        message.contains("cannot pull \"model:9\": the registry says that it does not exist"),
        "{message}"
    );
}

#[test]
fn a_failed_attach_is_awaited_but_a_failed_mount_is_not() {
    for (reason, message, expected) in [
        (
            "FailedAttachVolume",
            "Multi-Attach error for volume \"v\"",
            Outlook::Awaiting,
        ),
        (
            "FailedAttachVolume",
            "Waiting for detach for volume \"v\"",
            Outlook::Awaiting,
        ),
        (
            "FailedAttachVolume",
            "AttachVolume.Attach failed: throttled",
            Outlook::Awaiting,
        ),
        ("FailedMount", "hostPath type check failed", Outlook::Quiet),
    ] {
        let event = Event {
            about: "".into(),
            pod: None,
            container: "".into(),
            reason: reason.into(),
            message: message.into(),
            count: 4,
            first: at(0),
            last: at(30),
        };
        let spec =
            workload("Pod", "p").with(&format!("metadata: {{creationTimestamp: '{}'}}", at(0)));
        let group = group(None, pod(spec, waiting("ContainerCreating", "")));
        let problem = assess_at(30, &group, &[Arc::new(event)]).problem.unwrap();
        assert_eq!(problem.outlook(), Some(expected), "{message}");
    }
}

#[test]
fn a_probe_that_gets_404_has_its_path_in_the_cause_and_the_evidence() {
    let old = workload("Pod", "p");
    let new = old
        .clone()
        .container("readinessProbe: {httpGet: {port: 80, path: '/healthz?token=hunter2'}}");
    let past = Past {
        last_good: LastGood::Earlier(Arc::new(Comparison::of(&old, &new))),
        earlier_start: Some(1),
        ..Past::default()
    };
    let event = Event {
        about: "".into(),
        pod: None,
        container: "app".into(),
        reason: "Unhealthy".into(),
        message: "Readiness probe failed: HTTP probe failed with statuscode: 404".into(),
        count: 9,
        first: at(0),
        last: at(90),
    };
    let running = json!({"state": {"running": {"startedAt": at(0)}}});
    let group = group(None, pod(new, running));
    let problem = assess_after(past, 90, &group, &[Arc::new(event)])
        .problem
        .unwrap();
    for text in [&problem.message, problem.evidence.evidence().unwrap()] {
        assert!(
            text.contains("HTTP 404 from /healthz") && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[test]
fn advice_drops_other_parts_and_never_cuts_the_fix() {
    let (message, changes, evidence) = ("m".repeat(900), ["c".repeat(300)], "e".repeat(400));
    for (fix_bytes, labels) in [(10, 3), (400, 2), (800, 1)] {
        let fix = "f".repeat(fix_bytes);
        let text = advice(&message, &changes, Some(&evidence), &fix, 980);
        assert!(text.len() <= 980 && text.ends_with(&fix), "{text}");
        assert_eq!(text.matches(": ").count(), labels, "{text}");
    }
    let text = advice("m", &[], None, &"f".repeat(2000), 980);
    assert_eq!(text, "m. Fix: see plimsoll why");
}

#[test]
fn the_fix_in_a_failed_jobs_condition_is_kept_whole() {
    let fix = "f".repeat(500);
    let message = format!("{}. Fix: {fix}. Log: l", "m".repeat(590));
    let failed =
        json!({"type": "Failed", "status": "True", "reason": "ImagePull", "message": message});
    let mut job = workload("Job", "j");
    job["status"] = json!({"conditions": [failed]});
    let mut group = group(Some((Kind::Job, job)), pod(workload("Pod", "p"), json!({})));
    group.pods.clear();
    let problem = assess_at(0, &group, &[]).problem.unwrap();
    assert_eq!(problem.fix, fix + "; then create the Job again");
}
