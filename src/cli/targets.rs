//! Workloads as they are named on the command line, and the live view in which they are found.

use std::fmt;

use std::time::{Duration, Instant};

use kube::Client;

use super::other_kind::OtherKind;
use super::{installation, left_out, output};
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::cache::kinds::nodes::Nodes;
use crate::cache::kinds::pods::Pods;
use crate::cache::watched;
use crate::diagnose::nodes::NodeNews;
use crate::diagnose::{Assessment, PodGroup, Prospect, Trouble, record};
use crate::model::Str;
use crate::model::cause::{Cause, Impact, Outlook};
use crate::model::diagnosis::Status;
use crate::model::meta::Reference;
use crate::model::workload::Kind;
use crate::policy::Policy;
use crate::state::{self, WorkloadCache};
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
    let cache = WorkloadCache::new(
        &installation::own_namespace(client, None).await,
        &[watched::<Diagnoses>()],
    );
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

/// Assesses a group. For a user who may not read nodes, the Diagnosis of its `top` object has the last word.
pub fn assess(
    cache: &WorkloadCache,
    group: &PodGroup,
    top: &Reference,
    nodes: &NodeNews,
    policy: &Policy,
) -> Assessment {
    let mut assessment = cache.assess(group, nodes, policy);
    let diagnosis = cache
        .store::<Diagnoses>()
        .get(&group.namespace, &record::object_name(top));
    if let Some((trouble, diagnosis)) = assessment.trouble.as_mut().zip(diagnosis)
        && !cache.store::<Nodes>().health().is_known()
        && diagnosis
            .metadata
            .owner()
            .is_some_and(|owner| owner.uid == top.uid)
        && let Some(status) = &diagnosis.status
    {
        defer_to(status, trouble);
    }
    assessment
}

/// Takes the watcher's view of the same trouble. It sees nodes, pools, and the pods of other namespaces.
fn defer_to(status: &Status, trouble: &mut Trouble) {
    let is_same_cause = status.cause == trouble.cause
        || (status.cause == Cause::NodeNeverJoined && trouble.cause == Cause::Unschedulable);
    let is_same = is_same_cause && status.workload_generation == trouble.generation;
    let (Some(cause), Some(impact), Some(outlook)) = (
        status.cause.known(),
        status
            .impact
            .known()
            .filter(|impact| is_same && *impact < Impact::Intermittent),
        status.outlook.as_ref().and_then(|outlook| outlook.known()),
    ) else {
        return;
    };
    if trouble.outlook().is_none() {
        return;
    }
    (trouble.cause, trouble.impact) = (cause, impact);
    (trouble.message, trouble.fix) = (status.message.clone(), status.fix.clone());
    trouble.prospect = match outlook {
        _ if outlook == trouble.prospect.outlook() => return,
        Outlook::NeedsChange => Prospect::NeedsOtherChange,
        Outlook::Awaiting => Prospect::Awaiting(status.awaiting.clone().unwrap_or_default()),
        // A Diagnosis trails what is seen here to be under way.
        Outlook::Quiet if trouble.awaiting().is_some() => return,
        Outlook::Quiet => Prospect::Quiet,
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_watcher_has_the_last_word_only_on_the_same_trouble() {
        let node = || Prospect::Awaiting("a node".into());
        for (own, outlook, generation, expected) in [
            (
                Prospect::Quiet,
                "NeedsChange",
                2,
                Prospect::NeedsOtherChange,
            ),
            (Prospect::Quiet, "NeedsChange", 1, Prospect::Quiet),
            (Prospect::NeedsChange, "Awaiting", 2, node()),
            (Prospect::NeedsChange, "Quiet", 2, Prospect::Quiet),
            (node(), "Quiet", 2, node()),
        ] {
            let status = json!({
                "impact": "Blocked", "cause": "Unschedulable", "message": "m", "since": "2026-01-01T00:00:00Z",
                "outlook": outlook, "awaiting": "a node", "workloadGeneration": generation,
            });
            let mut trouble = Trouble::new(
                Impact::Blocked,
                Cause::Unschedulable,
                String::new(),
                String::new(),
            );
            (trouble.prospect, trouble.generation) = (own, 2);
            defer_to(&serde_json::from_value(status).unwrap(), &mut trouble);
            assert_eq!(trouble.prospect, expected, "{outlook} {generation}");
        }
    }
}
