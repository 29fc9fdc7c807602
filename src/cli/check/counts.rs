//! The input's objects against the quotas on how many there may be, such as `services` or `count/secrets`.

use kube::api::{ApiResource, GroupVersionKind, ListParams};
use serde_json::{Value, json};

use super::release::NamespaceInput;
use super::report::CheckReport;
use crate::cache::kinds::quotas::Quotas;
use crate::client::{self, ApiFailure};
use crate::fit::JudgedObject;
use crate::fit::quota::counts::{self, CountedLine};
use crate::input::manifest::Manifest;
use crate::model::k8s::meta::Head;
use crate::model::workload::hook::{ARGO_HOOK, HELM_HOOK};

/// `None` for a hook, which may come and go between the others.
fn resource_of(manifest: &Manifest) -> Option<ApiResource> {
    let version = client::group_version(&manifest.api_version)?;
    let is_hook = [HELM_HOOK, ARGO_HOOK]
        .iter()
        .any(|key| manifest.annotation(key).is_some());
    let kind = GroupVersionKind::gvk(&version.group, &version.version, &manifest.kind);
    (!is_hook && !manifest.name().is_empty()).then(|| ApiResource::from_gvk(&kind))
}

pub async fn check(release: &NamespaceInput<'_>, report: &mut CheckReport) {
    let quotas = release
        .cluster
        .cache
        .stores
        .get::<Quotas>()
        .in_namespace(release.namespace);
    for line in quotas.iter().flat_map(|quota| counts::lines(quota)) {
        let (plural, group) = line.resource.split_once('.').unwrap_or((line.resource, ""));
        let counted = release.own(release.manifests).filter_map(|manifest| {
            let resource =
                resource_of(manifest).filter(|it| it.plural == plural && it.group == group);
            Some((manifest, resource?))
        });
        let counted: Vec<(&Manifest, ApiResource)> = counted.collect();
        let Some((_, resource)) = counted.first() else {
            continue;
        };
        let present = present(release, &line, resource)
            .await
            .unwrap_or_else(|error| {
                let why = error.describe();
                report.note_once(format!(
                    "the existing {plural} are not counted against the quota: {why}"
                ));
                Vec::new()
            });
        let applied = Vec::from_iter(counted.iter().map(|(it, _)| it.json(release.namespace)));
        if let Some((index, found)) = line.excess(&present, &applied) {
            let Head { metadata } =
                serde::Deserialize::deserialize(&applied[index]).unwrap_or_default();
            let manifest = counted[index].0;
            release.warn(
                JudgedObject::new(&manifest.kind, &metadata),
                Some(manifest),
                vec![found],
                report,
            );
        }
    }
}

/// Reads only metadata where that is enough, as it is for Secrets.
async fn present(
    release: &NamespaceInput<'_>,
    line: &CountedLine<'_>,
    resource: &ApiResource,
) -> kube::Result<Vec<Value>> {
    match release.cluster.client().filter(|_| !line.reads_the_spec()) {
        Some(client) => {
            let api = client::api(client, resource, release.namespace);
            let all = client::list_metadata(api, ListParams::default()).await?;
            Ok(all
                .iter()
                .map(|it| json!({"metadata": {"name": it.name}}))
                .collect())
        }
        None => {
            let listed = release
                .cluster
                .running_source()
                .list(resource, release.namespace, Some);
            Ok(listed.await?.unwrap_or_default())
        }
    }
}
