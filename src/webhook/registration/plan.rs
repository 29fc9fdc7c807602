//! Decides what to write to one registration, as a strategic merge patch.

use serde_json::{Value, json};

use super::secrets::PathSecrets;
use crate::cache::kinds::cluster::registrations::{RegisteredWebhook, Registration, host_of};
use crate::model::names;
use crate::webhook::paths::{PODS_WEBHOOK, Route};

const CONDITION: &str = "could-be-protected";

fn patch(registration: &Registration, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = registration.metadata.resource_version.as_str().into();
    patch
}

/// Stores the secrets, and puts the current one into every path.
pub fn paths(registration: &Registration, secrets: &PathSecrets) -> Option<Value> {
    let change = |webhook: &RegisteredWebhook| {
        let (name, config) = (&webhook.name, &webhook.client_config);
        let path = format!("{}/{}", Route::of_webhook(name).path(), secrets.current());
        let wanted = match config["url"].as_str() {
            Some(url) if url.ends_with(&path) => return None,
            Some(url) => json!({"url": format!("https://{}{path}", host_of(url)?)}),
            None if config["service"]["path"] == path => return None,
            None => json!({"service": {"path": path}}),
        };
        Some(json!({"name": name, "clientConfig": wanted}))
    };
    let webhooks = Vec::from_iter(registration.webhooks.iter().filter_map(change));
    let metadata = json!({"annotations": {names::PATH_SECRETS: secrets.to_string()}});
    (!webhooks.is_empty()).then(|| {
        patch(
            registration,
            json!({"metadata": metadata, "webhooks": webhooks}),
        )
    })
}

/// Has the API server send only the new pods that meet `expression`.
pub fn pod_condition(registration: &Registration, expression: &str) -> Option<Value> {
    let webhook = registration
        .webhooks
        .iter()
        .find(|it| it.name == PODS_WEBHOOK)?;
    let condition = json!({"name": CONDITION, "expression": expression});
    let is_outdated = !webhook.match_conditions.contains(&condition);
    let webhooks = json!([{"name": PODS_WEBHOOK, "matchConditions": [condition]}]);
    is_outdated.then(|| patch(registration, json!({"webhooks": webhooks})))
}

/// Gives up the ownership of what was written. A server-side apply that sets a path, as Helm 4's rollback to an earlier
/// release does, would otherwise fail with a conflict.
pub fn disowning(registration: &Registration) -> Option<Value> {
    let all = &registration.metadata.managed_fields;
    let others = Vec::from_iter(
        all.iter()
            .filter(|entry| entry["manager"] != names::FIELD_MANAGER),
    );
    // The API server ignores an empty list.
    (1..all.len())
        .contains(&others.len())
        .then(|| patch(registration, json!({"metadata": {"managedFields": others}})))
}
