//! One file for each check, which defines it as `CHECK` and says what it finds. The two quota
//! checks are in `fit::quota`. A check only reports findings; whether they deny is decided in
//! `fit::engine`. To add a check, list it in `ALL`.

pub mod admission;
pub mod daemon_overhead;
pub mod devices;
pub mod limit_range;
pub mod node_size;
pub mod patience;
pub mod placement;
pub mod pod_spec;
pub mod references;
pub mod replica_fit;
pub mod rollout;
mod rollout_quota;
pub mod storage;
pub mod stranded;
pub mod units;
pub mod wiring;

use super::definition::Check;
use super::quota::{remaining, total};

pub const ALL: &[&Check] = &[
    &node_size::CHECK,
    &devices::CHECK,
    &total::CHECK,
    &remaining::CHECK,
    &limit_range::CHECK,
    &storage::CHECK,
    &units::CHECK,
    &pod_spec::CHECK,
    &placement::CHECK,
    &daemon_overhead::CHECK,
    &replica_fit::CHECK,
    &rollout::CHECK,
    &rollout_quota::CHECK,
    &references::CHECK,
    &wiring::CHECK,
    &wiring::PROBES,
    &wiring::PROBE_PORT,
    &admission::CHECK,
    &patience::CHECK,
    &stranded::CHECK,
];

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|check| check.name).collect()
}
