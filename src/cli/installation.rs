//! Where Plimsoll is installed.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::Client;

use crate::client::{ApiFailure, Object};
use crate::model::names;

/// The namespace that the README installs into, assumed if the user may not read the webhook configuration.
pub const USUAL_NAMESPACE: &str = "plimsoll";

pub fn registration(client: &Client) -> Object {
    Object::of::<ValidatingWebhookConfiguration>(client, "", names::REGISTRATION)
}

/// Plimsoll's namespace: the one that its webhook configuration names, or else `otherwise`, or else the usual one. A user
/// who may not read that configuration is a tenant, whose `-n` names a namespace of their own.
pub async fn own_namespace(client: &Client, otherwise: Option<&str>) -> String {
    let meta = registration(client).metadata().await;
    let otherwise = otherwise.filter(|_| !meta.as_ref().is_err_and(ApiFailure::is_forbidden));
    let annotations = meta.unwrap_or_default().annotations;
    let named = annotations.text(names::OWN_NAMESPACE);
    named.or(otherwise).unwrap_or(USUAL_NAMESPACE).into()
}
