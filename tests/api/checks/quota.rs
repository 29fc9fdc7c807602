//! The `quota`, `quota-remaining`, `rollout-quota` and `limit-range` checks.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, limit_range, object, quota, workload};
use testbed::{Run, eventually, path_of, times};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, verify};

fn cpus(name: &str, replicas: usize) -> Value {
    deployment(name).requests("cpu: 1").replicas(replicas)
}

#[test]
fn the_hard_limit_bounds_a_pod_and_all_replicas() {
    let case = Case::with([quota("cpu: 4")]);
    for kind in ["Deployment", "Pod", "Job"] {
        case.expect(
            &workload(kind, "api").requests("cpu: 5"),
            Deny(
                "quota",
                &["one pod needs cpu 5", "ResourceQuota \"team\" allows 4"],
            ),
        );
    }
    case.expect(
        &cpus("api", 5),
        Deny("quota", &["spec.replicas", "at most 4 replicas"]),
    );
    case.expect(&cpus("api", 4), Allow);
    case.expect(
        &workload("Job", "crunch")
            .requests("cpu: 1")
            .with("spec: {parallelism: 8}"),
        Warn("quota", &["4 at a time"]),
    );
    case.expect(
        &workload("Job", "crunch")
            .requests("cpu: 1")
            .with("spec: {parallelism: 8, completions: 3}"),
        Allow,
    );
}

#[test]
fn quota_that_another_deployment_uses_is_not_available() {
    let mut case = Case::with([quota("requests.cpu: 4"), cpus("other", 3)]);
    case.await_used("requests.cpu", "3");
    case.expect(
        &cpus("api", 2),
        Deny(
            "quota-remaining",
            &["has 1 of 4 left", "Deployment \"other\" holds 3"],
        ),
    );
    case.expect(&cpus("api", 1), Allow);
    case.expect(
        &workload("Job", "crunch").requests("cpu: 2"),
        Warn("quota-remaining", &[]),
    );
    let pod = case.place(workload("Pod", "bare").requests("cpu: 2"));
    let reply = case.api.dry_run(&pod);
    assert!(
        reply.code == 403
            && reply.message().contains("exceeded quota")
            && reply.warnings.is_empty(),
        "{reply:?}"
    );
    case.plimsoll("check --strict -f -")
        .feed(pod.to_string())
        .shows(0, &[]);

    // Quota counts as free as soon as the other Deployment is scaled down, before its pods are gone.
    case.api.apply(&case.place(cpus("other", 1))).ok();
    assert!(case.api.dry_run(&case.place(cpus("api", 3))).is_ok());
}

#[test]
fn quota_that_job_pods_or_terminating_pods_use_will_become_free() {
    let mut case = Case::new();
    let leaving =
        |replicas: usize| cpus("leaving", replicas).pod("terminationGracePeriodSeconds: 600");
    case.given([
        quota("cpu: 4"),
        workload("Job", "crunch")
            .requests("cpu: 1")
            .with("spec: {parallelism: 2}"),
        leaving(1),
    ]);
    case.await_used("cpu", "3");
    case.expect(&cpus("api", 3), Warn("quota-remaining", &["wait"]));

    // With no kubelet, a pod that has a node stays terminating.
    eventually(
        "the pods have nodes",
        || {
            case.api
                .list(&case.path("", "pods?fieldSelector=spec.nodeName!="))
        },
        |pods| pods.len() == 3,
    );
    case.put(leaving(0));
    let is_terminating = |pod: &Value| !pod["metadata"]["deletionTimestamp"].is_null();
    eventually(
        "a pod is terminating",
        || case.api.list(&case.path("", "pods")),
        |pods| pods.iter().any(is_terminating),
    );
    case.expect(&cpus("api", 4), Warn("quota-remaining", &[]));
}

#[test]
fn an_update_does_not_compete_with_its_own_pods() {
    let mut case = Case::with([quota("cpu: 3"), cpus("api", 3)]);
    case.await_used("cpu", "3");
    case.expect(&cpus("api", 3), Allow);
    case.expect(
        &cpus("api", 3).container("image: new"),
        Warn("rollout-quota", &["takes cpu to 4", "maxUnavailable"]),
    );
    case.expect(
        &cpus("api", 3).container("env: [{name: A, value: b}]"),
        Warn("rollout-quota", &[]),
    );
    case.expect(
        &cpus("api", 3)
            .container("image: new")
            .with("spec: {strategy: {rollingUpdate: {maxUnavailable: 1}}}"),
        Allow,
    );
}

#[test]
fn a_quota_demands_values_that_a_limit_range_can_supply() {
    let mut case = Case::with([
        quota("limits.memory: 4Gi"),
        object("v1", "LimitRange", "empty").with("spec: {}"),
    ]);
    let api = deployment("api")
        .limits("memory: 1Gi")
        .pod("initContainers: [{name: setup, image: x}]");
    case.expect(
        &api,
        Deny(
            "quota",
            &[
                "init container \"setup\" has no memory limit",
                "initContainers[0].resources.limits.memory",
            ],
        ),
    );
    case.put(limit_range("default: {memory: 256Mi}"));
    case.expect(&api, Allow);
}

