//! Where Plimsoll is installed.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::Client;

use crate::client::Object;
use crate::model::names;

/// Where the README installs it, for those who may not read the registration.
pub const USUAL_NAMESPACE: &str = "plimsoll";

pub fn registration(client: &Client) -> Object {
    Object::of::<ValidatingWebhookConfiguration>(client, "", names::REGISTRATION)
}

/// The namespace that the registration names, or else `otherwise`, or else the usual one.
pub async fn own_namespace(client: &Client, otherwise: Option<&str>) -> String {
    let annotations = registration(client)
        .metadata()
        .await
        .unwrap_or_default()
        .annotations;
    annotations
        .text(names::OWN_NAMESPACE)
        .or(otherwise)
        .unwrap_or(USUAL_NAMESPACE)
        .into()
}
