//! `quota-remaining`: the workload fits a quota, but not in what others leave of it.

use super::shortage::Shortage;
use super::{MAY_BE_FREED, gang, total};
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn};
use crate::fit::finding::{Finding, MOST_FINDINGS, TOTAL};
use crate::fit::inputs::Case;
use crate::model::quantity::Quantity;
use crate::model::resources::quota::Charge;
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "quota-remaining",
    default: Action::Deny,
    needs: &[watched::<Quotas>(), watched::<LimitRanges>()],
    runs_on: &[RunsOn::PodSet(find), RunsOn::Gang(gang::crowded_out)],
    traits: &[],
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    // For a bare Pod, Kubernetes gives the answer at once. The sets of a gang are summed in `gang`.
    if case.workload.kind != Kind::Pod && case.workload.gang.is_none() && case.replicas > 0 {
        let charges = case
            .quotas
            .iter()
            .flat_map(|quota| quota.charges(&case.pod.footprint));
        let all = charges.filter_map(|charge| {
            let by_update = case.is_update.then_some(MAY_BE_FREED);
            Some(crowded_out(case, charge)?.doubted(total::doubt(case, charge.quota).or(by_update)))
        });
        found.extend(all.take(MOST_FINDINGS));
    }
}

/// The usage in the quota's status, minus the workload's own pods.
pub fn used_by_others(case: &Case<'_>, Charge { quota, key, .. }: Charge<'_>) -> Quantity {
    let own = case
        .running
        .map_or(Quantity::ZERO, |(pod, pods)| quota.usage(pod, key) * pods);
    (quota.used.of(key) - own).max(Quantity::ZERO)
}

fn crowded_out(case: &Case<'_>, charge: Charge<'_>) -> Option<Finding> {
    let Charge {
        quota,
        key,
        hard,
        per_pod,
    } = charge;
    let is_lasting = case.workload.kind.is_long_running();
    let needed = per_pod * if is_lasting { case.replicas } else { 1 };
    if needed > hard {
        return None;
    }
    let shortage = Shortage {
        quota,
        key,
        hard,
        needed,
        used_by_others: used_by_others(case, charge),
        is_lasting,
    };
    let mut finding = shortage.finding(case.replicas_path(), case.inputs)?;
    finding.proved &= case.workload.kind != Kind::DaemonSet;
    Some(
        finding
            .about(format!("{} {key}", quota.name))
            .measuring(TOTAL, needed),
    )
}
