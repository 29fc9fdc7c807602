//! The caches in which targets are found: one, unless the user may read only namespace by namespace.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use kube::Client;
use parking_lot::Mutex;

use super::snapshot;
use crate::cache::kinds::workloads::controllers::Jobs;
use crate::cli::targets::{self, Target};
use crate::client::rights;
use crate::diagnose::PodGroup;
use crate::model::Str;
use crate::model::workload::{Kind, Workload};
use crate::state::WorkloadCache;
use crate::tasks::Tasks;

#[derive(Default)]
pub struct Scopes {
    /// By namespace; the one under `""` has them all.
    pub caches: BTreeMap<Str, WorkloadCache>,
    pub tasks: Tasks,
    /// The edition of each workload when it was first looked for.
    pub earlier: HashSet<String>,
    /// A Job's `ttlSecondsAfterFinished` can remove it before the next look.
    finished_jobs: Arc<Mutex<BTreeMap<Target, Arc<Workload>>>>,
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
            self.keep_finished_jobs(&cache);
            let groups = cache
                .group_uids()
                .into_iter()
                .filter_map(|uid| cache.group(&uid));
            let unseen: Vec<_> = groups
                .filter(|group| self.of(&group.namespace).is_none())
                .collect();
            self.earlier
                .extend(unseen.iter().map(snapshot::seen_revision));
            self.caches.insert(namespace.into(), cache);
        }
        Ok(())
    }

    fn keep_finished_jobs(&self, cache: &WorkloadCache) {
        let finished_jobs = self.finished_jobs.clone();
        cache.store::<Jobs>().listen(move |old, new| {
            let Some(job) = new.or(old) else { return };
            let target = Target::built_in(&job.meta.namespace, Kind::Job, &job.meta.name);
            if job.status.is_finished() && job.has_time_to_live {
                finished_jobs.lock().insert(target, job.clone());
            } else {
                finished_jobs.lock().remove(&target);
            }
        });
    }

    /// A Job that is gone, as it was when it finished.
    pub fn finished_job(&self, target: &Target) -> Option<PodGroup> {
        let mut job = Workload::clone(self.finished_jobs.lock().get(target)?);
        job.meta.deletion_timestamp = None;
        Some(PodGroup {
            reference: job.reference(),
            namespace: job.meta.namespace.clone(),
            owner: job.meta.owner().cloned(),
            workload: Some(Arc::new(job)),
            sets: Vec::new(),
            pods: Vec::new(),
            superseded: false,
        })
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
        healths
            .into_iter()
            .all(|health| health.is_forbidden() || health.is_followed())
    }
}
