//! Writes Kubernetes Events.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Client;
use kube::api::{ApiResource, DynamicObject, PostParams};
use serde_json::json;

use super::error::ApiFailure;
use super::object::api_of;
use crate::model::k8s::meta::Reference;
use crate::model::text::{one_line, stable_hash};

pub struct NewEvent<'a> {
    pub about: &'a Reference,
    /// Empty for a cluster-scoped object.
    pub namespace: &'a str,
    pub is_warning: bool,
    pub reason: &'a str,
    pub message: &'a str,
    /// Identifies this occurrence. It is part of the Event's name, so two replicas create only one Event.
    pub occasion: &'a str,
}

/// Creates an Event. Nothing depends on it, so a failure is only logged.
pub async fn publish(client: &Client, notice: NewEvent<'_>) {
    let (about, namespace, reason) = (notice.about, notice.namespace, notice.reason);
    let is_other = |c: char| !c.is_ascii_alphanumeric();
    let mut stem = about.name.replace(is_other, "-").to_ascii_lowercase();
    stem.truncate(200);
    let name = format!(
        "{}.{:08x}{:08x}",
        stem.trim_matches('-'),
        stable_hash(&format!("{}{reason}", about.uid)),
        stable_hash(notice.occasion)
    );
    let now = format!("{:.0}", Timestamp::now());
    let event = DynamicObject::new(
        name.trim_start_matches('.'),
        &ApiResource::erase::<Event>(&()),
    );
    let event = event.data(json!({
        "involvedObject": {"apiVersion": about.api_version, "kind": about.kind, "name": about.name, "namespace": namespace, "uid": about.uid},
        "type": if notice.is_warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": one_line(notice.message, 1000),
        "source": {"component": "plimsoll"},
        "reportingComponent": "plimsoll",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }));
    let api = match namespace {
        "" => api_of::<Event>(client, "default"),
        _ => api_of::<Event>(client, namespace),
    };
    if let Err(error) = api.create(&PostParams::default(), &event).await
        && error.code() != Some(409)
    {
        tracing::warn!(%about, namespace, error = error.describe(), "cannot write an Event");
    }
}
