//! Finds a release's workloads by Helm's annotations, for a user who may not read the release records.

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;

use crate::cli::targets::{Target, TargetRole};
use crate::client::{self, ApiFailure};
use crate::model::k8s::meta::Meta;
use crate::model::k8s::release::HELM_RELEASE;
use crate::model::workload::hook::{HELM_HOOK, is_deploy_hook};
use crate::model::workload::{Kind, WorkloadStatus};

/// An object that may be a hook.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HookCandidate {
    pub metadata: Meta,
    pub status: WorkloadStatus,
}

/// Finds the workloads and running hooks of a release. Helm does not annotate hooks with their release, so they are
/// matched by label. A finished hook may belong to an earlier revision, and is left out.
pub async fn find(
    client: &Client,
    namespace: &str,
    release: &str,
) -> kube::Result<Vec<(Target, TargetRole)>> {
    let mut annotated = Vec::new();
    for kind in Kind::built_in().filter(|kind| *kind != Kind::CronJob) {
        let select = |HookCandidate { metadata, status }| {
            let is_named = |name: Option<&str>| name == Some(release);
            let is_hook = metadata
                .annotations
                .text(HELM_HOOK)
                .is_some_and(is_deploy_hook)
                && !status.is_finished()
                && ["app.kubernetes.io/instance", "release"]
                    .iter()
                    .any(|key| is_named(metadata.labels.text(key)));
            let is_member = is_named(metadata.annotations.text(HELM_RELEASE));
            let target = Target::built_in(&metadata.namespace, kind, &metadata.name);
            let role = if is_hook {
                TargetRole::Hook
            } else {
                TargetRole::Member
            };
            (metadata.owner().is_none() && (is_hook || is_member)).then_some((target, role))
        };
        // Skip the many pods that controllers own.
        let params = ListParams::default().labels("!pod-template-hash,!controller-revision-hash");
        let api = client::workloads(client, kind, namespace);
        match client::list(api, params, select).await {
            // The caches have printed a note on the kinds that may not be listed.
            Err(error) if error.is_forbidden() => {}
            listed => annotated.extend(listed?.into_iter().flatten()),
        }
    }
    Ok(annotated)
}
