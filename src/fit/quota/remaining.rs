//! `quota-remaining`: the workload fits a quota, but not in what others leave of it.

use super::total;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::fit::definition::Check;
use crate::fit::finding::{Finding, MOST_FINDINGS, TOTAL};
use crate::fit::inputs::{Case, CheckInputs};
use crate::model::quantity::Quantity;
use crate::model::resources::quota::{Charge, Quota};
use crate::model::text::count;
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "quota-remaining",
    default: Action::Deny,
    needs: &[watched::<Quotas>(), watched::<LimitRanges>()],
    find,
};

pub const MAY_BE_FREED: &str = "the same apply may free quota";

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    // For a bare Pod, Kubernetes gives the answer at once. The sets of a gang are summed in `fit::gang`.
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

/// What the quota's status shows, less the workload's own pods.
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

/// What a workload needs of one line of a quota, beside what others use.
pub struct Shortage<'a> {
    pub quota: &'a Quota,
    pub key: &'a str,
    pub hard: Quantity,
    pub needed: Quantity,
    pub used_by_others: Quantity,
    pub is_lasting: bool,
}

impl Shortage<'_> {
    pub fn finding(&self, at: String, inputs: &CheckInputs<'_>) -> Option<Finding> {
        let Self {
            quota,
            key,
            hard,
            needed,
            is_lasting,
            ..
        } = *self;
        let held = inputs
            .usage
            .as_ref()
            .and_then(|usage| usage.held(quota, key))
            .filter(|held| needed + held.total > hard);
        let used = held.map_or(self.used_by_others, |held| held.total);
        if needed + used <= hard {
            return None;
        }
        let left = (hard - used).max(Quantity::ZERO);
        let short = format!(
            "it needs {key} {needed}, and ResourceQuota \"{}\" has {left} of {hard} left",
            quota.name
        );
        let Some(held) = held else {
            let message = format!("{short}, so it must wait for other pods to end");
            let fix = format!("wait, or raise the quota to {}", needed + used);
            return Some(Finding {
                wants_usage: is_lasting && inputs.usage.is_none(),
                ..Finding::new(message, at, fix).unproved()
            });
        };
        let (amount, holder) = &held.largest;
        let others = match held.holders - 1 {
            0 => String::new(),
            more => format!(", and {} the rest", count(more, "other workload")),
        };
        let fix = format!(
            "ask for at most {left} in all, shrink {holder}, or raise the quota to {}",
            needed + used
        );
        Some(Finding {
            proved: is_lasting,
            ..Finding::new(format!("{short}: {holder} holds {amount}{others}"), at, fix)
        })
    }
}
