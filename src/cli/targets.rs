//! Workloads as they are named on the command line, and the live view in which they are found.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;

use super::other_kind::OtherKind;
use super::{installation, left_out, output};
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::watched;
use crate::diagnose::nodes::NodeNews;
use crate::diagnose::{Assessment, PodGroup, Problem};
use crate::model::Str;
use crate::model::clock::Clock;
use crate::model::k8s::meta::Reference;
use crate::model::workload::Kind;
use crate::policy::Policy;
use crate::state::{self, LogReader, WorkloadCache};
use crate::tasks::Tasks;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub namespace: Str,
    pub kind: Kind,
    pub name: Str,
    /// What it is, if `kind` is `Custom`.
    pub other: Option<OtherKind>,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind_name().to_lowercase(), self.name)
    }
}

/// `KIND/NAME...` or `KIND NAME...`, as pairs.
pub fn split(words: &[String]) -> anyhow::Result<Vec<(&str, &str)>> {
    match words {
        [kind, names @ ..] if !kind.contains('/') && !names.is_empty() => Ok(names
            .iter()
            .map(|name| (kind.as_str(), name.as_str()))
            .collect()),
        _ => words
            .iter()
            .map(|word| {
                word.split_once('/').ok_or_else(|| {
                    anyhow::anyhow!("write \"{word}\" as KIND/NAME, such as deploy/{word}")
                })
            })
            .collect(),
    }
}

impl Target {
    pub fn built_in(namespace: &str, kind: Kind, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            kind,
            name: name.into(),
            other: None,
        }
    }

    pub fn of_other(namespace: &str, kind: OtherKind, name: &str) -> Self {
        Self {
            other: Some(kind),
            ..Self::built_in(namespace, Kind::Custom, name)
        }
    }

    pub fn kind_name(&self) -> &str {
        self.other
            .as_ref()
            .map_or(self.kind.name(), |other| &other.name)
    }

    pub fn group(&self, cache: &WorkloadCache) -> Option<PodGroup> {
        match self.kind {
            Kind::Pod => cache
                .store::<Pods>()
                .get(&self.namespace, &self.name)
                .map(state::lone),
            kind => cache.group(
                &cache
                    .controller(kind, &self.namespace, &self.name)?
                    .meta
                    .uid,
            ),
        }
    }

    /// Why it cannot be found, if it is not in the cache.
    pub fn absence(&self, cache: &WorkloadCache) -> String {
        let mut of_its_kind = WorkloadCache::NEEDS
            .into_iter()
            .filter(|kind| kind.resource.kind == self.kind.name());
        match of_its_kind.find_map(|kind| cache.stores().health_of(kind).problem) {
            Some(problem) => problem.message,
            None => format!("{self} is not found in the namespace {}", self.namespace),
        }
    }
}

/// Watches a namespace, or with `""` all, and says what the user's rights leave out.
pub async fn watch(
    client: &Client,
    namespace: &str,
    tasks: &mut Tasks,
) -> anyhow::Result<WorkloadCache> {
    let own_namespace = installation::own_namespace(client, None).await;
    let cache = WorkloadCache::new(&own_namespace, &[], Clock::default());
    cache.cluster.watch(client, namespace, tasks);
    let started = Instant::now();
    while !cache.cluster.is_settled() {
        let problem = cache
            .cluster
            .unsettled()
            .and_then(|(_, health)| health.problem);
        if let Some(problem) = problem.filter(|_| started.elapsed() > Duration::from_secs(30)) {
            anyhow::bail!(problem.message);
        }
        tasks.sleep(Duration::from_millis(10)).await?;
    }
    let loss = |kind: crate::cache::WatchedKind| {
        let is_workload = WorkloadCache::NEEDS.contains(&kind);
        let is_read = kind == watched::<Nodes>()
            || (is_workload && matches!(kind.resource.kind, "Pod" | "Event" | "ReplicaSet"));
        let loss = if is_read {
            "some causes cannot be found"
        } else {
            "they are left out"
        };
        (is_read || is_workload).then(|| loss.into())
    };
    for note in left_out::notes(cache.stores(), loss) {
        output::note(&note);
    }
    Ok(cache)
}

/// Reads the earlier revisions or the log that a group's trouble asks for. The next assessment has them.
/// Tells whether it called the API server.
async fn look_up(
    client: &Client,
    cache: &WorkloadCache,
    group: &PodGroup,
    problem: &Problem,
) -> bool {
    let (lookups, now) = (&cache.lookups, cache.now());
    match (&group.workload, &problem.log_source) {
        (Some(workload), _) if problem.has_unread_revisions => {
            lookups.read_revisions(client, workload, now).await
        }
        (_, Some(source)) if problem.has_unread_log => {
            let reader = LogReader {
                client: Some(client),
                namespace: &group.namespace,
                source,
                kept: 0,
            };
            lookups.read_log(reader, group.subject(), now).await
        }
        _ => false,
    }
}

/// Assesses a group for a command, with all that has to be read for that.
pub async fn assess(
    client: &Client,
    view: &View<'_>,
    group: &PodGroup,
    top: &Reference,
) -> Assessment {
    let assess = || {
        view.cache
            .assess_under(top, group, &view.nodes, &view.policy)
    };
    let mut assessment = assess();
    // Whether the log matters depends on the revisions, so that takes two rounds.
    for _ in 0..2 {
        match &assessment.problem {
            Some(problem) if look_up(client, view.cache, group, problem).await => {
                assessment = assess();
            }
            _ => break,
        }
    }
    assessment
}

/// A cache, with what all the looks of one moment share.
pub struct View<'a> {
    pub cache: &'a WorkloadCache,
    pub nodes: NodeNews,
    pub policy: Arc<Policy>,
}

impl<'a> View<'a> {
    pub fn of(cache: &'a WorkloadCache) -> Self {
        cache.take_changed();
        let policy = cache.cluster.policy_for_commands();
        Self {
            cache,
            nodes: cache.node_news(&policy),
            policy,
        }
    }
}
