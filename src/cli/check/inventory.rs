//! Filling a `Catalog` from the input and the cluster. Of a Secret, only its name and its keys are kept.

use std::collections::BTreeSet;

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;

use super::operators::{is_for_an_operator, may_write};
use super::release::NamespaceInput;
use super::report::CheckReport;
use crate::cache::kinds::secret_makers;
use crate::cli::object_names::{self, Names};
use crate::client::{self, ApiFailure};
use crate::fit::catalog::{Brought, Catalog, Present};
use crate::input::manifest::Manifest;
use crate::model::k8s::meta::{Head, group_of};
use crate::model::workload::hook::HelmHook;
use crate::model::workload::uses::{Use, Used, keys_of};

pub async fn catalog(
    release: &NamespaceInput<'_>,
    uses: &[&Use],
    report: &mut CheckReport,
) -> Catalog {
    let mut catalog = Catalog {
        has_running_workload: release.is_installed,
        ..Catalog::default()
    };
    for manifest in release.own(release.manifests) {
        add_from_input(manifest, &mut catalog);
    }
    let (stores, namespace) = (&release.cluster.cache.stores, release.namespace);
    let makers = secret_makers::in_namespace(stores, namespace);
    let made = makers
        .iter()
        .map(|maker| (Used::Secret, maker.secret.clone()));
    catalog
        .promised
        .extend(made.chain([(Used::ConfigMap, "kube-root-ca.crt".into())]));

    let mut kinds: BTreeSet<Used> = uses.iter().map(|used| used.kind).collect();
    // Whether a hook runs depends on whether the release is there already, which its ConfigMaps show.
    let has_hook = release
        .workloads
        .iter()
        .any(|(_, workload)| HelmHook::of(&workload.meta.annotations).is_some());
    kinds.extend(has_hook.then_some(Used::ConfigMap));
    for kind in kinds {
        let read = match release.cluster.client() {
            Some(client) => from_cluster(client, release, kind, uses)
                .await
                .map(Present::Listed),
            None => Ok(from_snapshot(release, kind)),
        };
        let present = read.unwrap_or_else(|why| {
            report.note_once(format!(
                "references to {} are not checked: {why}",
                kind.names().1
            ));
            Present::Unreadable
        });
        if matches!(present, Present::Unasked) && !release.cluster.snapshot.is_empty() {
            let plural = kind.names().1;
            report.note_once(format!("the cluster file has no {plural} for the namespace {namespace}, so references to them are not checked"));
        }
        catalog.present.insert(kind, present);
    }
    catalog
}

/// A volume that an admin made serves claims of its class, whether or not there is such a StorageClass.
fn class_of_volume(volume: &Value) -> Option<String> {
    volume["spec"]["storageClassName"]
        .as_str()
        .map(String::from)
}

fn add_from_input(manifest: &Manifest, catalog: &mut Catalog) {
    let group = group_of(&manifest.api_version);
    if let Some(kind) = Used::ALL
        .into_iter()
        .find(|kind| kind.names().0 == manifest.kind)
    {
        let object = manifest.json("");
        let Head { metadata } = Head::deserialize(&object).unwrap_or_default();
        let brought = catalog
            .brought
            .entry((kind, manifest.name().into()))
            .or_default();
        let Brought { keys, hook } = brought;
        keys.extend(keys_of(&object));
        // A chart may have the same object twice: as a hook, and as an ordinary object.
        *hook = hook.take().or(HelmHook::of(&metadata.annotations));
    } else if manifest.kind == "PersistentVolume" {
        catalog.promised.extend(
            class_of_volume(&manifest.json("")).map(|class| (Used::StorageClass, class.into())),
        );
    } else if group == "rbac.authorization.k8s.io" {
        let role = manifest.json("");
        catalog.writable.extend(
            [Used::Secret, Used::ConfigMap]
                .into_iter()
                .filter(|kind| may_write(&role, "", kind.names().1)),
        );
    } else if let Some(name) =
        manifest.annotation("service.beta.openshift.io/serving-cert-secret-name")
    {
        catalog.promised.insert((Used::Secret, name.into()));
    } else if is_for_an_operator(manifest) {
        catalog.stems.push(manifest.name().into());
        add_mentions(&manifest.json("")["spec"], catalog);
    }
}

/// Any name in such a resource may be that of a Secret that it makes.
fn add_mentions(value: &Value, catalog: &mut Catalog) {
    let lists = value.as_array().into_iter().flatten();
    for inner in lists.chain(value.as_object().into_iter().flat_map(|map| map.values())) {
        add_mentions(inner, catalog);
    }
    catalog
        .promised
        .extend(value.as_str().map(|name| (Used::Secret, name.into())));
}

/// If the file has no object of a kind, the cluster may still have some.
fn from_snapshot(release: &NamespaceInput<'_>, kind: Used) -> Present {
    let of_kind = |name: &'static str| {
        release
            .own(&release.cluster.snapshot)
            .filter(move |each| each.kind == name)
    };
    let mut names: Names = of_kind(kind.names().0)
        .map(|each| (each.name().into(), Some(keys_of(&each.json("")))))
        .collect();
    if names.is_empty() {
        return Present::Unasked;
    }
    if kind == Used::StorageClass {
        names.extend(
            of_kind("PersistentVolume")
                .filter_map(|volume| Some((class_of_volume(&volume.json(""))?, None))),
        );
    }
    Present::Listed(names)
}

async fn from_cluster(
    client: &Client,
    release: &NamespaceInput<'_>,
    kind: Used,
    uses: &[&Use],
) -> Result<Names, String> {
    let stores = &release.cluster.cache.stores;
    let mut makers = secret_makers::ALL.iter().filter(|_| kind == Used::Secret);
    if let Some(problem) = makers.find_map(|maker| stores.health_of(*maker).problem) {
        return Err(problem.message);
    }
    let uses: Vec<&Use> = uses
        .iter()
        .copied()
        .filter(|used| used.kind == kind)
        .collect();
    read(client, kind, release.namespace, &uses)
        .await
        .map_err(|error| error.describe())
}

async fn read(client: &Client, kind: Used, namespace: &str, uses: &[&Use]) -> kube::Result<Names> {
    let mut names = object_names::read(client, kind, namespace, uses).await?;
    if uses
        .iter()
        .any(|used| used.kind == Used::StorageClass && !names.contains_key(&used.name))
    {
        let volumes = client::api(
            client,
            &client::resource("v1", "PersistentVolume", "persistentvolumes"),
            "",
        );
        let classes = client::list(volumes, ListParams::default(), |volume: Value| {
            class_of_volume(&volume)
        })
        .await?;
        names.extend(classes.into_iter().flatten().map(|class| (class, None)));
    }
    Ok(names)
}
