//! Everything that `fit` needs to know about a cluster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};

use super::api::{Api, ApiError, Query};
use super::feed::{self, Feed};
use super::resource::{self, Resource};
use super::rows;
use super::settings::Settings;
use super::table::{Listener, Sink, Table};
use crate::fit::capacity::{Capacity, Daemon, Sources};
use crate::fit::quota_usage::NamespaceWorkloads;
use crate::fit::remembered::RememberedShapes;
use crate::fit::{MissingReference, View};
use crate::model::Str;
use crate::model::map::Labels;
use crate::model::namespace_rules::{LimitRange, PriorityClass, RuntimeClass};
use crate::model::node::Node;
use crate::model::pool::Pool;
use crate::model::quota::Quota;
use crate::model::text::likely_meant;
use crate::model::workload::{Kind, Workload};
use crate::policy::Policy;

/// How often the index is made again with no change, for the sake of the remembered shapes' times.
const REFRESH: Duration = Duration::from_secs(60);

pub struct Views {
    pub settings: Settings,
    pub nodes: Arc<Table<Node>>,
    pub namespaces: Arc<Table<Labels>>,
    pub quotas: Arc<Table<Quota>>,
    limit_ranges: Arc<Table<LimitRange>>,
    runtime_classes: Arc<Table<RuntimeClass>>,
    priority_classes: Arc<Table<PriorityClass>>,
    service_accounts: Arc<Table<()>>,
    daemon_sets: Arc<Table<Workload>>,
    pools: [Arc<Table<Pool>>; 3],
    device_classes: Arc<Table<Str>>,
    autoscaler_status: Arc<Table<()>>,
    pub feeds: Vec<Feed>,
    capacity: ArcSwapOption<Capacity>,
    memory: Mutex<RememberedShapes>,
    /// Told each time that `capacity` and `memory` have been made again.
    pub indexed: watch::Sender<()>,
    outdated: Arc<Notify>,
}

