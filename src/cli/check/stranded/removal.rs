//! `--without` and `--without-nodes`: the running workloads that could not run again if something were gone.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::imagined::ImaginedCluster;
use super::selector;
use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::cache::kinds::cluster::runtime_classes::RuntimeClasses;
use crate::cache::kinds::cluster::storage::Claims;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::service_accounts::ServiceAccounts;
use crate::cache::{Scope, WatchedKind, watched};
use crate::cli::check::report::{CheckReport, CheckedObject};
use crate::cli::check::source::ClusterSource;
use crate::cli::running::RunningWorkloads;
use crate::cli::running::unread::Unread;
use crate::fit::nodes::constraints::NODE_NAME;
use crate::fit::risk;
use crate::model::k8s::node::Shape;
use crate::model::k8s::pool::Pool;
use crate::model::k8s::pool::karpenter::NODE_POOL_LABEL;
use crate::model::k8s::selector::Requirement;
use crate::model::workload::uses::Used;
use crate::policy::{Growth, Policy};

#[derive(Clone)]
pub struct Removal {
    /// As the user wrote it.
    text: String,
    what: Removed,
}

#[derive(Clone)]
enum Removed {
    /// The nodes that meet all of these.
    Nodes(Vec<Requirement>),
    Stored(WatchedKind, String),
    /// A ConfigMap or a Secret.
    Keyed(Used, String),
}

impl Removal {
    /// Parses `KIND/NAME`.
    pub fn of_object(text: &str) -> anyhow::Result<Self> {
        let (kind, name) = text
            .split_once('/')
            .filter(|(_, name)| !name.is_empty())
            .context("write it as KIND/NAME, such as node/worker-1")?;
        let stored = |kind| Removed::Stored(kind, name.into());
        let what = match kind.to_lowercase().split('.').next().unwrap_or_default() {
            "node" | "nodes" | "no" => Removed::Nodes(vec![Requirement::equals(NODE_NAME, name)]),
            "nodepool" | "nodepools" => {
                Removed::Nodes(vec![Requirement::equals(NODE_POOL_LABEL, name)])
            }
            "configmap" | "configmaps" | "cm" => Removed::Keyed(Used::ConfigMap, name.into()),
            "secret" | "secrets" => Removed::Keyed(Used::Secret, name.into()),
            "serviceaccount" | "serviceaccounts" | "sa" => stored(watched::<ServiceAccounts>()),
            "persistentvolumeclaim" | "persistentvolumeclaims" | "pvc" => {
                stored(watched::<Claims>())
            }
            "limitrange" | "limitranges" | "limits" => stored(watched::<LimitRanges>()),
            "priorityclass" | "priorityclasses" | "pc" => stored(watched::<PriorityClasses>()),
            "runtimeclass" | "runtimeclasses" => stored(watched::<RuntimeClasses>()),
            _ => bail!(
                "the kind must be node, nodepool, configmap, secret, serviceaccount, pvc, limitrange, priorityclass or runtimeclass"
            ),
        };
        Ok(Self {
            text: text.into(),
            what,
        })
    }

    pub fn of_nodes(text: &str) -> Result<Self, String> {
        Ok(Self {
            text: format!("the nodes with {text}"),
            what: Removed::Nodes(selector::parse(text)?),
        })
    }

    /// Whether workloads in any namespace may depend on it.
    pub fn is_cluster_scoped(&self) -> bool {
        match &self.what {
            Removed::Nodes(_) => true,
            Removed::Stored(kind, _) => kind.resource.scope == Scope::Cluster,
            Removed::Keyed(..) => false,
        }
    }

    fn takes_node(&self, shape: &Shape) -> bool {
        let value = |key: &str| {
            if key == NODE_NAME {
                Some(shape.name.as_str())
            } else {
                shape.labels.text(key)
            }
        };
        matches!(&self.what, Removed::Nodes(all) if all.iter().all(|wanted| wanted.accepts(value(&wanted.key))))
    }

    /// Whether every node that the pool could add would be removed.
    fn takes_pool(&self, pool: &Pool) -> bool {
        let is_certain =
            |wanted: &Requirement| wanted.negated().is_some_and(|other| !pool.can_meet(&other));
        matches!(&self.what, Removed::Nodes(all) if all.iter().all(is_certain))
    }
}

