//! `plimsoll cleanup`: takes off all that could block or protect a workload once Plimsoll is gone.

use std::collections::BTreeMap;

use anstream::println;
use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{self, ConfigMap, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Client;
use kube::api::{ApiResource, ListParams, Patch};
use serde_json::{Value, json};

use super::exit::Exit;
use super::installation;
use super::output::{self, Format};
use crate::client::connection::Connection;
use crate::client::{self, ApiFailure, Listing, Object};
use crate::diagnose::ending::conditions;
use crate::model::k8s::meta::{Head, Meta};
use crate::model::k8s::node::Node;
use crate::model::names;
use crate::model::workload::{Kind, Workload};
use crate::protect::{self, retirement};

#[derive(clap::Args)]
pub struct CleanupArgs {
    /// Also delete the certificate, the remembered shapes and the Lease from Plimsoll's namespace (-n)
    #[arg(long)]
    purge: bool,
    /// Take off only these
    #[arg(long, value_enum, value_delimiter = ',', value_name = "MARKS")]
    only: Vec<Marks>,
    /// Do nothing while Plimsoll is installed
    #[arg(long)]
    if_uninstalled: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Marks {
    /// The disruption budgets that block drains
    Budgets,
    /// The cordons of nodes that are retiring
    Nodes,
    /// The labels and annotations that protect pods
    Pods,
    /// The conditions that end deploys
    Stalls,
}

enum Undo {
    Patch(Value),
    PatchStatus(Value),
    Delete,
}

/// What to do to an object, given its metadata and its JSON.
type CleanupRule = fn(&Meta, &str) -> Option<Undo>;

fn pod(meta: &Meta, _: &str) -> Option<Undo> {
    let edit = protect::remove(&meta.labels, &meta.annotations);
    (edit != protect::Edit::default()).then(|| Undo::Patch(edit.patch_of(&meta.resource_version)))
}

fn budget_label(meta: &Meta, _: &str) -> Option<Undo> {
    let patch = json!({"metadata": {"labels": {names::BLOCK_DRAIN: null}}});
    meta.labels
        .has(names::BLOCK_DRAIN)
        .then_some(Undo::Patch(patch))
}

fn node(_: &Meta, json: &str) -> Option<Undo> {
    let node: Node = serde_json::from_str(json).ok()?;
    node.retiring_since()
        .map(|_| Undo::Patch(retirement::undo(&node)))
}

fn stall(_: &Meta, json: &str) -> Option<Undo> {
    // All three kinds keep their conditions in the same place.
    let workload = Workload::from_json(Kind::Deployment, json).ok()?;
    conditions::removal(&workload).map(Undo::PatchStatus)
}

pub async fn run(args: CleanupArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let client = connection.reach().await?;
    match installation::registration(&client).metadata().await {
        Ok(_) if args.if_uninstalled => {
            output::note("Plimsoll is installed, so nothing is done");
            return Ok(Exit::Fine);
        }
        Ok(_) => output::note(
            "Plimsoll is still installed; a running watcher will put back what its policy asks for",
        ),
        Err(error) if args.if_uninstalled && !error.is_not_found() => return Err(error.into()),
        Err(_) => {}
    }

    let mut errors = Vec::new();
    let done = sweep_all(&client, &args.only, &mut errors).await;
    if args.purge {
        errors.extend(purge(&client, connection.namespace.clone()).await);
    }

    errors.dedup();
    match args.output {
        Format::Json => output::json(json!({"cleaned": done, "errors": errors})),
        Format::Text => {
            println!(
                "Pods released: {}. Stalls removed: {}. Budgets deleted: {}. Retirements undone: {}.",
                done[&Marks::Pods],
                done[&Marks::Stalls],
                done[&Marks::Budgets],
                done[&Marks::Nodes]
            );
            for error in &errors {
                output::error(error);
            }
        }
    }
    Ok(if errors.is_empty() {
        Exit::Fine
    } else {
        Exit::Failed
    })
}

/// Tells how many objects it took each kind of mark off. An empty `only` means all.
async fn sweep_all(
    client: &Client,
    only: &[Marks],
    errors: &mut Vec<String>,
) -> BTreeMap<Marks, usize> {
    let is_wanted = |marks: Marks| only.is_empty() || only.contains(&marks);
    let of = |kind: Kind| client::resource(kind.api_version(), kind.name(), kind.resource());
    let budgets = ApiResource::erase::<PodDisruptionBudget>(&());
    let sweeps: [(Marks, ApiResource, CleanupRule); 6] = [
        (Marks::Budgets, budgets, |_, _| Some(Undo::Delete)),
        (Marks::Stalls, of(Kind::Deployment), stall),
        (Marks::Stalls, of(Kind::StatefulSet), stall),
        (Marks::Stalls, of(Kind::DaemonSet), stall),
        (Marks::Nodes, ApiResource::erase::<v1::Node>(&()), node),
        (
            Marks::Pods,
            of(Kind::Pod),
            if is_wanted(Marks::Pods) {
                pod
            } else {
                budget_label
            },
        ),
    ];
    let mut done = BTreeMap::new();
    for (marks, resource, find) in sweeps {
        let count = done.entry(marks).or_insert(0);
        let params = match marks {
            Marks::Pods if !is_wanted(marks) && is_wanted(Marks::Budgets) => {
                ListParams::default().labels(names::BLOCK_DRAIN)
            }
            _ if !is_wanted(marks) => continue,
            Marks::Budgets => {
                ListParams::default().fields(&format!("metadata.name={}", names::DRAIN_BUDGET))
            }
            _ => ListParams::default(),
        };
        let listing = Listing {
            api: client::api(client, &resource, ""),
            params,
            metadata_only: marks == Marks::Pods,
        };
        *count += sweep(client, &resource, &listing, find, errors).await;
    }
    done
}

async fn purge(client: &Client, namespace: Option<String>) -> Vec<String> {
    let namespace = namespace.unwrap_or(installation::own_namespace(client, None).await);
    let mut errors = Vec::new();
    for object in [
        Object::of::<Secret>(client, &namespace, names::CERTIFICATE_SECRET),
        Object::of::<ConfigMap>(client, &namespace, names::SHAPES_CONFIG_MAP),
        Object::of::<Lease>(client, &namespace, names::WATCHER),
    ] {
        let error = object.delete(None, None).await.err();
        errors.extend(
            error
                .filter(|error| !error.is_not_found())
                .map(|error| error.describe()),
        );
    }
    errors
}

async fn undo((object, undo): (Object, Undo)) -> kube::Result<()> {
    match undo {
        Undo::Patch(patch) => object.patch(Patch::Merge(patch)).await,
        Undo::PatchStatus(patch) => object.patch_status(patch).await,
        Undo::Delete => object.delete(None, None).await,
    }
}

/// Lists again for as long as objects change under it, and tells how many it cleaned.
async fn sweep(
    client: &Client,
    resource: &ApiResource,
    listing: &Listing,
    find: CleanupRule,
    errors: &mut Vec<String>,
) -> usize {
    let mut cleaned = 0;
    for tries_left in (0..5).rev() {
        let mut found = Vec::new();
        let listed = listing.for_each(|json| {
            let Head { metadata } = serde_json::from_str(json).unwrap_or_default();
            let object = || {
                Object::new(
                    client::api(client, resource, &metadata.namespace),
                    &metadata.name,
                )
            };
            found.extend(find(&metadata, json).map(|undo| (object(), undo)));
        });
        let listed = listed.await;
        let results: Vec<_> = futures::stream::iter(found)
            .map(undo)
            .buffer_unordered(8)
            .collect()
            .await;
        cleaned += results.iter().filter(|result| result.is_ok()).count();
        let failures = results
            .into_iter()
            .filter_map(Result::err)
            .chain(listed.err());
        let failures: Vec<kube::Error> = failures.filter(|error| !error.is_not_found()).collect();
        if tries_left == 0 || !failures.iter().any(ApiFailure::is_routine) {
            errors.extend(failures.iter().map(ApiFailure::describe));
            break;
        }
    }
    cleaned
}
