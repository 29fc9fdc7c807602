//! `rollout-quota`: a rolling update that must add a pod before it removes one has no quota for it.

use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::fit::quota::remaining::used_by_others;
use crate::model::resources::quota::Charge;
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "rollout-quota",
    default: Action::Warn,
    needs: &[watched::<Quotas>(), watched::<LimitRanges>()],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[],
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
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
        // Usage peaks at either the first or the last step of the rollout.
        let peak = others + (old * case.replicas + new).max(new * case.replicas + old);
        (peak > charge.hard && others + new * case.replicas <= charge.hard).then_some(peak)
    };
    let mut charges = case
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
            format!("the update must add a pod before it removes one, which takes {key} to {peak}; ResourceQuota \"{}\" allows {hard}", quota.name),
            "spec.strategy.rollingUpdate.maxUnavailable",
            "set maxUnavailable to 1, or raise the quota",
        ));
    }
}
