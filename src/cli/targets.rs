//! Workloads as they are named on the command line, and the cache in which `wait` and `why` find them.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use kube::Client;

use super::installation;
use super::other_kind::OtherKind;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::{Health, watched};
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
    /// The actual kind, if `kind` is `Custom`.
    pub other: Option<OtherKind>,
}

/// How `wait` selected a target. If it was selected in several ways, the last variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetRole {
    Hook,
    /// Part of a release, or matched by `-l`. It may have been deleted since, which is no error.
    Member,
    /// Listed in a manifest.
    Listed,
    Named,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind_name().to_lowercase(), self.name)
    }
}

/// Splits `KIND/NAME...` or `KIND NAME...` into pairs of kind and name.
pub fn split(words: &[String]) -> anyhow::Result<Vec<(&str, &str)>> {
    if let [kind, names @ ..] = words
        && !kind.contains('/')
        && !names.is_empty()
    {
        return Ok(names.iter().map(|name| (&**kind, &**name)).collect());
    }
    let pairs = words.iter().map(|word| {
        word.split_once('/')
            .with_context(|| format!("write \"{word}\" as KIND/NAME, such as deploy/{word}"))
    });
    pairs.collect()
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
        let (namespace, name) = (&self.namespace, &self.name);
        match self.kind {
            Kind::Pod => cache.store::<Pods>().get(namespace, name).map(state::lone),
            kind => cache.group(&cache.controller(kind, namespace, name)?.meta.uid),
        }
    }

    /// A message that says why the target is not in the cache.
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

/// Starts to watch a namespace (`""` for all), and returns once each kind has been listed or has failed.
pub async fn watch(
    client: &Client,
    namespace: &str,
    clock: Clock,
    tasks: &mut Tasks,
) -> anyhow::Result<WorkloadCache> {
    let own_namespace = installation::own_namespace(client, None).await;
    let cache = WorkloadCache::new(&own_namespace, &[], clock);
    cache.cluster.watch(client, namespace, tasks);
    let started = Instant::now();
    while !cache.cluster.is_settled() {
        if started.elapsed() > Duration::from_secs(30)
            && let Some((_, health)) = cache.cluster.unsettled()
            && let Some(problem) = health.problem
        {
            anyhow::bail!(problem.message);
        }
        tasks.sleep(Duration::from_millis(10)).await?;
    }
    Ok(cache)
}

/// Notes on the kinds that could not be listed. A single note names all that the user has no right to list, including
/// the resources in `also_forbidden`.
pub fn unlisted_kinds<'a>(
    caches: impl Iterator<Item = &'a WorkloadCache> + Clone,
    also_forbidden: &BTreeSet<&str>,
) -> Vec<String> {
    let (mut notes, mut forbidden) = (Vec::new(), Vec::new());
    for kind in std::iter::once(watched::<Nodes>()).chain(WorkloadCache::NEEDS) {
        let healths = caches.clone().map(|cache| cache.stores().health_of(kind));
        let name = kind.resource.plural;
        match healths.filter(Health::has_failed).find_map(|it| it.problem) {
            Some(error) if error.is_forbidden => forbidden.push(name),
            Some(error) => notes.push(format!("cannot list {name}: {}", error.message)),
            None => {}
        }
    }
    for name in also_forbidden {
        if !forbidden.contains(name) {
            forbidden.push(name);
        }
    }
    if !forbidden.is_empty() {
        let kinds = forbidden.join(", ");
        notes.push(format!(
            "no right to list {kinds}, so they are left out and some causes may be missed"
        ));
    }
    notes
}

pub fn groups(cache: &WorkloadCache) -> impl Iterator<Item = PodGroup> {
    let uids = cache.group_uids().into_iter();
    uids.filter_map(|uid| cache.group(&uid))
}

/// Reads the earlier revisions or the log that the next assessment of a problem needs. Returns whether it called the
/// API server.
async fn look_up(
    client: &Client,
    cache: &WorkloadCache,
    group: &PodGroup,
    problem: &Problem,
) -> bool {
    let (lookups, now) = (&cache.lookups, cache.now());
    match (&group.workload, &problem.log_source) {
        (Some(workload), _) if problem.has_unread_revisions => {
            let read = lookups.read_revisions(client, std::slice::from_ref(workload), now);
            !read.await.is_empty()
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

/// Assesses a group, reading its earlier revisions and its log if they are needed.
pub async fn assess(
    client: &Client,
    view: &View<'_>,
    group: &PodGroup,
    top: &Reference,
) -> Assessment {
    let cache = view.cache;
    let assess = || cache.assess_under(top, group, &view.nodes, &view.policy);
    let mut assessment = assess();
    // Whether the log matters depends on the revisions, so that takes two rounds.
    for _ in 0..2 {
        match &assessment.problem {
            Some(problem) if look_up(client, cache, group, problem).await => {
                assessment = assess();
            }
            _ => break,
        }
    }
    assessment
}

/// A cache, with the values that are read once for each pass over its workloads.
pub struct View<'a> {
    pub cache: &'a WorkloadCache,
    pub nodes: NodeNews,
    pub policy: Arc<Policy>,
    pub now: Timestamp,
}

impl<'a> View<'a> {
    pub fn of(cache: &'a WorkloadCache, now: Timestamp) -> Self {
        cache.take_changed();
        let policy = cache.cluster.policy_for_commands();
        Self {
            cache,
            nodes: cache.node_news(&policy),
            policy,
            now,
        }
    }
}
