//! A Helm release: by Helm's own record, or for those who may not read that, by the marks on its objects.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;
use kube::api::{Api, DynamicObject, ListParams};
use serde::Deserialize;
use serde_json::Value;

use crate::cli::input::Input;
use crate::cli::manifest::Manifest;
use crate::cli::output;
use crate::cli::targets::Target;
use crate::client::{self, Failure, Object};
use crate::model::meta::{Conditions, Meta};
use crate::model::workload::Kind;
use crate::model::{Str, document, or_default};

/// How long a release that is not there may take to appear, when someone else runs Helm.
const APPEARANCE: Duration = Duration::from_secs(20);
/// Without the record: how soon after one hook Helm goes on to the next, or to the workloads.
const AFTER_A_HOOK: Duration = Duration::from_secs(5);
pub const HOOK: &str = "helm.sh/hook";

/// Where Helm keeps its records, with one for each revision.
#[derive(Clone)]
struct Records {
    api: Api<DynamicObject>,
    are_secrets: bool,
}

#[derive(Deserialize)]
struct Content {
    #[serde(default)]
    manifest: String,
    #[serde(default, deserialize_with = "or_default")]
    hooks: Vec<Hook>,
}

#[derive(Deserialize)]
struct Hook {
    manifest: String,
}

impl Records {
    fn new(client: &Client, namespace: &str) -> Self {
        let are_secrets =
            !std::env::var("HELM_DRIVER").is_ok_and(|driver| driver.starts_with("configmap"));
        let api = if are_secrets {
            client::api_of::<Secret>(client, namespace)
        } else {
            client::api_of::<ConfigMap>(client, namespace)
        };
        Self { api, are_secrets }
    }

    async fn list(&self, selector: &str) -> kube::Result<Vec<Meta>> {
        client::list_metadata(
            self.api.clone(),
            ListParams::default().labels(&format!("owner=helm,{selector}")),
        )
        .await
    }

    /// The objects of a revision, hooks included.
    async fn manifests(&self, name: &str) -> anyhow::Result<Vec<Manifest>> {
        let record: Value = Object::new(self.api.clone(), name).get().await?;
        let mut packed = STANDARD.decode(record["data"]["release"].as_str().unwrap_or_default())?;
        if self.are_secrets {
            packed = STANDARD.decode(packed)?;
        }
        let json = flate2::read::GzDecoder::new(&packed[..]).take(document::MAX_BYTES as u64);
        let Content { manifest, hooks } = serde_json::from_reader(std::io::BufReader::new(json))?;
        let mut input = Input::default();
        for text in hooks.iter().map(|hook| &hook.manifest).chain([&manifest]) {
            input.add_rendered(Path::new(name), text.as_bytes());
        }
        for error in &input.errors {
            output::note(&format!("a part of the release is not waited for: {error}"));
        }
        Ok(input.manifests)
    }
}

pub struct Release {
    pub name: String,
    client: Client,
    namespace: Str,
    records: Records,
    may_read_records: bool,
    /// Helm is this process's child.
    is_ours: bool,
    /// The record that was the latest before our Helm started, for as long as that runs.
    earlier: Option<Str>,
    latest: Option<Meta>,
    pub manifests: Vec<Manifest>,
    /// What was found by its marks, and whether each is a hook.
    pub marked: Vec<(Target, bool)>,
    hook_last_seen: Option<Instant>,
    asked_at: Instant,
}

