//! `plimsoll check`, which runs the webhook's checks on manifests before they are applied. It fills
//! the stores from a live cluster or a file, adds the input's own quotas and classes, and judges
//! each namespace's workloads in order. If the user may not list what the checks need, it asks the
//! installed webhook by dry runs. It also runs checks that need the whole input, and
//! `stranded` judges the workloads that already run.

mod admission;
mod autoscaled;
mod counts;
mod custom;
mod dry_run;
mod formats;
mod inventory;
mod operators;
mod references;
mod release;
mod report;
mod source;
mod stranded;
mod update;
mod wiring;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use self::formats::CheckFormat;
use self::release::{InputChanges, NamespaceInput};
use self::report::{CheckReport, CheckedObject};
use self::source::ClusterSource;
use self::stranded::input::StrandingInput;
use self::stranded::removal::{self, Removal};
use super::exit::Exit;
use super::{left_out, policy_file};
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::client::connection::Connection;
use crate::fit::{self, CheckInputs};
use crate::input::files::{self, Input};
use crate::input::manifest::Manifest;
use crate::model::Str;
use crate::model::workload::Workload;
use crate::policy::Policy;

type ByNamespace<'a> = BTreeMap<Str, Vec<(&'a Manifest, Workload)>>;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// A file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A folder to render with `kubectl kustomize`; may be repeated
    #[arg(short, long, value_name = "DIR")]
    kustomize: Vec<PathBuf>,
    /// Accepted as in kubectl, but folders are always searched recursively
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
    /// With no -f, audit what runs in every namespace, and not only in the current one
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Say which running workloads could not run again without this object, such as node/worker-1; may be repeated
    #[arg(long, value_name = "KIND/NAME", value_parser = Removal::of_object, conflicts_with_all = ["files", "kustomize"])]
    without: Vec<Removal>,
    /// The same for all the nodes that match a label selector, such as pool=spot; may be repeated
    #[arg(long, value_name = "SELECTOR", value_parser = Removal::of_nodes, conflicts_with_all = ["files", "kustomize"])]
    without_nodes: Vec<Removal>,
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
    output: CheckFormat,
}

pub async fn run(args: CheckArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let is_audit = args.files.is_empty() && args.kustomize.is_empty();
    let removals = [args.without, args.without_nodes].concat();
    // Nodes and classes serve every namespace, so their removal is judged in all unless one is named.
    let is_cluster_wide = args.all_namespaces
        || (connection.namespace.is_none() && removals.iter().any(Removal::is_cluster_scoped));
    let own_policy = args.policy.as_deref().map(policy_file::read).transpose()?;
    let own_policy = own_policy.map(|written| Arc::new(written.policy));
    let Input { manifests, errors } = Input::read(&args.files).and_kustomized(&args.kustomize);
    let mut report = CheckReport {
        errors,
        ..CheckReport::default()
    };
    if manifests.is_empty() && report.errors.is_empty() {
        let first = args.files.iter().chain(&args.kustomize).next();
        report
            .errors
            .extend(first.map(|path| files::holds_no_object(path)));
    }

    let cluster =
        ClusterSource::open(args.cluster.as_ref(), connection, is_audit, &mut report).await?;
    let audited = if is_cluster_wide {
        ""
    } else {
        cluster.namespace.as_str()
    };
    let of_input: BTreeSet<&str> = manifests
        .iter()
        .map(|manifest| manifest.namespace(&cluster.namespace))
        .collect();
    let namespaces = of_input.iter().copied().chain(is_audit.then_some(audited));
    cluster.fill(&Vec::from_iter(namespaces), &mut report).await;
    let rules_before = stranded::input::rules_of(&cluster);
    let policy = apply_input(&cluster, &manifests, own_policy, &mut report);

    if !removals.is_empty() {
        removal::check(&cluster, audited, &removals, &policy, &mut report).await?;
    } else if is_audit {
        audit(&cluster, audited, &policy, &mut report).await;
    }
    let workloads = by_namespace(&manifests, &cluster, &policy, &mut report);
    let mut changes = InputChanges::default();
    for (namespace, workloads) in &workloads {
        release::judge(
            &cluster,
            namespace,
            workloads.clone(),
            &policy,
            &mut changes,
            &mut report,
        )
        .await;
    }
    ask_webhook_if_forbidden(
        &cluster,
        &manifests,
        &workloads,
        args.policy.is_none(),
        &mut report,
    )
    .await;
    for namespace in of_input
        .into_iter()
        .filter(|it| cluster.judges(it, &policy))
    {
        let release = NamespaceInput {
            cluster: &cluster,
            namespace,
            manifests: &manifests,
            workloads: workloads.get(namespace).map_or(&[], Vec::as_slice),
            is_installed: changes.installed_in.contains(namespace),
            policy: &policy,
        };
        references::check(&release, &mut report).await;
        admission::check(&release, &mut report).await;
        wiring::check(&release, &mut report).await;
        counts::check(&release, &mut report).await;
    }
    let input = StrandingInput {
        cluster: &cluster,
        manifests: &manifests,
        rules_before,
        changed: changes.changed,
        policy: &policy,
    };
    input.check(&mut report).await;
    report.sort();
    formats::print(&report, args.output, args.strict)?;
    Ok(report.exit(args.strict))
}

