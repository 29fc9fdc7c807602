//! The objects and keys that a pod uses, and that are gone.

use std::collections::HashSet;

use super::inputs::RiskInputs;
use super::report::{CREATE_AGAIN, Risk};
use crate::cache::kinds::cluster::storage::Claims;
use crate::fit::finding::MOST_FINDINGS;
use crate::model::api::cause::Cause;
use crate::model::workload::Workload;
use crate::model::workload::uses::{Use, Used};

/// Kubernetes creates these again in every namespace.
fn is_recreated(used: &Use) -> bool {
    matches!(
        (used.kind, used.name.as_str()),
        (Used::ServiceAccount, "default") | (Used::ConfigMap, "kube-root-ca.crt")
    )
}

pub fn find(workload: &Workload, inputs: &RiskInputs<'_>) -> Vec<Risk> {
    let namespace = &workload.meta.namespace;
    let (mut risks, mut reported) = (Vec::new(), HashSet::new());
    for used in workload.uses.iter().filter(|used| !is_recreated(used)) {
        // An object comes before its keys in `uses`, so the keys of a missing object are not reported.
        let object = (used.kind, &used.name);
        if risks.len() < MOST_FINDINGS
            && !reported.contains(&(object, &None))
            && let Some(state) = why_unusable(namespace, used, inputs)
            && reported.insert((object, &used.key))
        {
            risks.push(risk(used, state));
        }
    }
    risks
}

fn why_unusable(namespace: &str, used: &Use, inputs: &RiskInputs<'_>) -> Option<&'static str> {
    if (inputs.is_missing)(namespace, used) {
        return Some("missing");
    }
    let claims = Some(inputs.checks.stores.get::<Claims>());
    let claims = claims.filter(|_| used.kind == Used::PersistentVolumeClaim)?;
    match claims.get(namespace, &used.name) {
        Some(claim) => claim.is_deleting.then_some("being deleted"),
        None => claims.is_complete_in(namespace).then_some("missing"),
    }
}

fn risk(used: &Use, state: &str) -> Risk {
    let (kind, name) = (used.kind.names().0, &used.name);
    let (cause, fix) = match used.kind {
        _ if used.key.is_some() => (
            Cause::ConfigMissing,
            "put the key back, or take it out of the pod template",
        ),
        Used::PersistentVolumeClaim => (
            Cause::VolumeUnavailable,
            "create it again; only a volume with the reclaim policy Retain keeps its data",
        ),
        Used::ServiceAccount => (Cause::CreateRejected, CREATE_AGAIN),
        _ => (Cause::ConfigMissing, CREATE_AGAIN),
    };
    let (what, message) = match &used.key {
        Some(key) => (
            format!("{kind} {name} {key}"),
            format!("the key \"{key}\" of {kind} \"{name}\" is {state}"),
        ),
        None => (
            format!("{kind} {name}"),
            format!("{kind} \"{name}\" is {state}"),
        ),
    };
    Risk::of_object(cause, what, message, &used.at, fix)
}

/// The risk of losing an image pull Secret, if the workload names it. Only the registry knows whether it is needed.
pub fn of_pull_secret(workload: &Workload, name: &str) -> Option<Risk> {
    let is_named = workload
        .pod()
        .image_pull_secrets
        .iter()
        .any(|it| it.name == name);
    let at = format!("{}.imagePullSecrets", workload.pod_sets[0].spec_path);
    is_named.then(|| Risk::of_secret(Cause::ImagePull, name, &at))
}
