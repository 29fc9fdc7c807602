//! Ends a deploy while Helm is waiting for a hook. An interrupted Helm ignores its hooks' delete policies, and leaves
//! behind a hook that may still start, perhaps after a rollback.
//!
//! So the hook is first failed, by setting `activeDeadlineSeconds`. Helm then does what it would do after its timeout.
//! Any hook that Helm did not get to delete is deleted only after Helm has exited, because Helm 3 treats a hook that
//! disappears as one that succeeded.

use std::path::Path;

use kube::Client;
use kube::api::{ListParams, Patch};
use serde_json::json;

use super::annotations::HookCandidate;
use super::records::HookRecord;
use crate::cli::other_kind::OtherKind;
use crate::cli::output;
use crate::client::{self, ApiFailure, Object};
use crate::input::files::Input;
use crate::model::Str;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::workload::Kind;

struct LiveHook {
    object: Object,
    /// `None` unless it is a workload.
    kind: Option<Kind>,
    namespace: Str,
    uid: Str,
    label: String,
    is_finished: bool,
    policies: Vec<Str>,
}

impl LiveHook {
    async fn find(record: &HookRecord, client: &Client, namespace: &str) -> Option<Self> {
        let mut input = Input::default();
        input.add_rendered(Path::new("hook"), record.manifest.as_bytes());
        // Helm never deletes a CustomResourceDefinition, since that would delete its objects too.
        let manifest = input
            .manifests
            .first()
            .filter(|it| it.kind != "CustomResourceDefinition")?;
        let kind = OtherKind::named(client, &manifest.api_version, &manifest.kind)
            .await
            .ok()?;
        let object = kind.object(client, manifest.namespace(namespace), manifest.name());
        let HookCandidate { metadata, status } = object.get().await.ok()?;
        Some(Self {
            object,
            kind: manifest.built_in(),
            label: format!("{}/{}", manifest.kind.to_lowercase(), metadata.name),
            is_finished: status.is_finished(),
            namespace: metadata.namespace,
            uid: metadata.uid,
            policies: record.delete_policies.clone(),
        })
    }

    /// Helm's default is `before-hook-creation`.
    fn has_policy(&self, policy: &str) -> bool {
        self.policies.iter().any(|own| own == policy)
            || (self.policies.is_empty() && policy == "before-hook-creation")
    }

    /// Whether one of its containers is running. If the pods cannot be listed, it is assumed that one is.
    async fn is_running(&self) -> bool {
        let params = match self.kind {
            Some(Kind::Job) => ListParams::default()
                .labels(&format!("batch.kubernetes.io/controller-uid={}", self.uid)),
            _ => ListParams::default().fields(&format!("metadata.name={}", self.object.name)),
        };
        let client = self.object.api.clone().into_client();
        let api = client::workloads(&client, Kind::Pod, &self.namespace);
        let pods = client::list(api, params, |pod: PodObject| Pod::from(pod)).await;
        let runs = |pod: &Pod| pod.ready || !pod.images.is_empty();
        pods.ok().is_none_or(|pods| pods.iter().any(runs))
    }

    async fn delete(&self) {
        let label = &self.label;
        match self.object.delete(Some(&self.uid), None).await {
            Ok(()) => output::note(&format!("deleted the hook {label}")),
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => {
                let why = error.describe();
                output::error(&format!("cannot delete the hook {label}: {why}"));
            }
        }
    }
}

pub struct RunningHook {
    hook: LiveHook,
    /// The earlier hooks that succeeded and have the delete policy `hook-succeeded`.
    succeeded: Vec<LiveHook>,
    is_stopped: bool,
}

impl RunningHook {
    pub(super) async fn among(
        records: &[HookRecord],
        client: &Client,
        namespace: &str,
    ) -> Option<Self> {
        let running = records.iter().find(|it| it.last_run.phase == "Running")?;
        let hook = LiveHook::find(running, client, namespace).await?;
        let mut succeeded = Vec::new();
        let has_succeeded = |record: &&HookRecord| {
            record.last_run.phase == "Succeeded"
                && record.delete_policies.contains(&"hook-succeeded".into())
        };
        for record in records.iter().filter(has_succeeded) {
            succeeded.extend(LiveHook::find(record, client, namespace).await);
        }
        Some(Self {
            hook,
            succeeded,
            is_stopped: false,
        })
    }

    /// Fails the hook, and returns whether Helm will soon notice. A running hook may be halfway through a migration, so
    /// it is left to finish unless it cannot succeed or Helm's timeout would have deleted it.
    pub async fn stop(&mut self, is_doomed: bool) -> bool {
        let (hook, label) = (&self.hook, &self.hook.label);
        if !matches!(hook.kind, Some(Kind::Job | Kind::Pod)) {
            return false;
        }
        if hook.is_finished {
            return is_doomed;
        }
        if !is_doomed && !hook.has_policy("hook-failed") && hook.is_running().await {
            output::note(&format!(
                "the hook {label} is running, and is left to finish"
            ));
            return false;
        }
        let deadline = Patch::Merge(json!({"spec": {"activeDeadlineSeconds": 1}}));
        match hook.object.patch(deadline).await {
            Ok(()) => output::note(&format!(
                "failing the hook {label}, so that it cannot run later"
            )),
            Err(error) if error.is_not_found() => return true,
            Err(error) => {
                let why = error.describe();
                output::error(&format!(
                    "cannot fail the hook {label}, so it may still run later: {why}"
                ));
                return false;
            }
        }
        self.is_stopped = true;
        // Only a kubelet enforces a Pod's deadline, and this Pod may not be on a node.
        hook.kind == Some(Kind::Job)
    }

    /// Applies the delete policies after Helm has exited, and deletes a stopped hook that would block a retry.
    pub async fn clean_up(self) {
        let hook = self.hook;
        let is_in_the_way =
            !hook.has_policy("before-hook-creation") || hook.kind == Some(Kind::Pod);
        if hook.has_policy("hook-failed") || (self.is_stopped && is_in_the_way) {
            hook.delete().await;
        }
        for hook in self.succeeded {
            hook.delete().await;
        }
    }
}
