//! Reads a request as a change to what running workloads depend on.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::kinds::workloads::held_pods::HeldPods;
use crate::cache::{Key, Stores, WatchedKind, watched};
use crate::model::k8s::meta::Head;
use crate::model::k8s::release::Release;
use crate::model::workload::Workload;
use crate::model::workload::uses::{Use, Used, keys_of};
use crate::webhook::request::{Request, Unclear};

/// Secrets are not among them, because a review would carry their contents.
pub const KINDS: [&str; 5] = [
    "ResourceQuota",
    "LimitRange",
    "ConfigMap",
    "ServiceAccount",
    "PersistentVolumeClaim",
];

/// The field managers of Helm, Argo CD and Flux. They write a release's quotas and ConfigMaps before its workloads.
const DEPLOY_TOOLS: [&str; 4] = [
    "helm",
    "argocd-controller",
    "helm-controller",
    "kustomize-controller",
];

pub struct ClusterChange {
    key: Key,
    effect: ChangeEffect,
    /// The release that a deploy tool is applying. Its workloads may be about to change too.
    release: Release,
}

enum ChangeEffect {
    /// The new version of a quota, without its status.
    SetsQuota(Value),
    SetsLimitRange(Value),
    DeletesLimitRange,
    Deletes(Used),
    RemovesKeys(BTreeSet<String>),
}

impl ClusterChange {
    /// `None` if the request cannot strand anything.
    pub fn of(request: &Request<'_>) -> Result<Option<Self>, Unclear> {
        let [old, mut new] = request.before_and_after()?;
        let Head { metadata } = Head::deserialize(if new.is_null() { &old } else { &new })?;
        let effect = match (request.kind.kind.as_str(), new.as_object_mut()) {
            ("ResourceQuota", Some(fields)) => {
                fields.remove("status");
                Some(ChangeEffect::SetsQuota(new))
            }
            ("LimitRange", Some(_)) => Some(ChangeEffect::SetsLimitRange(new)),
            ("LimitRange", None) => Some(ChangeEffect::DeletesLimitRange),
            ("ConfigMap", Some(_)) => {
                let removed = &keys_of(&old) - &keys_of(&new);
                (!removed.is_empty()).then_some(ChangeEffect::RemovesKeys(removed))
            }
            // Helm deletes a hook just before it creates it again, unless the hook has another delete policy.
            (_, None) if metadata.annotations.has("helm.sh/hook") && is_recreated_by_helm(&old) => {
                None
            }
            (kind, None) => {
                let used = Used::ALL.into_iter().find(|used| used.names().0 == kind);
                used.map(ChangeEffect::Deletes)
            }
            _ => None,
        };
        let manager = request.field_manager();
        let is_deployed = manager.is_some_and(|name| DEPLOY_TOOLS.contains(&name.as_str()));
        Ok(effect.map(|effect| Self {
            // A request to delete a collection has no name.
            key: (request.namespace.clone(), metadata.name.clone()),
            effect,
            release: if is_deployed {
                Release::of(&metadata)
            } else {
                Release::default()
            },
        }))
    }

    /// The kinds to read afresh, since the same apply may have changed them a moment ago.
    pub fn reads(&self) -> Vec<WatchedKind> {
        let rules = vec![watched::<Quotas>(), watched::<LimitRanges>()];
        match self.effect {
            ChangeEffect::SetsQuota(_) => [rules, vec![watched::<HeldPods>()]].concat(),
            ChangeEffect::SetsLimitRange(_) | ChangeEffect::DeletesLimitRange => rules,
            ChangeEffect::Deletes(_) | ChangeEffect::RemovesKeys(_) => Vec::new(),
        }
    }

    /// The stores as they will be afterwards. An object that pods use is not removed from them; see `removes`.
    pub fn applied_to(&self, before: &Stores) -> Result<Stores, String> {
        let (kind, object) = match &self.effect {
            ChangeEffect::SetsQuota(quota) => (watched::<Quotas>(), Some(quota)),
            ChangeEffect::SetsLimitRange(range) => (watched::<LimitRanges>(), Some(range)),
            ChangeEffect::DeletesLimitRange => (watched::<LimitRanges>(), None),
            ChangeEffect::Deletes(_) | ChangeEffect::RemovesKeys(_) => return Ok(before.clone()),
        };
        let changed = before.copy([kind]);
        for (_, store) in &changed.all {
            match object {
                Some(object) => store
                    .put_value(&self.key, object)
                    .map_err(|error| error.to_string())?,
                None => store.remove(&self.key),
            }
        }
        Ok(changed.over(before))
    }

    pub fn removes(&self, used: &Use) -> bool {
        let is_removed = match &self.effect {
            ChangeEffect::Deletes(kind) => *kind == used.kind,
            ChangeEffect::RemovesKeys(keys) => {
                used.kind == Used::ConfigMap
                    && used.key.as_ref().is_some_and(|key| keys.contains(key))
            }
            _ => false,
        };
        is_removed && used.name == self.key.1
    }

    pub fn may_affect(&self, workload: &Workload) -> bool {
        let is_concerned = match self.effect {
            ChangeEffect::Deletes(_) | ChangeEffect::RemovesKeys(_) => {
                workload.uses.iter().any(|used| self.removes(used))
            }
            _ => true,
        };
        is_concerned && !self.release.is(&Release::of(&workload.meta))
    }

    /// The words that go before "none could be replaced".
    pub fn condition(&self) -> &'static str {
        match self.effect {
            ChangeEffect::SetsQuota(_) => "under this quota",
            ChangeEffect::SetsLimitRange(_) => "under this LimitRange",
            ChangeEffect::DeletesLimitRange | ChangeEffect::Deletes(_) => "after this deletion",
            ChangeEffect::RemovesKeys(_) => "after this edit",
        }
    }
}

fn is_recreated_by_helm(hook: &Value) -> bool {
    let policy = hook["metadata"]["annotations"]["helm.sh/hook-delete-policy"].as_str();
    policy.is_none_or(|policy| policy.trim() == "before-hook-creation")
}
