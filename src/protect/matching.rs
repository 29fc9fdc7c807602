//! Which pods the policy asks to protect.

use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::{GITLAB_JOB, Pod};
use crate::model::map::Labels;
use crate::model::names;
use crate::policy::{Preset, Protection};

/// A sign that a pod runs one of a tool's jobs. `condition` says the same in CEL.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// The group and the kind of its owner.
    Owner(&'static str, &'static str),
    /// Its owner is of this group, and of a kind that ends in `Job`.
    JobOf(&'static str),
    Label(&'static str),
    LabelIs(&'static str, &'static str),
    Annotation(&'static str),
}

/// Any one of these is enough. No preset matches the tool's long-running servers.
pub(super) fn marks(preset: Preset) -> &'static [Mark] {
    use Mark::*;
    match preset {
        Preset::Job => &[Owner("batch", "Job")],
        Preset::Tekton => &[Owner("tekton.dev", "TaskRun"), Label("tekton.dev/taskRun")],
        Preset::ArgoWorkflows => &[
            Owner("argoproj.io", "Workflow"),
            Label("workflows.argoproj.io/workflow"),
        ],
        Preset::RayJob => &[LabelIs("ray.io/originated-from-crd", "RayJob")],
        Preset::Jobset => &[Label("jobset.sigs.k8s.io/jobset-name")],
        // An MPIJob's launcher is the pod of a Job.
        Preset::Kubeflow => &[
            JobOf("kubeflow.org"),
            Label("training.kubeflow.org/job-name"),
        ],
        Preset::Volcano => &[Owner("batch.volcano.sh", "Job")],
        Preset::Spark => &[
            LabelIs("spark-role", "driver"),
            LabelIs("spark-role", "executor"),
        ],
        Preset::Airflow => &[
            LabelIs("kubernetes_executor", "True"),
            LabelIs("kubernetes_pod_operator", "True"),
        ],
        Preset::GitlabRunner => &[Annotation(GITLAB_JOB)],
        Preset::Circleci => &[LabelIs(
            "app.kubernetes.io/managed-by",
            "circleci-container-agent",
        )],
        Preset::ActionsRunner => &[
            Owner("actions.github.com", "EphemeralRunner"),
            LabelIs("actions-ephemeral-runner", "True"),
        ],
    }
}

fn matches(preset: Preset, pod: &PodTraits<'_>) -> bool {
    // Tools copy their labels onto long-running helpers, such as Tekton's affinity assistant.
    let is_server = pod
        .owner
        .is_some_and(|owner| owner.group() == "apps" || owner.is("", "ReplicationController"));
    let has = |mark: &Mark| match *mark {
        Mark::Owner(group, kind) => pod.owner.is_some_and(|owner| owner.is(group, kind)),
        Mark::JobOf(group) => pod
            .owner
            .is_some_and(|it| it.group() == group && it.kind.ends_with("Job")),
        Mark::Label(key) => pod.labels.has(key),
        Mark::LabelIs(key, value) => pod.labels.text(key) == Some(value),
        Mark::Annotation(key) => pod.annotations.has(key),
    };
    let is_marked = !is_server && marks(preset).iter().any(has);
    match preset {
        Preset::RayJob => is_marked || pod.serves_a_ray_job,
        Preset::Volcano => is_marked && pod.runs_to_completion,
        _ => is_marked,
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
