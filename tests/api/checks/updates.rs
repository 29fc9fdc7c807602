//! Updates to existing workloads, inactive workloads, and requests that the webhook never sees.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, workload};
use testbed::{Run, eventually, path_of};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, verify};

fn oversized() -> Value {
    deployment("api").requests("cpu: 64").replicas(2)
}

#[test]
fn an_existing_oversized_workload_can_be_edited_scaled_down_and_deleted() {
    let mut case = Case::new();
    for cpu in ["64", "10M"] {
        let old = case.place(
            oversized()
                .requests(&format!("cpu: {cpu}"))
                .with("metadata: {finalizers: [example.com/hold]}"),
        );
        let path = path_of(&old);
        case.put(old.clone());
        let pods = case.await_pods(2);
        case.expect(&old.clone().with("metadata: {labels: {team: a}}"), Allow);
        case.expect(&old.replicas(1), Allow);
        verify(
            &case
                .api
                .patch(&format!("{path}/scale"), &json!({"spec": {"replicas": 1}})),
            Allow,
        );
        let pod = case.path(
            "",
            &format!(
                "pods/{}?dryRun=All",
                pods[0]["metadata"]["name"].as_str().unwrap()
            ),
        );
        assert!(matches!(
            case.api
                .patch(&pod, &json!({"metadata": {"labels": {"a": "b"}}}))
                .code,
            200 | 404
        ));
        verify(&case.api.delete(&path), Allow);
        verify(
            &case
                .api
                .patch(&path, &json!({"metadata": {"finalizers": null}})),
            Allow,
        );
        case.await_pods(0);
    }
    assert_eq!(
        case.webhook
            .as_ref()
            .unwrap()
            .metric(&["plimsoll_findings_total"]),
        0.0
    );
}

#[test]
fn an_update_is_denied_only_if_it_makes_things_worse() {
    let case = Case::with([oversized()]);
    case.expect(
        &oversized().container("image: new"),
        Warn("node-size", &["no better before"]),
    );
    case.expect(&oversized().requests("cpu: 32"), Warn("node-size", &[]));
    case.expect(&oversized().requests("cpu: 65"), Deny("node-size", &[]));
    case.expect(
        &oversized().requests("memory: 1Ti"),
        Deny("node-size", &["memory"]),
    );
}

#[test]
fn an_inactive_workload_is_judged_when_it_is_turned_on() {
    let mut case = Case::new();
    let job = || workload("Job", "crunch").requests("cpu: 64");
    case.expect(
        &job().with("spec: {suspend: true}"),
        Warn("node-size", &["suspended"]),
    );
    if testbed::is_at_least(32) {
        case.expect(
            &job().with("spec: {managedBy: kueue.x-k8s.io/multikueue}"),
            Warn("node-size", &["another controller"]),
        );
    }
    case.expect(
        &job().pod("schedulerName: volcano"),
        Warn("node-size", &["scheduler"]),
    );
    case.expect(
        &job().with("spec: {suspend: true}").requests("cpu: 10M"),
        Deny("node-size", &[]),
    );
    case.expect(
        &workload("CronJob", "nightly")
            .requests("cpu: 64")
            .with("spec: {suspend: true}"),
        Warn("node-size", &[]),
    );
    case.expect(
        &oversized().replicas(0),
        Warn("node-size", &["no replicas"]),
    );

    let gated = case.place(
        workload("Pod", "gated")
            .requests("cpu: 64")
            .pod("schedulingGates: [{name: wait}]"),
    );
    case.expect(&gated, Warn("node-size", &["gates"]));
    case.given([
        job().with("spec: {suspend: true}"),
        oversized().replicas(0),
        gated.clone(),
    ]);
    case.expect(
        &job().with("spec: {suspend: false}"),
        Deny("node-size", &[]),
    );
    case.kubectl("scale deploy/api --replicas=1", &Value::Null)
        .shows(1, &["[node-size]"]);
    verify(
        &case.api.patch(
            &path_of(&gated),
            &json!({"spec": {"schedulingGates": null}}),
        ),
        Deny("node-size", &[]),
    );
}

#[test]
fn a_denial_or_a_dry_run_changes_nothing() {
    let case = Case::new();
    let (good, path) = (
        deployment("api").requests("cpu: 1"),
        case.path("apps/v1", "deployments/api"),
    );
    case.kubectl("apply --dry-run=server -f -", &oversized())
        .shows(1, &["[node-size]"]);
    case.kubectl("apply --dry-run=server -f -", &good)
        .shows(0, &[]);
    assert_eq!(case.api.get(&path).code, 404);
    case.kubectl("apply -f -", &good).shows(0, &[]);
    let before = case.api.get(&path).ok();
    case.kubectl("apply --force -f -", &oversized())
        .shows(1, &["[node-size]"]);
    let after = case.api.get(&path).ok();
    assert_eq!(
        (&after["metadata"]["uid"], &after["spec"]),
        (&before["metadata"]["uid"], &before["spec"])
    );
}

#[test]
fn a_job_can_be_applied_again_since_only_its_pods_are_changed() {
    let case = Case::new();
    let job = workload("Job", "by-kubectl");
    case.kubectl("apply -f -", &job).shows(0, &["created"]);
    case.kubectl("apply -f -", &job).shows(0, &["unchanged"]);
    assert_eq!(case.kubectl("diff -f -", &job).shows(0, &[]).stdout, "");
    let scratch = &case.plane.scratch;
    scratch.write(
        "jobs/Chart.yaml",
        "{apiVersion: v2, name: jobs, version: 1.0.0}",
    );
    scratch.write(
        "jobs/templates/job.yaml",
        workload("Job", "by-helm").to_string(),
    );
    for _ in 0..2 {
        case.plane
            .helm(&format!(
                "upgrade --install jobs {} -n {}",
                scratch.path("jobs"),
                case.namespace
            ))
            .succeed();
    }
    assert!(
        case.await_pods(2)
            .iter()
            .all(|pod| pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true")
    );
    assert!(
        case.api
            .list(&case.path("batch/v1", "jobs"))
            .iter()
            .all(|job| !job.to_string().contains("karpenter"))
    );
}

#[test]
fn no_call_is_made_for_kube_system_plimsoll_itself_or_controllers() {
    let mut case = Case::new();
    case.webhook = None;
    for namespace in ["kube-system", "plimsoll"] {
        verify(&case.api.dry_run(&oversized().within(namespace)), Allow);
    }
    assert_eq!(case.api.dry_run(&case.place(oversized())).code, 500);
    case.put(oversized());
    case.await_pods(2);
    verify(
        &case.api.patch(
            &case.path("apps/v1", "deployments/api/scale"),
            &json!({"spec": {"replicas": 0}}),
        ),
        Allow,
    );
}

#[test]
fn an_allowed_request_makes_no_api_call() {
    let case = Case::with([testbed::objects::quota("cpu: 4")]);
    // With the webhook's rights gone, any API call would fail and show as a warning.
    let binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/plimsoll-webhook";
    let subjects = case.api.get(binding).ok()["subjects"].take();
    case.api.patch(binding, &json!({"subjects": []})).ok();
    let over = case.place(deployment("api").requests("cpu: 5"));
    let unconfirmed = eventually(
        "the rights are gone",
        || case.api.dry_run(&over),
        |reply| reply.is_ok(),
    );
    let allowed = case
        .api
        .dry_run(&case.place(deployment("api").requests("cpu: 4")));
    case.api.patch(binding, &json!({"subjects": subjects})).ok();
    verify(&unconfirmed, Warn("quota", &["could not be confirmed"]));
    verify(&allowed, Allow);
}
