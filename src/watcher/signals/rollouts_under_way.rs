//! Whether other workloads of a deploy are still under way.

use std::collections::{HashMap, HashSet};

use super::plan::Due;
use crate::diagnose::ending::rollouts::Rollout;
use crate::model::Str;
use crate::model::workload::Workload;
use crate::state::WorkloadCache;

/// The rollouts that are neither complete nor due to be ended. Each namespace is gone through once.
pub struct RolloutsUnderWay<'a> {
    cache: &'a WorkloadCache,
    failed: HashSet<Str>,
    by_namespace: HashMap<Str, Vec<Rollout>>,
}

impl<'a> RolloutsUnderWay<'a> {
    pub fn new(cache: &'a WorkloadCache, due: &[Due<'_>]) -> Self {
        let failed = due.iter().filter(|it| it.problem.decision.is_due);
        Self {
            cache,
            failed: failed.map(|it| it.workload.meta.uid.clone()).collect(),
            by_namespace: HashMap::new(),
        }
    }

    /// Whether one of them is of the same deploy as this workload.
    pub fn includes_others(&mut self, workload: &Workload) -> bool {
        let (cache, namespace) = (self.cache, &workload.meta.namespace);
        let rollout = |it: &Workload| Rollout::of(&cache.group(&it.meta.uid)?, cache.now());
        let others = self
            .by_namespace
            .entry(namespace.clone())
            .or_insert_with(|| {
                let mut all = cache.under_way(namespace);
                all.retain(|it| !self.failed.contains(&it.meta.uid));
                all.iter().filter_map(|it| rollout(it)).collect()
            });
        rollout(workload).is_some_and(|own| others.iter().any(|other| own.is_deployed_with(other)))
    }
}