/// Judges the workloads of `namespace`, or with `""` of all. An error says that a removal names nothing.
pub async fn check(
    cluster: &ClusterSource,
    namespace: &str,
    removals: &[Removal],
    policy: &Policy,
    report: &mut CheckReport,
) -> anyhow::Result<()> {
    let cache = &cluster.cache;
    let running = RunningWorkloads::read(cluster.running_source(), cache, &[namespace]).await;
    report.cluster_failed |= running.workloads.is_empty() && !running.unread.is_empty();
    let mut before = ImaginedCluster {
        stores: cache.stores.clone(),
        capacity: None,
        contents: Default::default(),
        policy: policy.clone(),
        usage: HashMap::new(),
    };
    for removal in removals {
        if let Removed::Keyed(kind, _) = removal.what {
            let wanted = [((cluster.namespace.as_str(), kind), Vec::new())];
            let mut unread = Unread::default();
            before
                .contents
                .read(running.source, &cache.stores, wanted, &mut unread)
                .await;
            ensure!(unread.is_empty(), unread.notes().concat());
        }
    }
    let mut after = ImaginedCluster {
        stores: cache
            .stores
            .copy(cache.stores.all.iter().map(|(kind, _)| *kind)),
        ..before.clone()
    };
    for removal in removals {
        remove_object(removal, &cluster.namespace, &mut after)?;
    }
    remove_nodes(cluster, removals, [&mut before, &mut after], report)?;

    let names = Vec::from_iter(removals.iter().map(|it| it.text.as_str()));
    let condition = format!("without {}", names.join(" and "));
    for workload in &running.workloads {
        let subject = CheckedObject::of((&**workload).into(), None);
        let mut risks = after.new_risks(&before, &running, workload).await;
        risks.extend(removals.iter().filter_map(|removal| match &removal.what {
            Removed::Keyed(Used::Secret, name) if workload.meta.namespace == cluster.namespace => {
                risk::of_pull_secret(workload, name)
            }
            _ => None,
        }));
        for risk in risks {
            report.remark(&subject, None, (&risk.ruling(workload, &condition)).into());
        }
        report.checked.push(subject);
    }
    report.notes.extend(running.unread.notes());
    Ok(())
}

fn remove_object(
    removal: &Removal,
    namespace: &str,
    after: &mut ImaginedCluster,
) -> anyhow::Result<()> {
    let namespace = if removal.is_cluster_scoped() {
        ""
    } else {
        namespace
    };
    let exists = match &removal.what {
        Removed::Nodes(_) => return Ok(()),
        Removed::Keyed(kind, name) => {
            let exists = after.contents.has(namespace, *kind, name) == Some(true);
            after.contents.set(namespace, *kind, name, None);
            exists
        }
        Removed::Stored(kind, name) => {
            let store = after
                .stores
                .find(*kind)
                .filter(|store| store.health().is_known());
            let store =
                store.with_context(|| format!("the {} could not be listed", kind.resource))?;
            let key = (namespace.into(), name.into());
            let exists = store.has(&key);
            store.remove(&key);
            exists
        }
    };
    let place = if namespace.is_empty() {
        String::new()
    } else {
        format!(" in the namespace {namespace}")
    };
    ensure!(exists, "{} is not found{place}", removal.text);
    Ok(())
}

/// Gives both clusters their nodes. The user says what will be left, so no unknown node is expected.
fn remove_nodes(
    cluster: &ClusterSource,
    removals: &[Removal],
    [before, after]: [&mut ImaginedCluster; 2],
    report: &mut CheckReport,
) -> anyhow::Result<()> {
    let (cache, signs) = (&cluster.cache, cluster.cache.recall_signs());
    let removals = Vec::from_iter(
        removals
            .iter()
            .filter(|it| matches!(it.what, Removed::Nodes(_))),
    );
    if removals.is_empty() {
        before.capacity = cache.dependable_capacity(&before.policy);
        after.capacity.clone_from(&before.capacity);
        return Ok(());
    }
    let known = cache
        .capacity()
        .context("the nodes could not be listed, or the cluster file has none")?;
    let declared = before
        .policy
        .capacity
        .node_shapes
        .iter()
        .map(|shape| &shape.0);
    for removal in &removals {
        let takes_any = known.shapes.iter().any(|shape| removal.takes_node(shape))
            || known
                .pools
                .iter()
                .chain(declared.clone())
                .any(|pool| removal.takes_pool(pool));
        ensure!(
            takes_any,
            "nothing would be removed: the cluster does not have {}",
            removal.text
        );
    }
    if let Some(growth) = risk::nodes::unknown_growth(&known, before.policy.capacity.growth) {
        report.notes.push(format!(
            "only the known nodes and pools are counted, although {}",
            growth.why
        ));
    }
    for state in [&mut *before, &mut *after] {
        if state.policy.capacity.growth == Growth::Elastic {
            state.policy.capacity.growth = Growth::Auto;
        }
    }
    let is_kept = |pool: &Pool| !removals.iter().any(|it| it.takes_pool(pool));
    let mut remaining = risk::nodes::dependable(&cache.stores, &known, &signs, &|shape| {
        removals.iter().any(|it| it.takes_node(shape))
    });
    remaining.pools.retain(is_kept);
    after
        .policy
        .capacity
        .node_shapes
        .retain(|shape| is_kept(&shape.0));
    after.capacity = Some(Arc::new(remaining));
    before.capacity = Some(Arc::new(risk::nodes::dependable(
        &cache.stores,
        &known,
        &signs,
        &|_| false,
    )));
    Ok(())
}
