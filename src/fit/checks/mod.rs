//! One file for each check.

mod daemon_overhead;
mod limit_range;
mod node_size;
mod placement;
mod quota;
mod quota_remaining;
mod references;
mod replica_fit;
mod rollout_quota;
mod units;

use super::{Case, Finding};

const CHECKS: [fn(&Case<'_>, &mut Vec<Finding>); 10] = [
    node_size::check,
    quota::check,
    quota_remaining::check,
    limit_range::check,
    units::check,
    placement::check,
    daemon_overhead::check,
    replica_fit::check,
    rollout_quota::check,
    references::check,
];

pub(super) fn run(case: &Case<'_>) -> Vec<Finding> {
    let mut found = Vec::new();
    CHECKS.iter().for_each(|check| check(case, &mut found));
    found
}
