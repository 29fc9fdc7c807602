//! `plimsoll policy`: prints each value of the policy, with the file and line that set it.

mod values;

use std::path::PathBuf;

use anstream::println;
use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Client;
use serde_json::json;

use super::exit::Exit;
use super::installation;
use super::output::{self, Format};
use super::policy_file::{self, WrittenPolicy};
use crate::cache::kinds::settings;
use crate::client::connection::Connection;
use crate::client::{ApiFailure, Object};
use crate::model::names;

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// Show this policy file or ConfigMap manifest instead of the cluster's policy
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: PolicyArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let mut notes = Vec::new();
    let written = match &args.policy {
        Some(path) => policy_file::read(path)?,
        None => installed(&connection.reach().await?, &mut notes).await?,
    };
    notes.extend(policy_file::slips(&written.policy));
    let mut labels = None;
    if let Some(name) = &connection.namespace {
        let client = connection.reach().await?;
        let namespace = Object::of::<Namespace>(&client, "", name);
        labels = Some(namespace.metadata().await?.labels);
        let own_namespace = installation::own_namespace(&client, None).await;
        if names::is_off_limits(name, &own_namespace) || written.policy.exempts_namespace(name) {
            notes.push(format!(
                "workloads in the namespace {name} are not judged, and no deploy is ended there"
            ));
        }
    }
    let values = values::of(&written, labels.as_ref())?;
    match args.output {
        Format::Json => output::json(
            json!({"namespace": connection.namespace, "values": values, "notes": notes}),
        ),
        Format::Text => {
            let rows = values
                .iter()
                .map(|value| [value.key.clone(), value.source.clone(), value.shown()]);
            println!("{}", output::table(["KEY", "SOURCE", "VALUE"], rows));
            for note in &notes {
                output::note(note);
            }
        }
    }
    Ok(Exit::Success)
}

async fn installed(client: &Client, notes: &mut Vec<String>) -> anyhow::Result<WrittenPolicy> {
    let namespace = installation::own_namespace(client, None).await;
    let map = Object::of::<ConfigMap>(client, &namespace, names::POLICY_CONFIG_MAP)
        .get_opt()
        .await;
    let map: Option<settings::ConfigMap> =
        map.map_err(|error| anyhow::anyhow!("cannot read the policy: {}", error.describe()))?;
    if map.is_none() {
        notes.push(format!(
            "the namespace {namespace} has no ConfigMap {}, so these are the defaults",
            names::POLICY_CONFIG_MAP
        ));
    }
    let data = map.map(|map| map.data).unwrap_or_default();
    WrittenPolicy::of_config_map(&data).context("the policy is not valid, so each replica keeps its last valid policy, or only warns if it has none")
}
