//! Which revision of a workload was last good, and how the present one differs from it.
//!
//! `history` remembers what has been seen of every workload. For one that is in trouble, its
//! ReplicaSets or ControllerRevisions are read once (`stored`) and compared (`changes`). The two
//! together give its `Past`, which is all that the rest of `diagnose` reads.

pub mod changes;
mod differ;
pub mod history;
mod hosts;
pub mod named;
mod past;
pub mod stored;
#[cfg(test)]
mod tests;

pub use self::past::{Baseline, Evictions, Manner, Past};
