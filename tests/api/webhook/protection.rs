//! Which pods the webhook protects when they are created.

use serde_json::Value;
use testbed::objects::{Edit, object, workload};
use testbed::{eventually, path_of};

use crate::case::Case;

const ALL_PRESETS: &str = "protect: {presets: [job, tekton, argo-workflows, spark, airflow, gitlab-runner, circleci, actions-runner]}";

fn pod(owner: Option<(&str, &str)>, metadata: &str) -> Value {
    let owners = owner.map(|(version, kind)| {
        format!("{{apiVersion: {version}, kind: {kind}, name: x, uid: u, controller: true}}")
    });
    workload("Pod", "p").with(&format!(
        "metadata: {{ownerReferences: [{}], {metadata}}}",
        owners.unwrap_or_default()
    ))
}

fn is_protected(case: &Case, pod: &Value) -> bool {
    let meta = case.api.dry_run(&case.place(pod.clone())).ok()["metadata"].take();
    let parts = [
        meta["labels"]["plimsoll.dev/protected"] == "true",
        meta["annotations"]["karpenter.sh/do-not-disrupt"] == "true",
        meta["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false",
        meta["annotations"]["descheduler.alpha.kubernetes.io/prefer-no-eviction"] == "true",
    ];
    assert!(parts.iter().all(|part| *part == parts[0]), "{meta}");
    parts[0]
}

/// The API server learns a moment after the webhook which pods a new policy needs it to send.
fn await_protection(case: &Case, pod: &Value) {
    eventually("it is protected", || is_protected(case, pod), |is| *is);
}

#[test]
fn each_preset_matches_the_tools_work_and_not_its_servers() {
    let server = Some(("apps/v1", "ReplicaSet"));
    let presets = [
        (
            "job",
            pod(Some(("batch/v1", "Job")), "labels: {job-name: x}"),
            pod(Some(("example.com/v1", "Job")), "labels: {job-name: x}"),
        ),
        (
            "tekton",
            pod(
                Some(("tekton.dev/v1", "TaskRun")),
                "labels: {tekton.dev/taskRun: x, app.kubernetes.io/managed-by: tekton-pipelines}",
            ),
            pod(
                Some(("apps/v1", "StatefulSet")),
                "labels: {tekton.dev/pipelineRun: x, app.kubernetes.io/component: affinity-assistant}",
            ),
        ),
        (
            "argo-workflows",
            pod(
                Some(("argoproj.io/v1alpha1", "Workflow")),
                "labels: {workflows.argoproj.io/workflow: x, workflows.argoproj.io/completed: 'false'}",
            ),
            pod(server, "labels: {app: workflow-controller}"),
        ),
        (
            "spark",
            pod(None, "labels: {spark-role: driver, spark-app-selector: x}"),
            pod(server, "labels: {app.kubernetes.io/name: spark-operator}"),
        ),
        (
            "spark",
            pod(
                Some(("v1", "Pod")),
                "labels: {spark-role: executor, spark-exec-id: '1'}",
            ),
            pod(
                Some(("apps/v1", "StatefulSet")),
                "labels: {spark-role: worker}",
            ),
        ),
        (
            "airflow",
            pod(
                None,
                "labels: {kubernetes_executor: 'True', dag_id: d, task_id: t}",
            ),
            pod(server, "labels: {tier: airflow, component: scheduler}"),
        ),
        (
            "airflow",
            pod(None, "labels: {kubernetes_pod_operator: 'True', dag_id: d}"),
            pod(
                Some(("apps/v1", "StatefulSet")),
                "labels: {tier: airflow, component: worker}",
            ),
        ),
        (
            "gitlab-runner",
            pod(
                None,
                "annotations: {job.runner.gitlab.com/id: '7', project.runner.gitlab.com/id: '1'}",
            ),
            pod(server, "labels: {app: gitlab-runner}"),
        ),
        (
            "circleci",
            pod(
                None,
                "labels: {app.kubernetes.io/managed-by: circleci-container-agent}",
            ),
            pod(
                server,
                "labels: {app.kubernetes.io/name: container-agent, app.kubernetes.io/managed-by: Helm}",
            ),
        ),
        (
            "actions-runner",
            pod(
                Some(("actions.github.com/v1alpha1", "EphemeralRunner")),
                "labels: {actions-ephemeral-runner: 'True', actions.github.com/scale-set-name: x}",
            ),
            pod(
                Some(("actions.github.com/v1alpha1", "AutoscalingListener")),
                "labels: {actions.github.com/scale-set-name: x}",
            ),
        ),
    ];
    let mut case = Case::new();
    for (preset, work, _) in &presets {
        assert_eq!(
            is_protected(&case, work),
            ["job", "tekton", "argo-workflows"].contains(preset),
            "{preset} by default"
        );
    }
    case.policy(ALL_PRESETS);
    await_protection(&case, &presets[3].1);
    for (preset, work, server) in &presets {
        assert!(
            is_protected(&case, work) && !is_protected(&case, server),
            "{preset}"
        );
    }
}

#[test]
fn rules_overrides_and_opting_out_decide_the_rest() {
    let mut case = Case::new();
    let job_pod = |metadata: &str| pod(Some(("batch/v1", "Job")), metadata);
    assert!(is_protected(&case, &job_pod("labels: null")));
    assert!(!is_protected(
        &case,
        &job_pod("labels: {plimsoll.dev/interruptible: 'true'}")
    ));
    let own_choice = case
        .api
        .dry_run(&case.place(job_pod(
            "annotations: {karpenter.sh/do-not-disrupt: 'false'}",
        )))
        .ok();
    assert_eq!(
        own_choice["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"],
        "false"
    );

    case.policy(
        "protect: {rules: [{ownerKind: Backup, podSelector: {matchLabels: {size: large}}}]}\n\
         overrides: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}, protect: {presets: []}}]",
    );
    let backup = Some(("example.com/v1", "Backup"));
    await_protection(&case, &pod(backup, "labels: {size: large}"));
    assert!(
        !is_protected(&case, &pod(backup, "labels: {size: small}"))
            && !is_protected(&case, &pod(None, "labels: {size: large}"))
    );
    assert!(!is_protected(&case, &job_pod("namespace: default")));

    case.api
        .apply(
            &object("v1", "Namespace", &case.namespace)
                .with("metadata: {labels: {plimsoll.dev/interruptible: 'true'}}"),
        )
        .ok();
    case.restart_webhook();
    assert!(!is_protected(&case, &job_pod("")));
}

#[test]
fn a_cron_jobs_pod_is_protected_and_never_gets_a_second_budget() {
    let mut case = Case::new();
    case.policy("protect: {blockDrain: true}");
    case.start_watcher();
    let budget = case.path("policy/v1", "poddisruptionbudgets/plimsoll-protected");
    case.put(workload("CronJob", "nightly"));
    assert_eq!(case.api.get(&budget).code, 404);
    case.kubectl("create job run --from=cronjob/nightly", &Value::Null)
        .shows(0, &[]);
    let pod = case
        .await_pods(1)
        .remove(0)
        .with("{apiVersion: v1, kind: Pod}");
    assert_eq!(pod["metadata"]["labels"]["plimsoll.dev/protected"], "true");
    let state = |case: &Case| {
        (
            case.api.get(&budget).code,
            case.api.get(&path_of(&pod)).body["metadata"]["labels"]["plimsoll.dev/block-drain"]
                == "true",
        )
    };
    eventually(
        "it has Plimsoll's budget",
        || state(&case),
        |state| *state == (200, true),
    );

    case.put(
        object("policy/v1", "PodDisruptionBudget", "theirs")
            .with("spec: {minAvailable: 1, selector: {}}"),
    );
    eventually(
        "it has only the other one",
        || state(&case),
        |state| *state == (404, false),
    );
}
