//! Whether other workloads of the same deploy are still rolling out.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::plan::DueDeploy;
use crate::diagnose::ending::rollouts::Rollout;
use crate::model::Str;
use crate::model::workload::Workload;
use crate::state::WorkloadCache;

/// The rollouts that are neither complete nor due to be ended. Each namespace is scanned once, on first use.
pub struct RolloutsUnderWay<'a> {
    cache: &'a WorkloadCache,
    now: Timestamp,
    failed: HashSet<Str>,
    by_namespace: HashMap<Str, Vec<Rollout>>,
}

impl<'a> RolloutsUnderWay<'a> {
    pub fn new(cache: &'a WorkloadCache, due: &[DueDeploy<'_>], now: Timestamp) -> Self {
        let failed = due.iter().filter(|it| it.problem.decision.is_due);
        Self {
            cache,
            now,
            failed: failed.map(|it| it.workload.meta.uid.clone()).collect(),
            by_namespace: HashMap::new(),
        }
    }

    /// Whether one of them belongs to the same deploy as `workload`.
    pub fn includes_others(&mut self, workload: &Workload) -> bool {
        let (cache, namespace) = (self.cache, &workload.meta.namespace);
        let rollout = |it: &Workload| Rollout::of(&cache.group(&it.meta.uid)?, self.now);
        let entry = self.by_namespace.entry(namespace.clone());
        let others = entry.or_insert_with(|| {
            let mut all = cache.under_way(namespace);
            all.retain(|it| !self.failed.contains(&it.meta.uid));
            all.iter().filter_map(|it| rollout(it)).collect()
        });
        rollout(workload).is_some_and(|own| others.iter().any(|other| own.is_deployed_with(other)))
    }
}
