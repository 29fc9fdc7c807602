//! One file for each check.

pub mod daemon_overhead;
mod devices;
pub mod limit_range;
pub mod node_size;
pub mod patience;
pub mod placement;
pub mod quota;
pub mod quota_remaining;
mod references;
mod replica_fit;
mod rollout_quota;
pub mod units;

use super::case::Case;
use super::check::{Check, Found};

pub const ALL: &[&Check] = &[
    &node_size::CHECK,
    &devices::CHECK,
    &quota::CHECK,
    &quota_remaining::CHECK,
    &limit_range::CHECK,
    &units::CHECK,
    &placement::CHECK,
    &daemon_overhead::CHECK,
    &replica_fit::CHECK,
    &rollout_quota::CHECK,
    &references::CHECK,
    &patience::CHECK,
];

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|check| check.name).collect()
}

pub(super) fn run(mut case: Case<'_>) -> Vec<Found> {
    let (mut found, mut findings) = (Vec::new(), Vec::new());
    for &check in ALL {
        case.needs = check.needs;
        (check.find)(&case, &mut findings);
        found.extend(findings.drain(..).map(|finding| Found { check, finding }));
    }
    found
}
