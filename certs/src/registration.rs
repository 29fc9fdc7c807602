//! The webhook registrations: whom they call, and which CAs they trust.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;

use crate::authority::Authority;
use crate::error::Error;

pub fn apis(client: &kube::Client) -> [Api<DynamicObject>; 2] {
    [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ]
    .map(|kind| {
        Api::all_with(
            client.clone(),
            &ApiResource::from_gvk(&GroupVersionKind::gvk(
                "admissionregistration.k8s.io",
                "v1",
                kind,
            )),
        )
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: WebhookClientConfig,
}

impl Webhook {
    fn host(&self) -> Option<String> {
        let by_service = self
            .client_config
            .service
            .as_ref()
            .map(|service| format!("{}.{}.svc", service.name, service.namespace));
        by_service.or_else(|| {
            Some(
                self.client_config
                    .url
                    .as_ref()?
                    .parse::<http::Uri>()
                    .ok()?
                    .host()?
                    .trim_matches(['[', ']'])
                    .to_owned(),
            )
        })
    }

    fn bundle(&self) -> &[u8] {
        self.client_config
            .ca_bundle
            .as_ref()
            .map_or(&[], |bundle| &bundle.0)
    }
}

pub struct Registrations {
    name: String,
    /// Each with its resource version.
    found: Vec<(Api<DynamicObject>, Option<String>, Vec<Webhook>)>,
}

#[derive(Debug)]
pub struct Published {
    pub names: Vec<String>,
    /// The CAs that every webhook trusts.
    pub everywhere: Vec<Authority>,
    /// The CAs that at least one webhook trusts.
    pub anywhere: BTreeSet<Authority>,
}

impl Registrations {
    pub async fn read(apis: &[Api<DynamicObject>], name: &str) -> Result<Self, Error> {
        let mut found = Vec::new();
        for api in apis {
            if let Some(object) = api
                .get_opt(name)
                .await
                .map_err(Error::during("read the registration"))?
            {
                let webhooks = Vec::deserialize(&object.data["webhooks"]).unwrap_or_default();
                found.push((api.clone(), object.metadata.resource_version, webhooks));
            }
        }
        Ok(Self {
            name: name.into(),
            found,
        })
    }

    /// `None` if there is no webhook.
    pub fn published(&self) -> Option<Published> {
        let webhooks = || self.found.iter().flat_map(|(_, _, webhooks)| webhooks);
        let bundles: Vec<Vec<Authority>> = webhooks()
            .map(|webhook| Authority::all_in(webhook.bundle()))
            .collect();
        let everywhere = bundles
            .first()?
            .iter()
            .filter(|ca| bundles.iter().all(|bundle| bundle.contains(ca)))
            .cloned()
            .collect();
        let names: BTreeSet<String> = webhooks().filter_map(Webhook::host).collect();
        Some(Published {
            names: names.into_iter().collect(),
            everywhere,
            anywhere: bundles.into_iter().flatten().collect(),
        })
    }

    /// Sets every `caBundle` to exactly these CAs, and returns whether there was anything to write.
    /// It fails with a conflict if a registration has changed since it was read.
    pub async fn publish(&self, authorities: &BTreeSet<Authority>) -> kube::Result<bool> {
        let bundle = ByteString(Authority::bundle(authorities).into_bytes());
        let params = PatchParams {
            field_manager: Some(env!("CARGO_PKG_NAME").into()),
            ..PatchParams::default()
        };
        let mut wrote = false;
        for (api, version, webhooks) in &self.found {
            if webhooks.iter().any(|webhook| webhook.bundle() != bundle.0) {
                let entries: Vec<_> = webhooks
                    .iter()
                    .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}}))
                    .collect();
                let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": entries});
                api.patch(&self.name, &params, &Patch::Strategic(patch))
                    .await?;
                wrote = true;
            }
        }
        Ok(wrote)
    }
}
