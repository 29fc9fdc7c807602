//! The caches that hold the targets: one for the cluster, or one for each namespace.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use kube::Client;
use parking_lot::Mutex;

use super::snapshot;
use crate::cache::kinds::workloads::controllers::Jobs;
use crate::cli::output;
use crate::cli::targets::{self, Target};
use crate::client::rights;
use crate::diagnose::PodGroup;
use crate::model::Str;
use crate::model::clock::Clock;
use crate::model::workload::{Kind, Workload};
use crate::state::WorkloadCache;
use crate::tasks::Tasks;

#[derive(Default)]
pub struct NamespaceCaches {
    /// The cache under `""` holds every namespace.
    pub by_namespace: BTreeMap<Str, WorkloadCache>,
    pub tasks: Tasks,
    /// The revisions that existed when each namespace was first watched, which the deploy did not create.
    pub earlier: HashSet<String>,
    /// Kept here because `ttlSecondsAfterFinished` can delete a Job before the next poll.
    finished_jobs: Arc<Mutex<BTreeMap<Target, Arc<Workload>>>>,
    /// The notes that have been printed.
    notes: HashSet<String>,
}

impl NamespaceCaches {
    pub fn of(&self, namespace: &str) -> Option<&WorkloadCache> {
        self.by_namespace
            .get(namespace)
            .or(self.by_namespace.get(""))
    }

    /// Starts to watch the namespaces that no cache holds yet.
    pub async fn cover(
        &mut self,
        client: &Client,
        clock: &Clock,
        mut namespaces: BTreeSet<&str>,
    ) -> anyhow::Result<()> {
        namespaces.retain(|namespace| self.of(namespace).is_none());
        if namespaces.is_empty() {
            return Ok(());
        }
        let may_watch_all = rights::is_allowed(client, None, ("watch", "", "pods"));
        if namespaces.contains("") || (namespaces.len() > 1 && may_watch_all.await.unwrap_or(false))
        {
            namespaces = [""].into();
        }
        for namespace in namespaces {
            let cache = targets::watch(client, namespace, clock.clone(), &mut self.tasks).await?;
            self.keep_finished_jobs(&cache);
            for group in targets::groups(&cache) {
                if self.of(&group.namespace).is_none() {
                    self.earlier.insert(snapshot::revision(&group));
                }
            }
            self.by_namespace.insert(namespace.into(), cache);
        }
        for note in targets::unlisted_kinds(self.by_namespace.values(), &Default::default()) {
            if self.notes.insert(note.clone()) {
                output::note(&note);
            }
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

    /// A Job that has been deleted, as it was when it finished.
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

    /// Whether every watch that the user's rights allow is connected.
    pub fn are_connected(&self) -> bool {
        self.by_namespace.values().all(|cache| {
            WorkloadCache::NEEDS.into_iter().all(|kind| {
                let health = cache.stores().health_of(kind);
                kind.resource.optional || health.is_forbidden() || health.is_followed()
            })
        })
    }
}
