//! How each tool marks the pods that do its work. None of these marks is on the tool's own servers.

use super::Identity;
use crate::model::pod::GITLAB_JOB;
use crate::policy::Preset;

pub fn matches(preset: Preset, pod: &Identity<'_>) -> bool {
    let owned_by = |group: &str, kind: &str| pod.owner.is_some_and(|owner| owner.is(group, kind));
    // Tools copy their labels onto helpers that last, such as Tekton's affinity assistant.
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