impl Views {
    /// `home` is Plimsoll's namespace. `scope` limits namespaced things to one; empty, it does not.
    pub fn new(home: &str, scope: &str) -> Arc<Self> {
        fn quiet<T>() -> Listener<T> {
            Box::new(|_, _| {})
        }
        fn when<T: 'static>(
            outdated: &Arc<Notify>,
            matters: fn(Option<&T>, Option<&T>) -> bool,
        ) -> Listener<T> {
            let outdated = outdated.clone();
            Box::new(move |old, new| {
                if matters(old.map(Arc::as_ref), new.map(Arc::as_ref)) {
                    outdated.notify_one();
                }
            })
        }
        let outdated = Arc::new(Notify::new());
        let on_change = outdated.clone();
        let mut views = Self {
            settings: Settings::new(home, Arc::new(move || on_change.notify_one())),
            nodes: Table::new(
                rows::whole(),
                when(&outdated, |old: Option<&Node>, new| {
                    old.map(|n| &n.shape) != new.map(|n| &n.shape)
                }),
            ),
            namespaces: Table::new(rows::labels(), quiet()),
            quotas: Table::new(rows::whole(), quiet()),
            limit_ranges: Table::new(rows::whole(), when(&outdated, |_, _| true)),
            runtime_classes: Table::new(rows::whole(), when(&outdated, |_, _| true)),
            priority_classes: Table::new(rows::whole(), quiet()),
            service_accounts: Table::new(rows::presence(), quiet()),
            daemon_sets: Table::new(rows::daemon_set(), when(&outdated, |_, _| true)),
            pools: [
                rows::node_pool(),
                rows::machine_group("MachineDeployment"),
                rows::machine_group("MachineSet"),
            ]
            .map(|parse| Table::new(parse, when(&outdated, |_, _| true))),
            device_classes: Table::new(rows::device_class(), when(&outdated, |_, _| true)),
            autoscaler_status: Table::new(rows::presence(), when(&outdated, |_, _| true)),
            feeds: Vec::new(),
            capacity: ArcSwapOption::empty(),
            memory: Mutex::default(),
            indexed: watch::Sender::default(),
            outdated,
        };
        let namespaces = if scope.is_empty() {
            Query::all(resource::NAMESPACES, "")
        } else {
            Query::named(resource::NAMESPACES, "", scope)
        };
        let feeds: [(Query, Arc<dyn Sink>); 13] = [
            (Query::all(resource::NODES, ""), views.nodes.clone()),
            (namespaces.metadata(), views.namespaces.clone()),
            (Query::all(resource::QUOTAS, scope), views.quotas.clone()),
            (
                Query::all(resource::LIMIT_RANGES, scope),
                views.limit_ranges.clone(),
            ),
            (
                Query::all(resource::RUNTIME_CLASSES, ""),
                views.runtime_classes.clone(),
            ),
            (
                Query::all(resource::PRIORITY_CLASSES, ""),
                views.priority_classes.clone(),
            ),
            (
                Query::all(resource::SERVICE_ACCOUNTS, scope).metadata(),
                views.service_accounts.clone(),
            ),
            (
                Query::all(Resource::of(Kind::DaemonSet), ""),
                views.daemon_sets.clone(),
            ),
            (Query::all(resource::NODE_POOLS, ""), views.pools[0].clone()),
            (
                Query::all(resource::MACHINE_DEPLOYMENTS, "").metadata(),
                views.pools[1].clone(),
            ),
            (
                Query::all(resource::MACHINE_SETS, "").metadata(),
                views.pools[2].clone(),
            ),
            (
                Query::all(resource::DEVICE_CLASSES, ""),
                views.device_classes.clone(),
            ),
            (
                Query::named(
                    resource::CONFIG_MAPS,
                    "kube-system",
                    "cluster-autoscaler-status",
                )
                .metadata(),
                views.autoscaler_status.clone(),
            ),
        ];
        views.feeds = feeds
            .into_iter()
            .map(|(query, sink)| Feed { query, sink })
            .chain(views.settings.feeds.clone())
            .collect();
        Arc::new(views)
    }

    pub fn policy(&self) -> arc_swap::Guard<Arc<Policy>> {
        self.settings.current.policy.load()
    }

    pub fn capacity(&self) -> Option<Arc<Capacity>> {
        self.capacity.load_full()
    }

    pub fn namespace_labels(&self, namespace: &str) -> Arc<Labels> {
        // The API server puts this label on every namespace, also on one too new to be seen yet.
        self.namespaces.get("", namespace).unwrap_or_else(|| {
            Arc::new(
                [("kubernetes.io/metadata.name", namespace.into())]
                    .into_iter()
                    .collect(),
            )
        })
    }

    pub fn age(&self) -> Duration {
        feed::age(&self.feeds)
    }

    pub fn is_stale(&self) -> bool {
        self.age() > feed::STALE_AFTER
    }

    /// Starts the watches, and the task that keeps the node index current.
    pub fn start(self: &Arc<Self>, api: &Api) {
        self.feeds.iter().for_each(|feed| feed.spawn(api));
        let views = self.clone();
        tokio::spawn(async move {
            while !views.feeds.iter().all(Feed::is_settled) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            loop {
                let (started, indexing) = (Instant::now(), views.clone());
                let _ = tokio::task::spawn_blocking(move || indexing.index()).await;
                // However fast nodes change, indexing takes at most a fifth of a core.
                tokio::time::sleep((started.elapsed() * 4).min(Duration::from_secs(1))).await;
                let patience = REFRESH
                    .min(views.policy().capacity.remember.std() / 4)
                    .max(Duration::from_secs(1));
                let _ = tokio::time::timeout(patience, views.outdated.notified()).await;
            }
        });
    }

    /// The shapes that this replica or `stored` remembers, less those that are too old.
    pub fn recall(&self, stored: &RememberedShapes) -> MutexGuard<'_, RememberedShapes> {
        let mut memory = self.memory.lock();
        memory.absorb(stored);
        memory.forget(self.policy().capacity.remember, Timestamp::now());
        memory
    }

    pub fn index(&self) {
        if !self.nodes.health.is_filled() {
            return;
        }
        let nodes: Vec<_> = self
            .nodes
            .all()
            .iter()
            .map(|node| node.shape.clone())
            .collect();
        let remembered = {
            let present = RememberedShapes::of(&nodes, Timestamp::now());
            let mut memory = self.recall(&self.settings.current.stored_shapes.load());
            memory.absorb(&present);
            memory.beyond(&present)
        };
        let is_seen = self.autoscaler_status.health.is_filled()
            && self.pools.iter().all(|table| table.health.is_filled());
        let is_cluster_api = self.pools[1..].iter().any(|table| !table.is_empty());
        let unknown_growth = match () {
            () if !self.autoscaler_status.is_empty() && !is_cluster_api => {
                Some("cluster-autoscaler may add larger nodes")
            }
            () if !is_seen => Some("autoscalers could not be looked for"),
            () => None,
        };
        self.capacity.store(Some(Arc::new(Capacity::new(Sources {
            nodes,
            remembered,
            pools: self.pools.iter().flat_map(|table| table.all()).collect(),
            daemons: self
                .daemon_sets
                .all()
                .iter()
                .map(|daemon_set| Daemon::new(daemon_set, &self.around(daemon_set)))
                .collect(),
            unknown_growth,
            dynamic_resources: self
                .device_classes
                .all()
                .iter()
                .map(|name| Str::clone(name))
                .collect(),
        }))));
        self.indexed.send_replace(());
    }

    pub fn around(&self, workload: &Workload) -> View {
        fn absent<T>(
            table: &Table<T>,
            namespace: &str,
            (kind, field): (&'static str, &'static str),
            name: &Str,
        ) -> Option<MissingReference> {
            (!name.is_empty() && table.health.is_filled() && table.get(namespace, name).is_none())
                .then(|| {
                    let others = table.named_in(namespace);
                    let similar =
                        likely_meant(name, others.iter().take(200).map(|(name, _)| name.as_str()))
                            .map(Str::from);
                    MissingReference {
                        kind,
                        field,
                        name: name.clone(),
                        similar,
                    }
                })
        }
        let (namespace, pod) = (workload.meta.namespace.as_str(), workload.pod());
        let account = Some(&pod.service_account_name).filter(|name| *name != "default");
        let missing = [
            absent(
                &self.priority_classes,
                "",
                ("PriorityClass", "priorityClassName"),
                &pod.priority_class_name,
            )
            .filter(|class| {
                !matches!(
                    class.name.as_str(),
                    "system-node-critical" | "system-cluster-critical"
                )
            }),
            absent(
                &self.runtime_classes,
                "",
                ("RuntimeClass", "runtimeClassName"),
                &pod.runtime_class_name,
            ),
            account.and_then(|name| {
                absent(
                    &self.service_accounts,
                    namespace,
                    ("ServiceAccount", "serviceAccountName"),
                    name,
                )
            }),
        ];
        // What a quota makes of a pod depends on the defaults, so without those it proves nothing.
        let (mut quotas, default_priority_class) = (
            self.quotas.in_namespace(namespace),
            self.default_priority_class(),
        );
        if !self.priority_classes.health.is_filled()
            && pod.priority_class_name.is_empty()
            && default_priority_class.is_empty()
        {
            quotas.retain(|quota| !quota.depends_on_priority());
        }
        let unconfirmed =
            !self.limit_ranges.health.is_filled() && self.limit_ranges.health.problem().is_some();
        View {
            capacity: self.capacity(),
            default_priority_class,
            quotas,
            limit_ranges: self.limit_ranges.in_namespace(namespace),
            runtime_class: self.runtime_classes.get("", &pod.runtime_class_name),
            missing: missing.into_iter().flatten().collect(),
            namespace_labels: self.namespace_labels(namespace),
            usage: None,
            stale: self.is_stale(),
            unconfirmed,
        }
    }

    fn default_priority_class(&self) -> Str {
        let defaults = self.priority_classes.filter(|class| class.global_default);
        defaults
            .iter()
            .min_by_key(|class| class.value)
            .map(|class| class.metadata.name.clone())
            .unwrap_or_default()
    }
}

/// Reads a namespace's quotas and LimitRanges afresh, into `view`.
pub async fn read_rules(api: &Api, namespace: &str, view: &mut View) -> Result<(), ApiError> {
    let (quotas, ranges) = (
        Query::all(resource::QUOTAS, namespace),
        Query::all(resource::LIMIT_RANGES, namespace),
    );
    (view.quotas, view.limit_ranges) = tokio::try_join!(api.list(&quotas), api.list(&ranges))?;
    Ok(())
}

pub async fn read_workloads(api: &Api, namespace: &str) -> Result<NamespaceWorkloads, ApiError> {
    let pods = Query::all(resource::PODS, namespace)
        .fields("status.phase!=Succeeded,status.phase!=Failed");
    let workloads = Kind::built_in()
        .filter(|kind| kind.is_long_running())
        .map(|kind| async move {
            api.list_with(&Query::all(Resource::of(kind), namespace), |json| {
                Workload::from_json(kind, json)
            })
            .await
        });
    let (pods, workloads) =
        tokio::try_join!(api.list(&pods), futures::future::try_join_all(workloads))?;
    Ok(NamespaceWorkloads {
        workloads: workloads.into_iter().flatten().collect(),
        pods: Some(pods),
    })
}
