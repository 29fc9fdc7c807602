//! Plimsoll's own two webhook configurations, cut down to the fields that its replicas write.

use serde::Deserialize;
use serde_json::Value;

use super::pod_mutators::resource;
use crate::cache::kind::{Resource, stored_whole};
use crate::model::map::Labels;
use crate::model::{Str, names};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Registration {
    pub metadata: RegistrationMeta,
    pub webhooks: Vec<RegisteredWebhook>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistrationMeta {
    pub resource_version: Str,
    pub annotations: Labels,
    pub managed_fields: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RegisteredWebhook {
    pub name: Str,
    pub client_config: Value,
    pub match_conditions: Vec<Value>,
}

/// The host and port in a webhook's URL. What follows them is secret.
pub fn host_of(url: &str) -> Option<&str> {
    url.split('/').nth(2)
}

stored_whole! {
    OwnValidating: Registration =
        resource("ValidatingWebhookConfiguration", "validatingwebhookconfigurations").named(names::REGISTRATION)
}
stored_whole! {
    OwnMutating: Registration =
        resource("MutatingWebhookConfiguration", "mutatingwebhookconfigurations").named(names::REGISTRATION)
}
