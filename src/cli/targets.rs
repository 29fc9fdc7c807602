//! Workloads as they are named on the command line, and the live view in which they are found.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::output;
use crate::cluster::api::Api;
use crate::cluster::views::Views;
use crate::cluster::world::World;
use crate::diagnose::PodGroup;
use crate::model::Str;
use crate::model::workload::Kind;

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
    pub fn unit(&self, world: &World) -> Option<PodGroup> {
        match self.kind {
            Kind::Pod => world
                .pods
                .get(&self.namespace, &self.name)
                .map(World::unit_of_pod),
            kind => world.unit(
                &world
                    .controller(kind, &self.namespace, &self.name)?
                    .meta
                    .uid,
            ),
        }
    }
}

/// Watches a namespace, or with `""` all, and says what the user's rights leave out.
pub async fn watch(api: &Api, home: &str, namespace: &str) -> anyhow::Result<Arc<World>> {
    let world = World::new(Views::new(home, namespace), namespace, |_| {});
    world.start(api);
    let started = Instant::now();
    while !world.is_settled() {
        let problem = world
            .all_feeds()
            .filter(|feed| !feed.is_settled())
            .find_map(|feed| feed.sink.health().problem());
        if let Some(problem) = problem.filter(|_| started.elapsed() > Duration::from_secs(30)) {
            return Err(problem.into());
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let is_relevant = |kind: &str| matches!(kind, "Node" | "Pod" | "Event" | "ReplicaSet");
    output::left_out(
        world
            .all_feeds()
            .filter(|feed| is_relevant(&feed.query.resource.kind)),
    )
    .iter()
    .for_each(|note| output::note(note));
    Ok(world)
}

/// Why a target that is not in the view cannot be found.
pub fn absence(world: &World, target: &Target) -> String {
    let problem = world
        .feeds
        .iter()
        .find(|feed| feed.query.resource.kind == target.kind.name())
        .and_then(|feed| feed.sink.health().problem());
    problem.map_or_else(
        || {
            format!(
                "{target} is not found in the namespace {}",
                target.namespace
            )
        },
        |problem| problem.to_string(),
    )
}
