//! The caches in which targets are found: one, unless the user may read only namespace by namespace.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use kube::Client;

use super::sight;
use crate::cli::targets;
use crate::client::rights;
use crate::model::Str;
use crate::state::WorkloadCache;
use crate::tasks::Tasks;

#[derive(Default)]
pub struct Scopes {
    /// By namespace; the one under `""` has them all.
    pub caches: BTreeMap<Str, WorkloadCache>,
    pub tasks: Tasks,
    /// The edition of each workload when it was first looked for.
    pub earlier: HashSet<String>,
}

impl Scopes {
    pub fn of(&self, namespace: &str) -> Option<&WorkloadCache> {
        self.caches.get(namespace).or(self.caches.get(""))
    }

    pub async fn cover(
        &mut self,
        client: &Client,
        mut namespaces: BTreeSet<&str>,
    ) -> anyhow::Result<()> {
        namespaces.retain(|namespace| self.of(namespace).is_none());
        let may_watch_all = async || {
            rights::is_allowed(client, None, ("watch", "", "pods"))
                .await
                .unwrap_or(false)
        };
        if namespaces.contains("") || (namespaces.len() > 1 && may_watch_all().await) {
            namespaces = [""].into();
        }
        for namespace in namespaces {
            let cache = targets::watch(client, namespace, &mut self.tasks).await?;
            let groups = cache
                .group_uids()
                .into_iter()
                .filter_map(|uid| cache.group(&uid));
            let unseen: Vec<_> = groups
                .filter(|group| self.of(&group.namespace).is_none())
                .collect();
            self.earlier.extend(unseen.iter().map(sight::edition));
            self.caches.insert(namespace.into(), cache);
        }
        Ok(())
    }

    /// Whether the caches are following the workloads right now, as far as the user's rights allow.
    pub fn are_connected(&self) -> bool {
        let required = || {
            WorkloadCache::NEEDS
                .into_iter()
                .filter(|kind| !kind.resource.optional)
        };
        let healths = self
            .caches
            .values()
            .flat_map(|cache| required().map(|kind| cache.stores().health_of(kind)));
        healths.into_iter().all(|health| {
            health.is_forbidden() || (health.problem.is_none() && health.is_current(Instant::now()))
        })
    }
}
