//! Where Plimsoll is installed.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::Client;

use crate::client::Object;
use crate::model::names;

/// The namespace that the README installs into, assumed if the user may not read the webhook configuration.
pub const USUAL_NAMESPACE: &str = "plimsoll";

pub fn registration(client: &Client) -> Object {
    Object::of::<ValidatingWebhookConfiguration>(client, "", names::REGISTRATION)
}

/// Plimsoll's namespace: the one that its webhook configuration names, or else `otherwise`, or else the usual one.
pub async fn own_namespace(client: &Client, otherwise: Option<&str>) -> String {
    let meta = registration(client).metadata().await.unwrap_or_default();
    meta.annotations
        .text(names::OWN_NAMESPACE)
        .or(otherwise)
        .unwrap_or(USUAL_NAMESPACE)
        .into()
}
