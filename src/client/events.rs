//! Writing a Kubernetes Event.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Client;
use kube::api::{ApiResource, DynamicObject, PostParams};
use serde_json::json;

use super::error::ApiFailure;
use super::object::api_of;
use crate::model::k8s::meta::Reference;
use crate::model::text::{one_line, stable_hash};

pub struct Notice<'a> {
    pub about: &'a Reference,
    /// Empty for an object that has none.
    pub namespace: &'a str,
    pub is_warning: bool,
    pub reason: &'a str,
    pub message: &'a str,
    /// Tells this occasion from others. Two replicas that give the same one make one Event.
    pub occasion: &'a str,
}

/// An Event is a courtesy, so a failure is logged and no more.
pub async fn publish(client: &Client, notice: Notice<'_>) {
    let Notice {
        about,
        namespace,
        is_warning,
        reason,
        message,
        occasion,
    } = notice;
    let stem: String = about
        .name
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '-'
            }
        })
        .take(200)
        .collect();
    let name = format!(
        "{}.{:08x}{:08x}",
        stem.trim_matches('-'),
        stable_hash(&format!("{}{reason}", about.uid)),
        stable_hash(occasion)
    );
    let now = format!("{:.0}", Timestamp::now());
    let event = DynamicObject::new(
        name.trim_start_matches('.'),
        &ApiResource::erase::<Event>(&()),
    );
    let event = event.data(json!({
        "involvedObject": {"apiVersion": about.api_version, "kind": about.kind, "name": about.name, "namespace": namespace, "uid": about.uid},
        "type": if is_warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": one_line(message, 1000),
        "source": {"component": "plimsoll"},
        "reportingComponent": "plimsoll",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }));
    let api = api_of::<Event>(
        client,
        if namespace.is_empty() {
            "default"
        } else {
            namespace
        },
    );
    if let Err(error) = api.create(&PostParams::default(), &event).await
        && error.code() != Some(409)
    {
        tracing::warn!(%about, namespace, error = error.describe(), "cannot write an Event");
    }
}
