//! `rollout-quota`: a rolling update that must add a pod before it removes one has no quota for it.

use super::quota_remaining::used_by_others;
use crate::fit::{Case, Finding};
use crate::model::quota::Charge;
use crate::model::workload::Kind;
use crate::policy::Check;

pub fn check(case: &Case<'_>, found: &mut Vec<Finding>) {
    let workload = case.workload;
    let Some((old_pod, 1..)) = case.running else {
        return;
    };
    if workload.kind != Kind::Deployment
        || workload.strategy.r#type == "Recreate"
        || workload.max_unavailable() > 0
        || case.replicas == 0
    {
        return;
    }
    let peak = |charge: Charge<'_>| {
        let (old, new, others) = (
            charge.quota.usage(old_pod, charge.key),
            charge.per_pod,
            used_by_others(case, charge),
        );
        // The first step and the last are the extremes.
        let peak = others + (old * case.replicas + new).max(new * case.replicas + old);
        (peak > charge.hard && others + new * case.replicas <= charge.hard).then_some(peak)
    };
    let mut charges = case
        .view
        .quotas
        .iter()
        .flat_map(|quota| quota.charges(&case.pod.footprint));
    if let Some((
        Charge {
            quota, key, hard, ..
        },
        peak,
    )) = charges.find_map(|charge| Some((charge, peak(charge)?)))
        && (case.rolls_out)()
    {
        found.push(Finding::new(
            Check::RolloutQuota,
            format!("the update must add a pod before it removes one, which takes {key} to {peak}; ResourceQuota \"{}\" allows {hard}", quota.name),
            "spec.strategy.rollingUpdate.maxUnavailable",
            "set maxUnavailable to 1, or raise the quota",
        ));
    }
}
