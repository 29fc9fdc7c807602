//! `plimsoll check`.
//!
//! ```text
//! the cluster (live, a file or none) + the input's quotas and classes -> views -> fit, in order -> report
//! ```

mod backdrop;
mod report;
mod update;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use self::backdrop::Backdrop;
use self::report::{Format, Report};
use super::Exit;
use super::manifests::{self, Input, Manifest};
use crate::cluster::connection::Connection;
use crate::fit::quota_usage::{self, QuotaUsage};
use crate::fit::{self, Previous, View};
use crate::model::quota::Quota;
use crate::model::workload::{Kind, Workload};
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

    let mut backdrop =
        Backdrop::open(args.cluster.as_ref(), connection, is_audit, &mut report).await?;
    let namespace = backdrop.namespace.clone();
    let scope: BTreeSet<&str> = if is_audit {
        [if args.all_namespaces {
            ""
        } else {
            namespace.as_str()
        }]
        .into()
    } else {
        manifests
            .iter()
            .map(|manifest| manifest.namespace(&namespace))
            .collect()
    };
    backdrop.fill(&scope, &mut report).await;
    let current = backdrop.views.settings.current.clone();
    match own_policy {
        Some(policy) => current.policy.store(Arc::new(policy)),
        None => report
            .notes
            .extend(current.rejection.borrow().as_ref().map(|bad| {
                format!(
                    "the cluster's policy is not valid, so this only warns: {}",
                    bad.error
                )
            })),
    }
    manifests
        .iter()
        .for_each(|manifest| report.errors.extend(backdrop.apply(manifest).err()));
    backdrop.views.index();

    let policy = current.policy.load_full();
    let is_judged = |workload: &Workload| {
        !names::is_off_limits(&workload.meta.namespace, &backdrop.home)
            && !policy.exempts_namespace(&workload.meta.namespace)
    };
    if is_audit {
        for workload in backdrop
            .running(scope.first().copied().unwrap_or_default(), &mut report)
            .await
            .iter()
            .filter(|workload| is_judged(workload))
        {
            // What a quota has used includes the workload itself, and says nothing new about it.
            let mut view = backdrop.views.around(workload);
            view.quotas
                .iter_mut()
                .for_each(|quota| Arc::make_mut(quota).used = Default::default());
            report.add(workload, None, fit::judge(workload, None, &view, &policy));
        }
    } else {
        let mut by_namespace: HashMap<Str, Vec<(&Manifest, Workload)>> = HashMap::new();
        for manifest in &manifests {
            match manifest.workload(&namespace, &current.kinds.load()) {
                Ok(Some(workload)) if is_judged(&workload) => by_namespace
                    .entry(workload.meta.namespace.clone())
                    .or_default()
                    .push((manifest, workload)),
                Ok(Some(workload)) => report.note_once(format!(
                    "workloads in the namespace {} are not judged",
                    workload.meta.namespace
                )),
                Ok(None) => {}
                Err(error) => report.errors.push(error),
            }
        }
        for (namespace, planned) in by_namespace {
            judge_together(&backdrop, &namespace, planned, &policy, &mut report).await;
        }
    }
    report.print(args.output);
    Ok(report.exit(args.strict))
}

fn read_policy(path: &std::path::Path) -> anyhow::Result<Policy> {
    let (name, bytes) = (
        path.to_string_lossy(),
        manifests::read_bytes(path).with_context(|| format!("cannot read {}", path.display()))?,
    );
    let documents =
        crate::model::document::parse(&bytes, crate::model::document::RepeatedKeys::LastWins)
            .unwrap_or_default();
    match documents
        .first()
        .filter(|first| first.get("kind").and_then(|kind| kind.text()) == Some("ConfigMap"))
    {
        Some(map) => Ok(load::from_config_map(
            &serde_json::from_value(map.to_json()["data"].take()).unwrap_or_default(),
        )
        .with_context(|| name.into_owned())?),
        None => Ok(load::from_layers([(&*name, &bytes[..])])?),
    }
}

/// Judges one namespace's workloads as if applied one after another, each taking its share of the quotas.
async fn judge_together(
    backdrop: &Backdrop,
    namespace: &str,
    planned: Vec<(&Manifest, Workload)>,
    policy: &Policy,
    report: &mut Report,
) {
    let kinds: BTreeSet<Kind> = planned.iter().map(|(_, workload)| workload.kind).collect();
    let mut existing = backdrop.existing(namespace, &kinds, report).await;
    let mut planned: Vec<_> = planned
        .into_iter()
        .map(|(manifest, mut workload)| {
            let old = existing.remove(&(workload.kind, workload.meta.name.clone()));
            let update =
                old.map(|old| update::align(&mut workload, &manifest.json(namespace), old));
            (manifest, workload, update)
        })
        .collect();
    // What is there already holds its share before anything new asks.
    planned.sort_by_key(|(_, workload, update)| {
        update.as_ref().map_or(2, |(old, changed)| {
            u8::from(*changed || workload.replicas > old.replicas)
        })
    });

    let quotas: Vec<Arc<Quota>> = backdrop.views.quotas.in_namespace(namespace);
    let mut usage = Arc::new(QuotaUsage::default());
    if !quotas.is_empty() {
        let names: HashSet<(Kind, &Str)> = planned
            .iter()
            .map(|(_, workload, _)| (workload.kind, &workload.meta.name))
            .collect();
        let releases: HashSet<(&str, &str)> = planned
            .iter()
            .flat_map(|(_, workload, _)| quota_usage::releases(&workload.meta))
            .collect();
        let has_custom = kinds.contains(&Kind::Custom);
        let is_related = |other: &Workload| {
            names.contains(&(other.kind, &other.meta.name))
                || quota_usage::releases(&other.meta).any(|mark| releases.contains(&mark))
                || (has_custom && other.meta.owner().is_some())
        };
        usage = Arc::new(QuotaUsage::new(
            &quotas,
            &backdrop.present(namespace, report).await,
            &|other| backdrop.views.around(other),
            &is_related,
        ));
    }

    let mut counted = HashSet::new();
    for (manifest, workload, update) in &planned {
        // A folder may hold the same workload twice, for two environments.
        let is_first = counted.insert((workload.kind, &workload.meta.name));
        let view = View {
            usage: Some(if is_first {
                usage.clone()
            } else {
                Arc::default()
            }),
            ..backdrop.views.around(workload)
        };
        let differs_otherwise = || update.as_ref().is_some_and(|(_, changed)| *changed);
        let previous = update.as_ref().map(|(old, _)| Previous {
            workload: old,
            differs_otherwise: &differs_otherwise,
        });
        let verdict = fit::judge(workload, previous, &view, policy);
        let will_run = workload.kind.is_long_running()
            && workload.kind != Kind::DaemonSet
            && workload.dormancy().is_none();
        if is_first && will_run && !quotas.is_empty() && verdict.fatal().next().is_none() {
            let pod = view.footprint(workload.pod());
            drop(view);
            Arc::make_mut(&mut usage).add(&quotas, &workload.label(), &|quota, key| {
                quota.usage(&pod, key) * workload.replicas
            });
        }
        report.add(workload, Some(manifest), verdict);
    }
}
