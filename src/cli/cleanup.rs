//! `plimsoll cleanup`: takes off all that could block or protect a workload once Plimsoll is gone.

use std::collections::BTreeMap;

use anstream::println;
use futures::StreamExt;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::Exit;
use super::output::{self, Format};
use crate::cluster::api::{Api, ApiError, Patch, Query};
use crate::cluster::conditions;
use crate::cluster::connection::Connection;
use crate::cluster::resource::{self, Resource};
use crate::model::meta::Head;
use crate::model::names;
use crate::model::node::Node;
use crate::model::workload::{Kind, Workload};
use crate::protect::{self, retirement};

#[derive(clap::Args)]
pub struct Args {
    /// Also delete the certificate, the remembered shapes and the Lease from Plimsoll's namespace (-n)
    #[arg(long)]
    purge: bool,
    /// Do nothing while Plimsoll is installed
    #[arg(long)]
    if_uninstalled: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// A path, and the patch to send to it; with no patch it is deleted.
type Undo = (String, Option<(Patch, Value)>);
type Finder = fn(&str) -> serde_json::Result<Option<Undo>>;

fn pod(json: &str) -> serde_json::Result<Option<Undo>> {
    let meta = serde_json::from_str::<Head>(json)?.metadata;
    let edit = protect::remove(&meta.labels, &meta.annotations);
    let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "labels": edit.labels, "annotations": edit.annotations}});
    Ok((edit != Default::default()).then(|| {
        (
            resource::PODS.object(&meta.namespace, &meta.name),
            Some((Patch::Merge, patch)),
        )
    }))
}

fn budget(json: &str) -> serde_json::Result<Option<Undo>> {
    let meta = serde_json::from_str::<Head>(json)?.metadata;
    Ok(Some((
        resource::BUDGETS.object(&meta.namespace, &meta.name),
        None,
    )))
}

fn node(json: &str) -> serde_json::Result<Option<Undo>> {
    let node: Node = serde_json::from_str(json)?;
    Ok(node.retiring_since().map(|_| {
        (
            resource::NODES.object("", node.name()),
            Some((Patch::Merge, retirement::undo(&node))),
        )
    }))
}

fn stall(kind: Kind, json: &str) -> serde_json::Result<Option<Undo>> {
    let workload = Workload::from_json(kind, json)?;
    let (path, patch) = conditions::removal(&workload);
    Ok(workload
        .status
        .conditions
        .our_stall()
        .map(|_| (path, Some((Patch::Strategic, patch)))))
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<Exit> {
    let api = connection.reach().await?;
    let registered = api
        .get_if_present::<Head>(&resource::VALIDATING.object("", names::REGISTRATION))
        .await;
    let is_installed = if args.if_uninstalled {
        registered?
    } else {
        registered.unwrap_or_default()
    }
    .is_some();
    if is_installed && args.if_uninstalled {
        output::note("Plimsoll is installed, so nothing is done");
        return Ok(Exit::Fine);
    }
    if is_installed {
        output::note(
            "Plimsoll is still installed; a running watcher will put back what its policy asks for",
        );
    }

    let all = |kind: Kind| Query::all(Resource::of(kind), "");
    let jobs: [(&str, Query, Finder); 6] = [
        (
            "budgets",
            Query::named(resource::BUDGETS, "", names::DRAIN_BUDGET),
            budget,
        ),
        ("stalls", all(Kind::Deployment), |json| {
            stall(Kind::Deployment, json)
        }),
        ("stalls", all(Kind::StatefulSet), |json| {
            stall(Kind::StatefulSet, json)
        }),
        ("stalls", all(Kind::DaemonSet), |json| {
            stall(Kind::DaemonSet, json)
        }),
        ("nodes", Query::all(resource::NODES, ""), node),
        ("pods", all(Kind::Pod).metadata(), pod),
    ];
    let (mut done, mut errors) = (BTreeMap::new(), Vec::new());
    for (name, query, find) in jobs {
        *done.entry(name).or_insert(0) += sweep(&api, &query, find, &mut errors).await;
    }
    if args.purge {
        let home = connection
            .namespace
            .clone()
            .unwrap_or(super::home_or_usual(&api).await);
        for (resource, name) in [
            (resource::SECRETS, names::CERTIFICATE_SECRET),
            (resource::CONFIG_MAPS, names::SHAPES_CONFIG_MAP),
            (resource::LEASES, names::WATCHER),
        ] {
            errors.extend(
                undo(&api, (resource.object(&home, name), None))
                    .await
                    .err()
                    .filter(|error| !error.is_not_found())
                    .map(|error| error.to_string()),
            );
        }
    }

    errors.dedup();
    match args.output {
        Format::Json => output::json(json!({"cleaned": done, "errors": errors})),
        Format::Text => {
            println!(
                "Pods released: {}. Stalls removed: {}. Budgets deleted: {}. Retirements undone: {}.",
                done["pods"], done["stalls"], done["budgets"], done["nodes"]
            );
            errors.iter().for_each(|error| output::error(error));
        }
    }
    Ok(if errors.is_empty() {
        Exit::Fine
    } else {
        Exit::Failed
    })
}

async fn undo(api: &Api, (path, patch): Undo) -> Result<Vec<u8>, ApiError> {
    match patch {
        Some((kind, patch)) => api.patch(&path, kind, &patch).await,
        None => api.send(Method::DELETE, &path, &json!({})).await,
    }
}

/// Lists again for as long as objects change under it, and tells how many it cleaned.
async fn sweep(api: &Api, query: &Query, find: Finder, errors: &mut Vec<String>) -> usize {
    let mut cleaned = 0;
    for tries_left in (0..5).rev() {
        let mut found = Vec::new();
        let listed = api
            .for_each(query, &mut |json| found.extend(find(json).ok().flatten()))
            .await;
        let results: Vec<_> = futures::stream::iter(found)
            .map(|item| undo(api, item))
            .buffer_unordered(8)
            .collect()
            .await;
        cleaned += results.iter().filter(|result| result.is_ok()).count();
        let failures: Vec<ApiError> = results
            .into_iter()
            .filter_map(Result::err)
            .chain(listed.err())
            .filter(|error| !error.is_not_found())
            .collect();
        if tries_left == 0
            || !failures.iter().any(|error| {
                error.is(StatusCode::CONFLICT) || error.is(StatusCode::TOO_MANY_REQUESTS)
            })
        {
            errors.extend(failures.iter().map(ToString::to_string));
            break;
        }
    }
    cleaned
}
