//! From findings to a verdict. `run_checks` runs the checks, which only say what they found.
//! `ruling` decides whether each finding denies or warns, for an object of any kind. `judge` and
//! `update` add what only a workload has: pod sets, and an earlier version whose pods are running.
//! `recheck` reads fresh data and judges again before a denial. `verdict` writes the result as
//! text for people, and `wire` as data for `plimsoll check`. Nothing here knows a check by name.

pub mod bounds;
pub mod judge;
pub mod recheck;
pub mod ruling;
pub mod run_checks;
mod update;
pub mod verdict;
pub mod wire;
