//! Workloads as they are named on the command line, and the live view in which they are found.

use std::fmt;

use std::time::{Duration, Instant};

use kube::Client;

use super::{installation, left_out, output};
use crate::cache::kinds::nodes::Nodes;
use crate::cache::kinds::pods::Pods;
use crate::cache::watched;
use crate::diagnose::PodGroup;
use crate::model::Str;
use crate::model::workload::Kind;
use crate::state::{self, WorkloadCache};
use crate::tasks::Tasks;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub namespace: Str,
    pub kind: Kind,
    pub name: Str,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name().to_lowercase(), self.name)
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
    let cache = WorkloadCache::new(&installation::own_namespace(client, None).await, &[]);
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
        let is_read = kind == watched::<Nodes>()
            || matches!(kind.resource.kind, "Pod" | "Event" | "ReplicaSet");
        is_read.then(|| "some causes cannot be found".into())
    };
    for note in left_out::notes(cache.stores(), loss) {
        output::note(&note);
    }
    Ok(cache)
}
