//! `plimsoll cleanup`: removes everything that could still block or protect a workload once Plimsoll is gone.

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
use crate::model::k8s::meta::{Conditioned, Head, Meta};
use crate::model::k8s::node::Node;
use crate::model::names;
use crate::model::workload::Kind;
use crate::protect::{self, retirement};

#[derive(clap::Args)]
pub struct CleanupArgs {
    /// Also delete Plimsoll's certificate, remembered node shapes and Lease from its namespace (-n)
    #[arg(long)]
    purge: bool,
    /// Remove only these, separated by commas
    #[arg(long, value_enum, value_delimiter = ',', value_name = "WHAT")]
    only: Vec<Category>,
    /// Do nothing while Plimsoll is installed
    #[arg(long)]
    if_uninstalled: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Category {
    /// The disruption budgets that block drains
    Budgets,
    /// The cordons on nodes that Plimsoll is retiring
    Nodes,
    /// The labels and annotations that protect pods
    Pods,
    /// The status conditions (signals) that end deploys
    Stalls,
}

enum Undo {
    Patch(Value),
    PatchStatus(Value),
    Delete,
}

/// Takes an object's metadata and its JSON.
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

fn signal(_: &Meta, json: &str) -> Option<Undo> {
    let Conditioned { metadata, status } = serde_json::from_str(json).ok()?;
    conditions::removal(&metadata.resource_version, &status.conditions).map(Undo::PatchStatus)
}

pub async fn run(args: CleanupArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let client = connection.reach().await?;
    match installation::registration(&client).metadata().await {
        Ok(_) if args.if_uninstalled => {
            output::note("Plimsoll is installed, so nothing is done");
            return Ok(Exit::Success);
        }
        Ok(_) => output::note(
            "Plimsoll is still installed; a running watcher will redo any change that its policy asks for",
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
                "Pods released: {}. Signals removed: {}. Budgets deleted: {}. Retirements undone: {}.",
                done[&Category::Pods],
                done[&Category::Stalls],
                done[&Category::Budgets],
                done[&Category::Nodes]
            );
            for error in &errors {
                output::error(error);
            }
        }
    }
    Ok(if errors.is_empty() {
        Exit::Success
    } else {
        Exit::Failed
    })
}

/// Cleans up the categories in `only`, or all if it is empty. Returns the number of objects cleaned in each.
async fn sweep_all(
    client: &Client,
    only: &[Category],
    errors: &mut Vec<String>,
) -> BTreeMap<Category, usize> {
    let is_wanted = |category: Category| only.is_empty() || only.contains(&category);
    let of = |kind: Kind| client::resource(kind.api_version(), kind.name(), kind.resource());
    let budgets = ApiResource::erase::<PodDisruptionBudget>(&());
    // Removing the budgets alone still removes the label by which they select pods.
    let pod: CleanupRule = if is_wanted(Category::Pods) {
        pod
    } else {
        budget_label
    };
    let sweeps: [(Category, ApiResource, CleanupRule); 7] = [
        (Category::Budgets, budgets, |_, _| Some(Undo::Delete)),
        (Category::Stalls, of(Kind::Deployment), signal),
        (Category::Stalls, of(Kind::StatefulSet), signal),
        (Category::Stalls, of(Kind::DaemonSet), signal),
        (
            Category::Stalls,
            ApiResource::erase::<v1::PersistentVolumeClaim>(&()),
            signal,
        ),
        (Category::Nodes, ApiResource::erase::<v1::Node>(&()), node),
        (Category::Pods, of(Kind::Pod), pod),
    ];
    let mut done = BTreeMap::new();
    for (category, resource, find) in sweeps {
        let count = done.entry(category).or_insert(0);
        let params = match category {
            Category::Pods if !is_wanted(category) && is_wanted(Category::Budgets) => {
                ListParams::default().labels(names::BLOCK_DRAIN)
            }
            _ if !is_wanted(category) => continue,
            Category::Budgets => {
                ListParams::default().fields(&format!("metadata.name={}", names::DRAIN_BUDGET))
            }
            _ => ListParams::default(),
        };
        let listing = Listing {
            api: client::api(client, &resource, ""),
            params,
            metadata_only: category == Category::Pods,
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
        match object.delete(None, None).await {
            Err(error) if !error.is_not_found() => errors.push(error.describe()),
            _ => {}
        }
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

/// Cleans up one resource, and lists it again after a conflict. Returns the number of objects cleaned.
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
            let api = || client::api(client, resource, &metadata.namespace);
            let object = || Object::new(api(), &metadata.name);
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
