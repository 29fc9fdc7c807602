//! Finding a release's workloads by Helm's annotations, for a user who may not read its records.

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;

use crate::cli::targets::Target;
use crate::client::{self, ApiFailure};
use crate::model::k8s::meta::Meta;
use crate::model::k8s::release::HELM_RELEASE;
use crate::model::workload::{Kind, WorkloadStatus};

pub const HOOK: &str = "helm.sh/hook";

/// An object that may be a hook.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HookCandidate {
    pub metadata: Meta,
    pub status: WorkloadStatus,
}

/// Whether the value of `helm.sh/hook` names an event of an install, an upgrade or a rollback.
pub fn is_deploy_hook(events: &str) -> bool {
    events.split(',').any(|event| {
        ["-install", "-upgrade", "-rollback"]
            .iter()
            .any(|end| event.trim().ends_with(end))
    })
}

/// Gives each workload, and whether it is a hook. Helm annotates what it applies, but not hooks. A hook
/// that is over may be an earlier revision's, and is left out.
pub async fn find(
    client: &Client,
    namespace: &str,
    release: &str,
) -> kube::Result<Vec<(Target, bool)>> {
    let mut marked = Vec::new();
    for kind in Kind::built_in().filter(|kind| *kind != Kind::CronJob) {
        let is_hook = |HookCandidate { metadata, status }| {
            let is_named = |name: Option<&str>| name == Some(release);
            let is_hook = metadata.annotations.text(HOOK).is_some_and(is_deploy_hook)
                && !status.is_finished()
                && ["app.kubernetes.io/instance", "release"]
                    .iter()
                    .any(|key| is_named(metadata.labels.text(key)));
            let is_member = is_named(metadata.annotations.text(HELM_RELEASE));
            let target = Target::built_in(&metadata.namespace, kind, &metadata.name);
            (metadata.owner().is_none() && (is_hook || is_member)).then_some((target, is_hook))
        };
        // Pods are many, and the controllers label theirs.
        let params = ListParams::default().labels("!pod-template-hash,!controller-revision-hash");
        let listed =
            client::list(client::workloads(client, kind, namespace), params, is_hook).await;
        match listed {
            // The cache has said so already.
            Err(error) if error.is_forbidden() => {}
            listed => marked.extend(listed?.into_iter().flatten()),
        }
    }
    Ok(marked)
}
