//! The checks `wiring` and `probes`, and the claims that nothing mounts. The input is laid over the cluster's objects.
//! Whatever is wrong with an object of the input is reported, and of any other object, only what the input breaks.

use std::collections::HashMap;
use std::sync::Arc;

use super::operators;
use super::release::NamespaceInput;
use super::report::CheckReport;
use super::source::ClusterSource;
use crate::cli::wiring::WiringReader;
use crate::fit::wiring::{
    Backend, Numbers, WiredKind, WiredObject, Wiring, numbers_in, probes, services,
};
use crate::fit::{self, Found};
use crate::input::manifest::Manifest;
use crate::model::workload::uses;
use crate::policy::Policy;

const ROUTES: [WiredKind; 3] = [
    WiredKind::Ingress,
    WiredKind::HttpRoute,
    WiredKind::GrpcRoute,
];
const BACKEND_USERS: [WiredKind; 2] = [WiredKind::Service, WiredKind::Autoscaler];

pub async fn check(release: &NamespaceInput<'_>, report: &mut CheckReport) {
    let (namespace, stores) = (release.namespace, &release.cluster.cache.stores);
    let read = |it: &'_ Manifest| {
        WiredObject::new(
            WiredKind::of(&it.api_version, &it.kind)?,
            it.json(namespace),
        )
    };
    let own = release.own(release.manifests);
    let (manifests, mut objects): (Vec<_>, Vec<_>) =
        own.filter_map(|it| Some((it, read(it)?))).unzip();
    if objects.is_empty() && release.workloads.is_empty() {
        return;
    }
    let mut reader = WiringReader::new(release.cluster.running_source());
    let mut before = reader
        .objects(namespace, &kinds_affected_by(&objects))
        .await;
    if !objects.is_empty() || !before.objects.is_empty() {
        reader.add_workloads(namespace, &mut before).await;
    }
    before.has_operator = release
        .own(release.manifests)
        .any(operators::may_add_backends);
    let mut after = before.clone();
    if !objects.is_empty() || !before.objects.is_empty() {
        after.apply(
            &mut objects,
            backends_of(release).map(|(.., it)| it).collect(),
        );
    }
    reader
        .confirm(namespace, &mut [&mut after, &mut before], stores)
        .await;

    for (manifest, object) in manifests.into_iter().zip(&objects) {
        release.warn(
            object.into(),
            Some(manifest),
            after.find(object, stores),
            report,
        );
    }
    for object in &after.objects[..after.objects.len() - objects.len()] {
        release.warn(
            object.into(),
            None,
            newly_found(object, &before, &after, release),
            report,
        );
    }
    // These are made again one at a time, since keeping them all would multiply the memory that a large input needs.
    for (manifest, set, backend) in backends_of(release) {
        let (set, object) = (&backend.workload.pod_sets[set], manifest.json(namespace));
        let found = probes::find(&after, &backend, set.spec_in(&object), &set.spec_path);
        release.warn((&*backend.workload).into(), Some(manifest), found, report);
    }
    note_unread(&reader, report);
}

/// The kinds that may point at the input's objects, or that those may point at or replace.
fn kinds_affected_by(objects: &[WiredObject]) -> Vec<WiredKind> {
    let has = |kind: WiredKind| objects.iter().any(|it| it.kind == kind);
    let routes = ROUTES.into_iter().filter(|_| has(WiredKind::Service));
    let claims = has(WiredKind::Claim).then_some(WiredKind::Claim);
    BACKEND_USERS
        .into_iter()
        .chain(routes)
        .chain(claims)
        .collect()
}

/// One for each pod set, with its manifest and its index.
fn backends_of<'a>(
    release: &NamespaceInput<'a>,
) -> impl Iterator<Item = (&'a Manifest, usize, Backend)> {
    let configs = release
        .own(release.manifests)
        .filter(|it| matches!(it.kind.as_str(), "ConfigMap" | "Secret"));
    let numbers = |it: &Manifest| {
        numbers_in(
            &it.json("")[if it.kind == "Secret" {
                "stringData"
            } else {
                "data"
            }],
        )
    };
    let numbers: HashMap<(&str, &str), Numbers> = configs
        .map(|it| ((it.kind.as_str(), it.name()), numbers(it)))
        .collect();
    release
        .workloads
        .iter()
        .flat_map(move |(manifest, workload)| {
            let mut backends = Vec::new();
            let (object, workload) = (manifest.json(release.namespace), Arc::new(workload.clone()));
            for (index, set) in workload.pod_sets.iter().enumerate() {
                let mut backend = Backend::new(&workload, set, &object);
                for used in uses::of_pod(&object, set.spec_in(&object), "") {
                    backend.numbers.extend(
                        numbers
                            .get(&(used.kind.names().0, used.name.as_str()))
                            .into_iter()
                            .flatten(),
                    );
                }
                backends.push((*manifest, index, backend));
            }
            backends
        })
}

/// An update that leaves a Service has been reported on its workload already.
fn newly_found(
    object: &WiredObject,
    before: &Wiring,
    after: &Wiring,
    release: &NamespaceInput<'_>,
) -> Vec<Found> {
    let stores = &release.cluster.cache.stores;
    let (old, mut new) = (before.find(object, stores), after.find(object, stores));
    new.retain(|it| {
        !services::is_about_the_selector(it)
            && old.iter().all(|old| old.finding.at != it.finding.at)
    });
    new
}

/// Judges the objects that exist, in one namespace or with `""` in all.
pub async fn audit(
    cluster: &ClusterSource,
    namespace: &str,
    policy: &Policy,
    report: &mut CheckReport,
) {
    let (mut reader, inputs) = (
        WiringReader::new(cluster.running_source()),
        cluster.cache.inputs(),
    );
    for (namespace, mut wiring) in reader
        .by_namespace(namespace, &[&BACKEND_USERS[..], &ROUTES].concat())
        .await
    {
        if !cluster.judges(&namespace, policy) {
            continue;
        }
        reader
            .confirm(&namespace, &mut [&mut wiring], inputs.stores)
            .await;
        for object in &wiring.objects {
            let verdict = fit::warn_of(
                object.into(),
                wiring.find(object, inputs.stores),
                &inputs,
                policy,
            );
            report.add_findings(object.into(), None, &verdict);
        }
    }
    note_unread(&reader, report);
}

fn note_unread(reader: &WiringReader<'_>, report: &mut CheckReport) {
    if !reader.unread.is_empty() {
        let kinds = Vec::from_iter(reader.unread.iter().copied()).join(", ");
        report.note_once(format!(
            "wiring may miss something, because these cannot be listed: {kinds}"
        ));
    }
}