#[test]
fn a_scoped_quota_binds_only_its_scope() {
    let mut case = Case::new();
    let class =
        |name: &str| object("scheduling.k8s.io/v1", "PriorityClass", name).with("value: 10");
    let for_high = quota("cpu: 1").with("spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}");
    let for_idlers =
        quota("pods: 1").with("{metadata: {name: idlers}, spec: {scopes: [BestEffort]}}");
    let for_mortals =
        quota("cpu: 1").with("{metadata: {name: mortals}, spec: {scopes: [Terminating]}}");
    case.given([class("high"), for_high, for_idlers, for_mortals]);
    case.expect(&cpus("api", 3), Allow);
    case.expect(
        &cpus("api", 3).pod("priorityClassName: high"),
        Deny("quota", &["\"team\""]),
    );
    case.expect(
        &deployment("api").replicas(2),
        Deny("quota", &["\"idlers\""]),
    );
    let job = workload("Job", "crunch").requests("cpu: 2");
    case.expect(&job.clone().with("spec: {activeDeadlineSeconds: 9}"), Allow);
    case.expect(
        &job.pod("activeDeadlineSeconds: 9"),
        Deny("quota", &["\"mortals\""]),
    );
    case.given([class("high").with("globalDefault: true")]);
    case.expect(&cpus("api", 3), Deny("quota", &["\"team\""]));
}

#[test]
fn a_limit_range_can_make_every_pod_invalid() {
    let mut case = Case::with([limit_range(
        "default: {cpu: 500m}, max: {memory: 1Gi}, min: {cpu: 10m}, maxLimitRequestRatio: {memory: 2}",
    )]);
    case.expect(
        &deployment("api").requests("cpu: 1"),
        Deny("limit-range", &["LimitRange \"bounds\"", "limit of 500m"]),
    );
    case.expect(&deployment("api").requests("cpu: 500m"), Allow);
    case.expect(
        &deployment("api").requests("cpu: 1m"),
        Deny("limit-range", &["at least 10m"]),
    );
    case.expect(
        &deployment("api").limits("memory: 2Gi"),
        Deny("limit-range", &["at most 1Gi"]),
    );
    case.expect(
        &deployment("api").requests("memory: 100Mi"),
        Deny("limit-range", &["2 times"]),
    );

    // Kubernetes does not define which of two defaults wins, so a denial must hold for both.
    case.given([
        limit_range("default: {cpu: 2}, defaultRequest: {cpu: 100m}")
            .with("metadata: {name: rival}"),
    ]);
    case.expect(
        &deployment("api").requests("cpu: 1"),
        Warn("limit-range", &[]),
    );
    case.expect(
        &deployment("api").requests("cpu: 3"),
        Deny("limit-range", &[]),
    );
}

#[test]
fn scaling_is_judged_for_people_and_not_for_the_autoscaler() {
    let mut case = Case::with([quota("cpu: 4"), cpus("api", 2)]);
    case.kubectl("scale deploy/api --replicas=5", &Value::Null)
        .shows(1, &["[quota]", "5 pods need cpu 5"]);
    case.kubectl("scale deploy/api --replicas=3", &Value::Null)
        .shows(0, &[]);
    let target = "spec: {minReplicas: 6, maxReplicas: 6, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}}";
    case.put(object("autoscaling/v2", "HorizontalPodAutoscaler", "api").with(target));
    eventually(
        "the HPA has scaled it",
        || case.api.get(&case.path("apps/v1", "deployments/api")).body,
        |api| api["spec"]["replicas"] == 6,
    );
}

#[test]
fn a_quota_raised_a_moment_ago_counts() {
    let case = Case::with([quota("requests.example.com/token: 1")]);
    // Each CronJob fits only the quota that is applied just before it.
    let needy = |round: usize| {
        workload("CronJob", &format!("c{round}")).limits(&format!("example.com/token: {round}"))
    };
    let rounds = times(30, 100);
    let items: Vec<Value> = (2..rounds + 2)
        .flat_map(|round| {
            [
                quota(&format!("requests.example.com/token: {round}")),
                needy(round),
            ]
        })
        .collect();
    let outcome = case
        .kubectl(
            "apply --validate=false --openapi-patch=false -f -",
            &json!({"apiVersion": "v1", "kind": "List", "items": items}),
        )
        .shows(0, &[]);
    assert_eq!(outcome.stdout.matches(" created").count(), rounds);
    case.expect(&needy(rounds + 2), Deny("quota", &[]));
}

#[test]
fn a_release_that_renames_its_deployment_passes() {
    let case = Case::with([quota("cpu: 4")]);
    let scratch = &case.plane.scratch;
    scratch.write(
        "shop/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    let upgrade = |name: &str, replicas: usize| {
        scratch.write("shop/templates/all.yaml", cpus(name, replicas).to_string());
        case.plane
            .helm(&format!(
                "upgrade --install shop {} -n {}",
                scratch.path("shop"),
                case.namespace
            ))
            .run()
    };
    upgrade("old", 3).shows(0, &[]);
    case.await_pods(3);
    let renamed = cpus("new", 2).with("metadata: {annotations: {meta.helm.sh/release-name: shop}}");
    eventually(
        "the quota is seen as used",
        || case.api.dry_run(&case.place(renamed.clone())),
        |reply| !reply.warnings.is_empty(),
    );
    case.expect(&renamed, Warn("quota-remaining", &[]));
    upgrade("new", 2).shows(0, &["quota-remaining"]);
}

#[test]
fn a_resize_is_judged() {
    if !testbed::is_at_least(33) {
        return eprintln!("NOT RUN: this Kubernetes has no resize subresource");
    }
    let mut case = Case::new();
    let pod = case.place(workload("Pod", "api").requests("cpu: 1"));
    case.given([pod.clone()]);
    let resize = |cpu: &str| {
        let patch = json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}});
        case.api.send(
            "PATCH",
            &(path_of(&pod) + "/resize?dryRun=All"),
            "application/strategic-merge-patch+json",
            &patch,
        )
    };
    verify(&resize("500"), Deny("node-size", &["500m"]));
    verify(&resize("2"), Allow);
}
