//! Ending a deploy while Helm waits for a hook. An interrupted Helm skips its hooks' delete policies,
//! and leaves a hook that may still start, perhaps after a rollback.
//!
//! So the hook is first made to fail, by a deadline that has passed. Helm then does by itself all that
//! it does after its own timeout. What an interrupt keeps it from deleting is deleted once it has
//! ended, and never sooner: Helm 3 takes a hook that vanishes for one that has succeeded.

use std::path::Path;

use kube::Client;
use kube::api::{ListParams, Patch};
use serde_json::json;

use super::marks::HookCandidate;
use super::records::HookRecord;
use crate::cli::other_kind::OtherKind;
use crate::cli::output;
use crate::client::{self, ApiFailure, Object};
use crate::input::files::Input;
use crate::model::Str;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::workload::Kind;

/// A hook as the cluster has it.
struct LiveHook {
    object: Object,
    /// `None` unless it is a workload.
    kind: Option<Kind>,
    namespace: Str,
    uid: Str,
    label: String,
    has_ended: bool,
    policies: Vec<Str>,
}

impl LiveHook {
    async fn find(record: &HookRecord, client: &Client, namespace: &str) -> Option<Self> {
        let mut input = Input::default();
        input.add_rendered(Path::new("hook"), record.manifest.as_bytes());
        // Helm never deletes a CustomResourceDefinition, which would take its objects along.
        let manifest = input
            .manifests
            .first()
            .filter(|it| it.kind != "CustomResourceDefinition")?;
        let kind = OtherKind::named(client, &manifest.api_version, &manifest.kind)
            .await
            .ok()?;
        let object = kind.object(client, manifest.namespace(namespace), manifest.name());
        let HookCandidate {
            metadata: meta,
            status,
        } = object.get().await.ok()?;
        Some(Self {
            object,
            kind: manifest.built_in(),
            label: format!("{}/{}", manifest.kind.to_lowercase(), meta.name),
            has_ended: status.is_finished(),
            namespace: meta.namespace,
            uid: meta.uid,
            policies: record.delete_policies.clone(),
        })
    }

    /// Helm's default is `before-hook-creation`.
    fn has_policy(&self, policy: &str) -> bool {
        self.policies.iter().any(|own| own == policy)
            || (self.policies.is_empty() && policy == "before-hook-creation")
    }

    /// Whether one of its containers runs now, or may.
    async fn is_at_work(&self) -> bool {
        let params = match self.kind {
            Some(Kind::Job) => ListParams::default()
                .labels(&format!("batch.kubernetes.io/controller-uid={}", self.uid)),
            _ => ListParams::default().fields(&format!("metadata.name={}", self.object.name)),
        };
        let api = client::workloads(
            &self.object.api.clone().into_client(),
            Kind::Pod,
            &self.namespace,
        );
        let pods = client::list(api, params, |pod: PodObject| Pod::from(pod)).await;
        let runs = |pod: &Pod| pod.ready || !pod.images.is_empty();
        pods.ok().is_none_or(|pods| pods.iter().any(runs))
    }

    async fn delete(&self) {
        match self.object.delete(Some(&self.uid), None).await {
            Ok(()) => output::note(&format!("deleted the hook {}", self.label)),
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => output::error(&format!(
                "cannot delete the hook {}: {}",
                self.label,
                error.describe()
            )),
        }
    }
}

pub struct RunningHook {
    hook: LiveHook,
    /// The hooks before it that Helm deletes once they have succeeded.
    spent: Vec<LiveHook>,
    is_stopped: bool,
}

impl RunningHook {
    pub(super) async fn among(
        records: &[HookRecord],
        client: &Client,
        namespace: &str,
    ) -> Option<Self> {
        let running = records.iter().find(|it| it.last_run.phase == "Running")?;
        let (hook, mut spent) = (
            LiveHook::find(running, client, namespace).await?,
            Vec::new(),
        );
        let is_spent = |record: &&HookRecord| {
            record.last_run.phase == "Succeeded"
                && record.delete_policies.contains(&"hook-succeeded".into())
        };
        for record in records.iter().filter(is_spent) {
            spent.extend(LiveHook::find(record, client, namespace).await);
        }
        Some(Self {
            hook,
            spent,
            is_stopped: false,
        })
    }

    /// Makes it fail, and tells whether Helm will soon see that. One that is at work, such as a migration
    /// that is half done, is left to finish unless it `is_doomed` or Helm's own timeout would delete it.
    pub async fn stop(&mut self, is_doomed: bool) -> bool {
        let hook = &self.hook;
        if !matches!(hook.kind, Some(Kind::Job | Kind::Pod)) {
            return false;
        }
        if hook.has_ended {
            return is_doomed;
        }
        if !is_doomed && !hook.has_policy("hook-failed") && hook.is_at_work().await {
            output::note(&format!(
                "the hook {} is running, and is left to finish",
                hook.label
            ));
            return false;
        }
        let deadline = Patch::Merge(json!({"spec": {"activeDeadlineSeconds": 1}}));
        match hook.object.patch(deadline).await {
            Ok(()) => output::note(&format!(
                "failing the hook {}, so that it cannot run later",
                hook.label
            )),
            Err(error) if error.is_not_found() => return true,
            Err(error) => {
                output::error(&format!(
                    "the hook {} may still run later: {}",
                    hook.label,
                    error.describe()
                ));
                return false;
            }
        }
        self.is_stopped = true;
        // Only a kubelet fails a Pod, and this one may have none.
        hook.kind == Some(Kind::Job)
    }

    /// For when Helm has ended. It also deletes a hook that was stopped here and would block a retry.
    pub async fn tidy_up(self) {
        let Self {
            hook,
            spent,
            is_stopped,
        } = self;
        let is_in_the_way =
            !hook.has_policy("before-hook-creation") || hook.kind == Some(Kind::Pod);
        if hook.has_policy("hook-failed") || (is_stopped && is_in_the_way) {
            hook.delete().await;
        }
        for hook in spent {
            hook.delete().await;
        }
    }
}
