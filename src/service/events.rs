//! Writing a Kubernetes Event.

use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::json;

use crate::cluster::api::Api;
use crate::cluster::resource::EVENTS;
use crate::model::meta::Reference;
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
pub async fn publish(
    api: &Api,
    Notice {
        about,
        namespace,
        is_warning,
        reason,
        message,
        occasion,
    }: Notice<'_>,
) {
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
    let event = json!({
        "metadata": {"name": name.trim_start_matches('.')},
        "involvedObject": {"apiVersion": about.api_version, "kind": about.kind, "name": about.name, "namespace": namespace, "uid": about.uid},
        "type": if is_warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": one_line(message, 1000),
        "source": {"component": "plimsoll"},
        "reportingComponent": "plimsoll",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    let path = EVENTS.collection(if namespace.is_empty() {
        "default"
    } else {
        namespace
    });
    if let Some(error) = api
        .send(Method::POST, &path, &event)
        .await
        .err()
        .filter(|error| !error.is(StatusCode::CONFLICT))
    {
        tracing::warn!(%about, namespace, %error, "cannot write an Event");
    }
}
