//! `/mutate`, which protects new pods, and `/mutate-status`, which drops signals that are out of date.

use std::collections::BTreeMap;

use jiff::Timestamp;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::answer::Answer;
use super::request::{Request, Unclear};
use super::state::WebhookState;
use crate::diagnose::ending::conditions;
use crate::model::k8s::meta::{Meta, Reference};
use crate::model::map::Labels;
use crate::model::{Str, names};
use crate::protect::{self, PodTraits};

#[derive(Default, Deserialize)]
#[serde(default)]
struct MutatedObject<M, S> {
    metadata: M,
    status: S,
}

/// Unlike `Meta`, this tells a map that is absent from one that is empty, as a patch must.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodMeta {
    labels: Option<Labels>,
    annotations: Option<Labels>,
    owner_references: Vec<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NewPod {
    metadata: PodMeta,
    spec: NewPodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NewPodSpec {
    restart_policy: Str,
}

pub fn pod(webhook: &WebhookState, request: &Request<'_>) -> Result<Answer, Unclear> {
    let is_new_pod = request.operation == "CREATE"
        && request.kind.kind == "Pod"
        && request.sub_resource.is_empty();
    if !is_new_pod || names::is_off_limits(&request.namespace, &webhook.cache.own_namespace) {
        return Ok(Answer::not_judged());
    }
    let NewPod {
        metadata: pod,
        spec,
    } = serde_json::from_str(request.objects()?.0)?;
    let none = Labels::new();
    let (labels, annotations) = (
        pod.labels.as_ref().unwrap_or(&none),
        pod.annotations.as_ref().unwrap_or(&none),
    );
    let owners = Meta {
        owner_references: pod.owner_references,
        ..Meta::default()
    };
    let (policy, namespace) = (
        webhook.cache.policy(),
        webhook.cache.namespace_labels(&request.namespace),
    );
    let protection = policy.protection_in(&namespace, webhook.cache.is_gke_autopilot());
    if !protect::is_wanted(
        &PodTraits {
            labels,
            annotations,
            owner: owners.owner(),
            runs_to_completion: matches!(spec.restart_policy.as_str(), "Never" | "OnFailure"),
            serves_a_ray_job: false,
        },
        &namespace,
        &protection,
    ) {
        return Ok(Answer::allowed());
    }
    let edit = protect::add(labels, annotations, &protection);
    let operations = [
        changes("labels", pod.labels.is_some(), edit.labels),
        changes("annotations", pod.annotations.is_some(), edit.annotations),
    ]
    .concat();
    Ok(if operations.is_empty() {
        Answer::allowed()
    } else {
        Answer::patched(operations)
    })
}

fn changes(map: &str, exists: bool, keys: BTreeMap<String, Option<String>>) -> Vec<PatchOperation> {
    let create = (!exists && !keys.is_empty()).then(|| {
        PatchOperation::Add(AddOperation {
            path: PointerBuf::from_tokens(["metadata", map]),
            value: Value::Object(Default::default()),
        })
    });
    let each = keys.into_iter().map(|(key, value)| {
        let path = PointerBuf::from_tokens(["metadata", map, &key]);
        match value {
            Some(value) => PatchOperation::Add(AddOperation {
                path,
                value: value.into(),
            }),
            None => PatchOperation::Remove(RemoveOperation { path }),
        }
    });
    create.into_iter().chain(each).collect()
}

/// Removes outdated signals from a status write. The write that first observes a new generation
/// would otherwise keep the old signals, and fail the upgrade or rollback that fixes the problem
/// before the watcher could react. So would the write that binds a claim. An expired signal is removed from any write, since the watcher
/// may be gone.
pub fn status(request: &Request<'_>, now: Timestamp) -> Result<Answer, Unclear> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct MutatedStatus {
        observed_generation: i64,
        /// A claim has this in place of a generation.
        phase: Str,
        conditions: Vec<Value>,
    }
    let read = |json: &str| {
        serde_json::from_str::<MutatedObject<IgnoredAny, MutatedStatus>>(json)
            .map(|object| object.status)
    };
    let (new, old) = request.objects()?;
    let (new, Some(old)) = (read(new)?, old.map(read).transpose()?) else {
        return Ok(Answer::not_judged());
    };
    let is_outdated = (new.observed_generation, &new.phase)
        != (old.observed_generation, &old.phase)
        || conditions::have_expired(&new.conditions, now);
    if !is_outdated {
        return Ok(Answer::allowed());
    }
    let without_signals = conditions::without_signals(new.conditions.clone());
    if without_signals == new.conditions {
        return Ok(Answer::allowed());
    }
    Ok(Answer::patched(vec![PatchOperation::Add(AddOperation {
        path: PointerBuf::from_tokens(["status", "conditions"]),
        value: without_signals.into(),
    })]))
}
