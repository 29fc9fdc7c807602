//! Which pods the policy asks to protect.

use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::{GITLAB_JOB, Pod};
use crate::model::map::Labels;
use crate::model::names;
use crate::policy::{Preset, Protection};

/// Recognises the pods that run a tool's jobs. No preset matches the tool's long-running servers.
fn matches(preset: Preset, pod: &PodTraits<'_>) -> bool {
    let owned_by = |group: &str, kind: &str| pod.owner.is_some_and(|owner| owner.is(group, kind));
    // Tools copy their labels onto long-running helpers, such as Tekton's affinity assistant.
    let is_server = pod
        .owner
        .is_some_and(|owner| owner.group() == "apps" || owner.is("", "ReplicationController"));
    let label = |key: &str| pod.labels.text(key).filter(|_| !is_server);
    match preset {
        Preset::Job => owned_by("batch", "Job"),
        Preset::Tekton => {
            owned_by("tekton.dev", "TaskRun") || label("tekton.dev/taskRun").is_some()
        }
        Preset::ArgoWorkflows => {
            owned_by("argoproj.io", "Workflow") || label("workflows.argoproj.io/workflow").is_some()
        }
        Preset::RayJob => {
            pod.serves_a_ray_job || label("ray.io/originated-from-crd") == Some("RayJob")
        }
        Preset::Jobset => label("jobset.sigs.k8s.io/jobset-name").is_some(),
        Preset::Kubeflow => {
            // An MPIJob's launcher is the pod of a Job.
            pod.owner
                .is_some_and(|owner| owner.group() == "kubeflow.org" && owner.kind.ends_with("Job"))
                || label("training.kubeflow.org/job-name").is_some()
        }
        Preset::Volcano => owned_by("batch.volcano.sh", "Job") && pod.runs_to_completion,
        Preset::Spark => matches!(label("spark-role"), Some("driver" | "executor")),
        Preset::Airflow => {
            label("kubernetes_executor") == Some("True")
                || label("kubernetes_pod_operator") == Some("True")
        }
        Preset::GitlabRunner => !is_server && pod.annotations.has(GITLAB_JOB),
        Preset::Circleci => {
            label("app.kubernetes.io/managed-by") == Some("circleci-container-agent")
        }
        Preset::ActionsRunner => {
            owned_by("actions.github.com", "EphemeralRunner")
                || label("actions-ephemeral-runner") == Some("True")
        }
    }
}

/// The parts of a pod that presets and rules match on.
pub struct PodTraits<'a> {
    pub labels: &'a Labels,
    pub annotations: &'a Labels,
    pub owner: Option<&'a Reference>,
    pub runs_to_completion: bool,
    /// A RayJob is running on the pod's RayCluster. The pod itself does not show this.
    pub serves_a_ray_job: bool,
}

impl<'a> From<&'a Pod> for PodTraits<'a> {
    fn from(pod: &'a Pod) -> Self {
        Self {
            labels: &pod.labels,
            annotations: &pod.annotations,
            owner: pod.owner.as_deref(),
            runs_to_completion: pod.runs_to_completion,
            serves_a_ray_job: false,
        }
    }
}

pub fn is_wanted(pod: &PodTraits<'_>, namespace: &Labels, protection: &Protection) -> bool {
    if pod.labels.is_true(names::INTERRUPTIBLE) || namespace.is_true(names::INTERRUPTIBLE) {
        return false;
    }
    protection.presets.iter().any(|it| matches(*it, pod))
        || protection.rules.iter().any(|rule| {
            let (kind, selector) = (rule.owner_kind.as_ref(), rule.pod_selector.as_ref());
            kind.is_none_or(|kind| pod.owner.is_some_and(|owner| owner.kind == kind))
                && selector.is_none_or(|selector| selector.0.matches(pod.labels))
        })
}