impl Release {
    pub async fn find(
        client: &Client,
        namespace: &str,
        name: &str,
        is_ours: bool,
    ) -> anyhow::Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        anyhow::ensure!(
            !name.is_empty() && name.chars().all(is_plain),
            "\"{name}\" is not the name of a Helm release"
        );
        let mut release = Self {
            name: name.into(),
            client: client.clone(),
            namespace: namespace.into(),
            records: Records::new(client, namespace),
            may_read_records: true,
            is_ours,
            earlier: None,
            latest: None,
            manifests: Vec::new(),
            marked: Vec::new(),
            hook_last_seen: None,
            asked_at: Instant::now(),
        };
        release.refresh().await?;
        release.earlier = release
            .latest
            .as_ref()
            .filter(|_| is_ours)
            .map(|record| record.uid.clone());
        Ok(release)
    }

    pub async fn refresh(&mut self) -> anyhow::Result<()> {
        let mut records = Vec::new();
        if self.may_read_records {
            match self.records.list(&format!("name={}", self.name)).await {
                Err(error) if error.is_forbidden() => {
                    output::note(
                        "no right to read Helm's record, so the release is known by its marks: only in this namespace, and only hooks that have its name as a label",
                    );
                    self.may_read_records = false;
                }
                listed => records = listed?,
            }
        }
        let version = |record: &Meta| {
            record
                .labels
                .text("version")
                .and_then(|text| text.parse::<u64>().ok())
        };
        let latest = records.into_iter().max_by_key(version);
        match &latest {
            Some(new) if self.latest.as_ref().is_some_and(|old| old.uid == new.uid) => {}
            Some(new) => {
                let manifests = self.records.manifests(&new.name).await;
                self.manifests =
                    manifests.with_context(|| format!("cannot read Helm's record {}", new.name))?;
                self.marked.clear();
            }
            None => self.find_marked().await?,
        }
        self.latest = latest;
        Ok(())
    }

    /// Helm annotates what it applies, but not hooks. One that is over may be an earlier revision's.
    async fn find_marked(&mut self) -> kube::Result<()> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            phase: Str,
            conditions: Conditions,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Marked {
            metadata: Meta,
            status: Status,
        }
        let mut marked = Vec::new();
        for kind in Kind::built_in().filter(|kind| *kind != Kind::CronJob) {
            let is_hook = |Marked { metadata, status }| {
                let is_named = |name: Option<&str>| name == Some(&self.name);
                let is_over = matches!(status.phase.as_str(), "Succeeded" | "Failed")
                    || status.conditions.are_finished();
                let is_hook = metadata.annotations.text(HOOK).is_some_and(is_deploy_hook)
                    && !is_over
                    && ["app.kubernetes.io/instance", "release"]
                        .iter()
                        .any(|key| is_named(metadata.labels.text(key)));
                let is_member = is_named(metadata.annotations.text("meta.helm.sh/release-name"));
                let target = Target::built_in(&metadata.namespace, kind, &metadata.name);
                (metadata.owner().is_none() && (is_hook || is_member)).then_some((target, is_hook))
            };
            // Pods are many, and the controllers label theirs.
            let params =
                ListParams::default().labels("!pod-template-hash,!controller-revision-hash");
            let listed = client::list(
                client::workloads(&self.client, kind, &self.namespace),
                params,
                is_hook,
            )
            .await;
            match listed {
                // The cache has said so already.
                Err(error) if error.is_forbidden() => {}
                listed => marked.extend(listed?.into_iter().flatten()),
            }
        }
        if marked.iter().any(|(_, is_hook)| *is_hook) {
            self.hook_last_seen = Some(Instant::now());
        }
        (self.marked, self.manifests) = (marked, Vec::new());
        Ok(())
    }

    fn status(&self) -> Option<&str> {
        self.latest.as_ref()?.labels.text("status")
    }

    pub fn is_found(&self) -> bool {
        self.latest.is_some() || !self.marked.is_empty() || self.hook_last_seen.is_some()
    }

    /// When Helm began the revision that it is working on, by the API server's clock.
    pub fn pending_since(&self) -> Option<Timestamp> {
        let is_new = |record: &&Meta| self.earlier.as_ref() != Some(&record.uid);
        let record = self.latest.as_ref().filter(is_new)?;
        self.status()?
            .starts_with("pending-")
            .then_some(record.creation_timestamp)
    }

    /// Whether someone else's Helm is, or may be about to be, at work on it.
    pub fn is_under_way(&self) -> bool {
        self.pending_since().is_some()
            || self
                .hook_last_seen
                .is_some_and(|at| at.elapsed() < AFTER_A_HOOK)
            || (!self.is_found() && self.asked_at.elapsed() < APPEARANCE)
    }

    /// With no record to date them by, the hooks that are running are taken for the deploy's.
    pub fn counts_every_hook(&self) -> bool {
        !self.is_ours && self.latest.is_none()
    }

    pub fn failure(&self) -> Option<String> {
        let status = self
            .status()
            .filter(|status| !self.is_ours && *status != "deployed")?;
        Some(format!(
            "the release {0} is {status}; helm history {0} says why",
            self.name
        ))
    }

    pub async fn left_pending(&mut self) -> Option<String> {
        self.refresh().await.ok()?;
        self.pending_since().map(|_| {
            format!(
                "Helm has left the release {0} pending; helm rollback {0} clears that",
                self.name
            )
        })
    }
}

/// Whether the value of `helm.sh/hook` names an event of an install, an upgrade or a rollback.
pub fn is_deploy_hook(events: &str) -> bool {
    events.split(',').any(|event| {
        ["-install", "-upgrade", "-rollback"]
            .iter()
            .any(|end| event.trim().ends_with(end))
    })
}

/// `helm rollback` and `helm uninstall` die of an interrupt, and would leave the release stuck.
pub struct Rollbacks {
    records: Records,
    selector: String,
    /// Those that were stuck already.
    earlier: BTreeSet<Str>,
    last_seen: Option<Instant>,
}

impl Rollbacks {
    pub async fn from_now(client: &Client, namespace: &str, release: Option<&str>) -> Self {
        let name = release
            .map(|name| format!(",name={name}"))
            .unwrap_or_default();
        let (records, selector) = (
            Records::new(client, namespace),
            format!("status in (pending-rollback,uninstalling){name}"),
        );
        let earlier = records.list(&selector).await.unwrap_or_default();
        Self {
            records,
            selector,
            earlier: earlier.into_iter().map(|record| record.uid).collect(),
            last_seen: None,
        }
    }

    pub async fn is_any_under_way(&mut self) -> bool {
        if self
            .last_seen
            .is_some_and(|at| at.elapsed() < Duration::from_secs(1))
        {
            return true;
        }
        let records = self.records.list(&self.selector).await.unwrap_or_default();
        let is_under_way = records
            .iter()
            .any(|record| !self.earlier.contains(&record.uid));
        if is_under_way && self.last_seen.replace(Instant::now()).is_none() {
            output::note(
                "Helm is rolling back or uninstalling, which an interrupt would leave half done; waiting for it, unless Ctrl-C is pressed twice",
            );
        }
        is_under_way
    }
}