/// Puts the input's quotas, classes and policy into the stores, and returns the policy to judge by.
fn apply_input(
    cluster: &ClusterSource,
    manifests: &[Manifest],
    own_policy: Option<Arc<Policy>>,
    report: &mut CheckReport,
) -> Arc<Policy> {
    let settings = &cluster.cache.settings;
    for manifest in manifests {
        report.errors.extend(cluster.anticipate(manifest).err());
    }
    if own_policy.is_some() {
        settings.policy.store(own_policy.clone());
    } else if let Some(bad) = &*settings.rejection.borrow() {
        report.notes.push(format!(
            "the policy ConfigMap is not valid, and is not in force: {}",
            bad.error
        ));
    }
    cluster.cache.index();
    let policy = own_policy.unwrap_or_else(|| cluster.cache.policy_for_commands());
    report.notes.extend(policy_file::slips(&policy));
    policy
}

async fn audit(
    cluster: &ClusterSource,
    namespace: &str,
    policy: &Policy,
    report: &mut CheckReport,
) {
    let inputs = CheckInputs {
        is_audit: true,
        ..cluster.cache.inputs()
    };
    let mut running = cluster.running(namespace, report).await;
    running.extend(custom::running(cluster, namespace, report).await);
    let mut known = Vec::new();
    for workload in running
        .iter()
        .filter(|it| cluster.judges(&it.meta.namespace, policy))
    {
        let verdict = fit::judge(workload, None, &inputs, policy);
        let subject = CheckedObject::of(workload.into(), None);
        known.extend(
            verdict
                .rulings
                .iter()
                .map(|it| (subject.clone(), it.found.clone())),
        );
        report.add(workload.into(), None, verdict);
    }
    stranded::audit(cluster, namespace, policy, &known, report).await;
    wiring::audit(cluster, namespace, policy, report).await;
    report.cluster_failed |= report.misses_workloads && report.checked.is_empty();
}

/// Asks the webhook if a right is missing, and fails the report if nothing at all is known of the cluster.
async fn ask_webhook_if_forbidden(
    cluster: &ClusterSource,
    manifests: &[Manifest],
    workloads: &ByNamespace<'_>,
    uses_cluster_policy: bool,
    report: &mut CheckReport,
) {
    let stores = &cluster.cache.stores;
    let refused = stores.healths().filter(|(kind, health)| {
        health.is_forbidden() && left_out::loss_without(&[*kind]).is_some()
    });
    let refused: Vec<String> = refused.map(|(kind, _)| kind.resource.to_string()).collect();
    let Some(client) = cluster.client().filter(|_| !refused.is_empty()) else {
        return;
    };
    let input_kinds = manifests
        .iter()
        .map(|manifest| manifest.kind.as_str())
        .collect();
    let mut answered = 0;
    for (namespace, workloads) in workloads.iter().filter(|_| uses_cluster_policy) {
        answered += dry_run::consult(client, namespace, workloads, &input_kinds, report).await;
    }
    let essentials = [
        watched::<Nodes>(),
        watched::<Quotas>(),
        watched::<LimitRanges>(),
    ];
    if answered > 0 && answered == workloads.values().map(Vec::len).sum::<usize>() {
        let losses = left_out::of_checks(stores);
        report.notes.retain(|note| !losses.contains(note));
        report.notes.push(format!(
            "the installed webhook was asked, since there is no right to list {}",
            refused.join(", ")
        ));
    } else if answered == 0
        && !report.checked.is_empty()
        && essentials
            .iter()
            .all(|kind| stores.health_of(*kind).has_failed())
    {
        report
            .notes
            .push("nothing of the cluster could be looked at".into());
        report.cluster_failed = true;
    }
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
    report: &mut CheckReport,
) -> ByNamespace<'a> {
    let mut all = ByNamespace::new();
    for manifest in manifests {
        match manifest.workload(
            &cluster.namespace,
            &cluster.cache.settings.custom_kinds.load(),
        ) {
            Ok(Some(workload)) if cluster.judges(&workload.meta.namespace, policy) => all
                .entry(workload.meta.namespace.clone())
                .or_default()
                .push((manifest, as_stored(workload, cluster))),
            Ok(Some(workload)) => report.note_once(format!(
                "workloads in the namespace {} are not judged",
                workload.meta.namespace
            )),
            Ok(None) if let Some(why) = custom::why_unreadable(cluster, manifest) => {
                report.notes.push(format!("{} \"{}\" is not checked: {why}", manifest.kind, manifest.name()));
            }
            Ok(None) if manifest.holds_containers() => report.note_once(format!(
                "{} of {} holds containers, but Plimsoll does not know where its pods are, so it is not checked; see the chart value customKinds",
                manifest.kind, manifest.api_version
            )),
            Ok(None) => {}
            Err(error) => report.errors.push(error),
        }
    }
    all
}
