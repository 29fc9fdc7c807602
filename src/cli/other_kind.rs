//! Finds a kind that is not a built-in workload, and reads the status of its objects.

use std::sync::LazyLock;

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::Client;
use serde_json::Value;

use crate::client::{self, Object};
use crate::input::custom_kinds;
use crate::model::Str;
use crate::model::k8s::meta::group_of;
use crate::model::text::one_line;
use crate::model::workload::custom::CustomKind;
use crate::model::workload::custom::reports::ReportedProgress;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OtherKind {
    pub api_version: Str,
    pub name: Str,
    plural: Str,
    is_namespaced: bool,
}

/// Looks a kind up in the table of custom kinds that create pods.
pub fn known(api_version: &str, kind: &str) -> Option<&'static CustomKind> {
    static TABLE: LazyLock<Vec<CustomKind>> = LazyLock::new(|| custom_kinds::in_force(&[]));
    TABLE
        .iter()
        .find(|known| known.holds(group_of(api_version), kind))
}

impl OtherKind {
    /// Finds a kind as typed for kubectl, such as `ksvc` or `jobs.batch.volcano.sh`. The first matching group wins.
    pub async fn typed(client: &Client, word: &str) -> anyhow::Result<Self> {
        let lowered = word.to_lowercase();
        let (name, qualifier) = lowered.split_once('.').unwrap_or((&lowered, ""));
        let groups = client.list_api_groups().await?.groups;
        let versions = groups.iter().flat_map(|group| {
            let all = group.preferred_version.iter().chain(&group.versions);
            all.filter(|it| {
                qualifier.is_empty()
                    || qualifier == group.name
                    || qualifier == format!("{}.{}", it.version, group.name)
            })
        });
        let versions = versions.map(|version| version.group_version.as_str());
        let core = qualifier.is_empty().then_some("v1");
        let mut lists = futures::stream::iter(core.into_iter().chain(versions))
            .map(|version| resources(client, version))
            .buffered(8);
        let is_named = |resource: &APIResource| {
            resource.name == name
                || resource.kind.eq_ignore_ascii_case(name)
                || resource.short_names.iter().flatten().any(|it| it == name)
        };
        // An aggregated API that is down must not hide the others.
        while let Some(list) = lists.next().await {
            if let Some(found) = list.ok().and_then(|list| Self::among(&list, is_named)) {
                return Ok(found);
            }
        }
        anyhow::bail!("the cluster has no kind \"{word}\"")
    }

    pub async fn named(client: &Client, api_version: &str, kind: &str) -> anyhow::Result<Self> {
        let absent = || format!("the cluster has no kind {kind} in {api_version}");
        client::group_version(api_version).with_context(absent)?;
        let list = resources(client, api_version).await?;
        Self::among(&list, |resource| resource.kind == kind).with_context(absent)
    }

    fn among(list: &APIResourceList, is_meant: impl Fn(&APIResource) -> bool) -> Option<Self> {
        list.resources
            .iter()
            .find(|resource| !resource.name.contains('/') && is_meant(resource))
            .map(|resource| Self {
                api_version: list.group_version.as_str().into(),
                name: resource.kind.as_str().into(),
                plural: resource.name.as_str().into(),
                is_namespaced: resource.namespaced,
            })
    }

    pub fn object(&self, client: &Client, namespace: &str, name: &str) -> Object {
        let resource = client::resource(&self.api_version, &self.name, &self.plural);
        let namespace = if self.is_namespaced { namespace } else { "" };
        Object::new(client::api(client, &resource, namespace), name)
    }

    /// `None` if the kind is not in the table, and the object has none of the usual conditions.
    pub fn progress(&self, object: &Value) -> Option<ReportedProgress> {
        match known(&self.api_version, &self.name) {
            Some(kind) => kind.progress(object),
            None => by_conditions(object),
        }
    }
}

async fn resources(client: &Client, api_version: &str) -> kube::Result<APIResourceList> {
    if api_version.contains('/') {
        client.list_api_group_resources(api_version).await
    } else {
        client.list_core_api_resources(api_version).await
    }
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let all = object["status"]["conditions"].as_array()?;
    all.iter().rfind(|condition| condition["type"] == name)
}

/// Whether the status belongs to the latest generation, or `None` if it has no `observedGeneration`.
pub fn is_status_current(object: &Value) -> Option<bool> {
    let conditions = ["Failed", "Complete", "Ready"].map(|name| condition(object, name));
    let places = conditions.into_iter().flatten().chain([&object["status"]]);
    let observed = places
        .filter_map(|place| place["observedGeneration"].as_i64())
        .max()?;
    Some(observed >= object["metadata"]["generation"].as_i64()?)
}

fn describe(condition: &Value) -> String {
    let [name, status, reason, message] = ["type", "status", "reason", "message"]
        .map(|key| condition[key].as_str().unwrap_or_default());
    let reason = if reason.is_empty() {
        String::new()
    } else {
        format!(" ({reason})")
    };
    let colon = if message.is_empty() { "" } else { ": " };
    one_line(&format!("{name}={status}{reason}{colon}{message}"), 900)
}

pub fn why_not_ready(object: &Value) -> String {
    condition(object, "Ready")
        .filter(|ready| ready["status"] != "True")
        .map_or("not ready yet".into(), describe)
}

/// Reads the usual conditions. `Ready=False` is not a failure, since most controllers report it during a rollout.
fn by_conditions(object: &Value) -> Option<ReportedProgress> {
    let [failed, complete, ready] =
        ["Failed", "Complete", "Ready"].map(|name| condition(object, name));
    failed.or(complete).or(ready)?;
    let holds = |condition: &&Value| condition["status"] == "True";
    Some(if is_status_current(object) == Some(false) {
        ReportedProgress::Pending
    } else if let Some(failed) = failed.filter(holds) {
        ReportedProgress::Failed(describe(failed))
    } else if complete.or(ready).filter(holds).is_some() {
        ReportedProgress::Ready
    } else {
        ReportedProgress::Pending
    })
}
