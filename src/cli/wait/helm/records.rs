//! Reads Helm's release records. Each is a Secret or ConfigMap that holds one revision of a release.

use std::io::Read;
use std::path::Path;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;
use kube::api::{Api, DynamicObject, ListParams};
use serde::Deserialize;
use serde_json::Value;

use crate::client::{self, Object};
use crate::input::files::Input;
use crate::input::yaml;
use crate::model::k8s::meta::Meta;
use crate::model::{Str, or_default};

/// A record's metadata, whose labels hold its revision number and status.
#[derive(Clone)]
pub struct HelmRecord(pub Meta);

impl HelmRecord {
    pub fn revision(&self) -> u64 {
        let text = self.0.labels.text("version");
        text.and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    pub fn status(&self) -> &str {
        self.0.labels.text("status").unwrap_or("unknown")
    }

    pub fn is_pending(&self) -> bool {
        self.status().starts_with("pending-")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HelmRecordContent {
    manifest: String,
    #[serde(deserialize_with = "or_default")]
    pub hooks: Vec<HookRecord>,
    info: Info,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    description: String,
    rollback_revision: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HookRecord {
    pub manifest: String,
    pub last_run: LastRun,
    pub delete_policies: Vec<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LastRun {
    pub phase: Str,
}

impl HelmRecordContent {
    pub fn is_rollback(&self) -> bool {
        self.info.rollback_revision > 0 || self.info.description.starts_with("Rollback ")
    }

    pub fn objects(&self, source: &str) -> Input {
        let (mut input, hooks) = (Input::default(), self.hooks.iter());
        for text in hooks.map(|hook| &hook.manifest).chain([&self.manifest]) {
            input.add_rendered(Path::new(source), text.as_bytes());
        }
        input
    }
}

#[derive(Clone)]
pub struct HelmRecords {
    api: Api<DynamicObject>,
    are_secrets: bool,
}

impl HelmRecords {
    pub fn new(client: &Client, namespace: &str) -> Self {
        let are_secrets =
            !std::env::var("HELM_DRIVER").is_ok_and(|driver| driver.starts_with("configmap"));
        let api = if are_secrets {
            client::api_of::<Secret>(client, namespace)
        } else {
            client::api_of::<ConfigMap>(client, namespace)
        };
        Self { api, are_secrets }
    }

    /// Oldest first.
    pub async fn list(&self, selector: &str) -> kube::Result<Vec<HelmRecord>> {
        let params = ListParams::default().labels(&format!("owner=helm,{selector}"));
        let listed = client::list_metadata(self.api.clone(), params).await?;
        let mut records = Vec::from_iter(listed.into_iter().map(HelmRecord));
        records.sort_by_key(HelmRecord::revision);
        Ok(records)
    }

    pub async fn content(&self, record: &HelmRecord) -> anyhow::Result<HelmRecordContent> {
        let name = &record.0.name;
        let content = self.unpack(name).await;
        content.with_context(|| format!("cannot read Helm's record {name}"))
    }

    async fn unpack(&self, name: &str) -> anyhow::Result<HelmRecordContent> {
        let record: Value = Object::new(self.api.clone(), name).get().await?;
        let mut packed = STANDARD.decode(record["data"]["release"].as_str().unwrap_or_default())?;
        if self.are_secrets {
            packed = STANDARD.decode(packed)?;
        }
        let json = flate2::read::GzDecoder::new(&packed[..]).take(yaml::MAX_BYTES as u64);
        Ok(serde_json::from_reader(std::io::BufReader::new(json))?)
    }
}
