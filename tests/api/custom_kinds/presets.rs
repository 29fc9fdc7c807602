//! The pods of custom jobs are protected by default, and those of servers are not.

use serde_json::json;
use testbed::objects::{Edit, object, owned, workload};
use testbed::{eventually, path_of};

use super::samples::Sample;
use crate::case::Case;

#[test]
fn the_pods_of_training_jobs_are_protected_when_they_are_made() {
    let case = Case::new();
    for (version, kind, labels, restart, expected) in [
        ("kubeflow.org/v1", "PyTorchJob", "", "OnFailure", true),
        ("kubeflow.org/v2beta1", "MPIJob", "", "Never", true),
        ("kubeflow.org/v1", "Notebook", "", "Always", false),
        ("batch.volcano.sh/v1alpha1", "Job", "", "Never", true),
        ("batch.volcano.sh/v1alpha1", "Job", "", "Always", false),
        (
            "example.com/v1",
            "Run",
            "jobset.sigs.k8s.io/jobset-name: a",
            "Never",
            true,
        ),
        (
            "apps/v1",
            "ReplicaSet",
            "jobset.sigs.k8s.io/jobset-name: a",
            "Always",
            false,
        ),
        (
            "ray.io/v1",
            "RayCluster",
            "ray.io/originated-from-crd: RayJob",
            "Never",
            true,
        ),
        (
            "ray.io/v1",
            "RayCluster",
            "ray.io/originated-from-crd: RayService",
            "Never",
            false,
        ),
    ] {
        let owner = object(version, kind, "a").with("metadata: {uid: u}");
        let pod = owned(workload("Pod", "p"), &owner).with(&format!(
            "{{metadata: {{labels: {{{labels}}}}}, spec: {{restartPolicy: {restart}}}}}"
        ));
        let made = case.api.dry_run(&case.place(pod)).ok();
        let is_protected = made["metadata"]["labels"]["plimsoll.dev/protected"] == "true";
        assert_eq!(is_protected, expected, "{kind} {labels} {restart}");
    }
}

#[test]
fn a_ray_cluster_is_protected_only_while_a_job_is_at_work_on_it() {
    let mut case = Case::new();
    let [job, cluster] = ["RayJob", "RayCluster"].map(|kind| Sample::of(&mut case, kind));
    let [idle, busy] = ["idle", "busy"].map(|name| {
        let cluster = case.put(
            cluster
                .with(1, 1)
                .with(&format!("metadata: {{name: {name}}}")),
        );
        path_of(&case.put(owned(workload("Pod", name), &cluster)))
    });
    let job = path_of(
        &case.put(
            job.with(1, 1)
                .with("status: {jobDeploymentStatus: Running, rayClusterName: busy}"),
        ),
    );
    case.start_watcher();
    let label =
        |pod: &str| case.api.get(pod).body["metadata"]["labels"]["plimsoll.dev/protected"].take();
    eventually(
        "the job's pod is protected",
        || label(&busy),
        |label| label == "true",
    );
    case.api
        .patch(
            &job,
            &json!({"status": {"jobDeploymentStatus": "Complete"}}),
        )
        .ok();
    eventually("it is released", || label(&busy), |label| label.is_null());
    assert!(label(&idle).is_null());
}
