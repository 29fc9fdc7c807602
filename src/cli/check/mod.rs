//! `plimsoll check`.
//!
//! ```text
//! the cluster (live, a file or none) + the input's quotas and classes -> stores -> fit, in order -> report
//! ```

mod release;
mod report;
mod source;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use self::report::{Format, Report};
use self::source::ClusterSource;
use super::exit::Exit;
use super::manifests::{self, Input, Manifest};
use crate::client::connection::Connection;
use crate::fit::{self, CheckInputs, checks};
use crate::model::document::{self, RepeatedKeys};
use crate::model::workload::Workload;
use crate::model::{Str, names};
use crate::policy::{Policy, load};

#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// With no -f, audit what runs in every namespace (with -n, in one)
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Judge against this output of `kubectl get -o yaml` instead of a live cluster
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// A policy file, or the policy ConfigMap, to use instead of the cluster's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<Exit> {
    let is_audit = args.files.is_empty();
    anyhow::ensure!(
        !is_audit || args.all_namespaces || connection.namespace.is_some(),
        "give -f FILE to check manifests, or -A to audit what runs"
    );
    let own_policy = args.policy.as_deref().map(read_policy).transpose()?;
    let Input { manifests, errors } = Input::read(&args.files);
    let mut report = Report {
        errors,
        ..Report::default()
    };

    if !is_audit && manifests.is_empty() && report.errors.is_empty() {
        report
            .notes
            .push("the input holds no Kubernetes object".into());
    }

    let cluster =
        ClusterSource::open(args.cluster.as_ref(), connection, is_audit, &mut report).await?;
    let audited = if args.all_namespaces {
        ""
    } else {
        cluster.namespace.as_str()
    };
    let mut namespaces: BTreeSet<&str> = manifests
        .iter()
        .map(|manifest| manifest.namespace(&cluster.namespace))
        .collect();
    namespaces.extend(is_audit.then_some(audited));
    cluster.fill(&Vec::from_iter(namespaces), &mut report).await;
    let settings = &cluster.cache.settings;
    if let (None, Some(bad)) = (&own_policy, &*settings.rejection.borrow()) {
        report.notes.push(format!(
            "the cluster's policy is not valid, so this only warns: {}",
            bad.error
        ));
    }
    for manifest in &manifests {
        report.errors.extend(cluster.anticipate(manifest).err());
    }
    if own_policy.is_some() {
        settings.policy.store(own_policy.clone());
    }
    cluster.cache.index();

    let policy = own_policy.unwrap_or_else(|| cluster.cache.policy_for_commands());
    if is_audit {
        let inputs = CheckInputs {
            is_audit,
            ..cluster.cache.inputs()
        };
        for workload in cluster.running(audited, &mut report).await {
            if is_judged(&workload, &cluster, &policy) {
                report.add(
                    &workload,
                    None,
                    fit::judge(&workload, None, &inputs, &policy),
                );
            }
        }
    }
    for (namespace, workloads) in by_namespace(&manifests, &cluster, &policy, &mut report) {
        release::judge(&cluster, &namespace, workloads, &policy, &mut report).await;
    }
    report.print(args.output);
    Ok(report.exit(args.strict))
}

fn is_judged(workload: &Workload, cluster: &ClusterSource, policy: &Policy) -> bool {
    let namespace = &workload.meta.namespace;
    !names::is_off_limits(namespace, &cluster.cache.own_namespace)
        && !policy.exempts_namespace(namespace)
}

/// Before Kubernetes 1.34, the API server drops pod-level resources.
fn as_stored(mut workload: Workload, cluster: &ClusterSource) -> Workload {
    if cluster
        .cache
        .stores
        .server
        .read()
        .minor
        .is_some_and(|minor| minor < 34)
    {
        for set in &mut workload.pod_sets {
            Arc::make_mut(&mut set.template).spec.resources = Default::default();
        }
    }
    workload
}

fn by_namespace<'a>(
    manifests: &'a [Manifest],
    cluster: &ClusterSource,
    policy: &Policy,
    report: &mut Report,
) -> BTreeMap<Str, Vec<(&'a Manifest, Workload)>> {
    let mut all: BTreeMap<Str, Vec<_>> = BTreeMap::new();
    for manifest in manifests {
        match manifest.workload(
            &cluster.namespace,
            &cluster.cache.settings.custom_kinds.load(),
        ) {
            Ok(Some(workload)) if is_judged(&workload, cluster, policy) => all
                .entry(workload.meta.namespace.clone())
                .or_default()
                .push((manifest, as_stored(workload, cluster))),
            Ok(Some(workload)) => report.note_once(format!(
                "workloads in the namespace {} are not judged",
                workload.meta.namespace
            )),
            Ok(None) => {}
            Err(error) => report.errors.push(error),
        }
    }
    all
}

fn read_policy(path: &Path) -> anyhow::Result<Arc<Policy>> {
    let name = path.to_string_lossy();
    let bytes = manifests::read_bytes(path).with_context(|| format!("cannot read {name}"))?;
    let documents = document::parse(&bytes, RepeatedKeys::LastWins).unwrap_or_default();
    let policy = match documents.first().map(|first| first.to_json()) {
        Some(mut map) if map["kind"] == "ConfigMap" => {
            let data = serde_json::from_value(map["data"].take()).unwrap_or_default();
            load::from_config_map(&data, &checks::names()).context(name.to_string())?
        }
        _ => load::from_layers([(&*name, &bytes[..])], &checks::names())?,
    };
    Ok(Arc::new(policy))
}
