//! The objects of custom kinds that a cluster has: those that an input would update, and those to audit.

use kube::Client;
use kube::api::ListParams;
use serde_json::Value;

use super::report::CheckReport;
use super::source::ClusterSource;
use super::update::{self, LiveUpdate};
use crate::client::{self, ApiFailure, Object};
use crate::input::manifest::Manifest;
use crate::model::drop_nulls;
use crate::model::k8s::meta::group_of;
use crate::model::workload::custom::reports::ReportedProgress;
use crate::model::workload::{CustomKind, Workload};

fn kind_of(cluster: &ClusterSource, manifest: &Manifest) -> Option<CustomKind> {
    let kinds = cluster.cache.settings.custom_kinds.load();
    let group = group_of(&manifest.api_version);
    kinds
        .iter()
        .find(|kind| kind.holds(group, &manifest.kind))
        .cloned()
}

/// Why an object of a known custom kind cannot be read, such as an unknown version.
pub fn why_unreadable(cluster: &ClusterSource, manifest: &Manifest) -> Option<String> {
    kind_of(cluster, manifest)?.read(&manifest.json("")).err()
}

pub async fn update(
    cluster: &ClusterSource,
    manifest: &Manifest,
    new: &mut Workload,
    report: &mut CheckReport,
) -> Option<LiveUpdate> {
    let (kind, namespace) = (kind_of(cluster, manifest)?, new.meta.namespace.clone());
    let mut stored = match cluster.client() {
        Some(client) => {
            let resource = client::resource(&manifest.api_version, &manifest.kind, &kind.resource);
            let object = Object::new(client::api(client, &resource, &namespace), manifest.name());
            let read = object.get_opt::<Value>().await;
            read.unwrap_or_else(|error| {
                report.note_once(format!(
                    "the existing {} cannot be read, so they count as absent: {}",
                    kind.resource,
                    error.describe()
                ));
                None
            })?
        }
        None => {
            let is_it = |each: &&Manifest| {
                (&each.api_version, &each.kind, each.name())
                    == (&manifest.api_version, &manifest.kind, manifest.name())
                    && each.namespace(&cluster.namespace) == namespace
            };
            cluster.snapshot.iter().find(is_it)?.json(&namespace)
        }
    };
    drop_nulls(&mut stored);
    update::align_custom(&kind, new, &manifest.json(&namespace), &stored)
}

/// The custom workloads that have no owner and have not finished.
pub async fn running(
    cluster: &ClusterSource,
    namespace: &str,
    report: &mut CheckReport,
) -> Vec<Workload> {
    let mut all = Vec::new();
    for (kind, mut object) in stored(cluster, namespace, report).await {
        drop_nulls(&mut object);
        let is_over = match kind.progress(&object) {
            Some(ReportedProgress::Ready | ReportedProgress::Failed(_)) => kind.runs_to_completion,
            _ => false,
        };
        let workload = kind.read(&object).ok().flatten();
        all.extend(workload.filter(|workload| !is_over && workload.meta.owner().is_none()));
    }
    all
}

async fn stored(
    cluster: &ClusterSource,
    namespace: &str,
    report: &mut CheckReport,
) -> Vec<(CustomKind, Value)> {
    let Some(client) = cluster.client() else {
        let own = cluster
            .snapshot
            .iter()
            .filter(|each| namespace.is_empty() || each.namespace(&cluster.namespace) == namespace);
        return own
            .filter_map(|each| Some((kind_of(cluster, each)?, each.json(&cluster.namespace))))
            .collect();
    };
    let mut all = Vec::new();
    let groups = client.list_api_groups().await.unwrap_or_default().groups;
    for kind in cluster.cache.settings.custom_kinds.load_full().iter() {
        let versions = groups
            .iter()
            .filter(|group| group.name == kind.group)
            .flat_map(|group| &group.versions);
        let known = versions.filter(|each| {
            kind.versions.is_empty() || kind.versions.iter().any(|own| *own == each.version)
        });
        let api_versions: Vec<&str> = known.map(|each| each.group_version.as_str()).collect();
        match list(client, kind, &api_versions, namespace).await {
            Ok(objects) => all.extend(objects.into_iter().map(|object| (kind.clone(), object))),
            Err(error) => report.note_once(format!(
                "the {} are left out: {}",
                kind.resource,
                error.describe()
            )),
        }
    }
    all
}

/// Lists a kind at the first of these API versions that serves it.
async fn list(
    client: &Client,
    kind: &CustomKind,
    api_versions: &[&str],
    namespace: &str,
) -> kube::Result<Vec<Value>> {
    for api_version in api_versions {
        let api = client::api(
            client,
            &client::resource(api_version, &kind.kind, &kind.resource),
            namespace,
        );
        match client::list(api, ListParams::default(), |object| object).await {
            Err(error) if error.is_not_found() => {}
            other => return other,
        }
    }
    Ok(Vec::new())
}
