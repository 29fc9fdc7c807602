//! Finds a workload's last good revision, and how the current one differs from it.
//!
//! Kubernetes keeps old pod templates in ReplicaSets and ControllerRevisions, but does not record which of them
//! worked, so `history` remembers that. When a workload has a problem, those objects are read once (`stored`) and
//! compared (`changes`). The result is the workload's `Past`.

pub mod changes;
mod differ;
pub mod history;
mod hosts;
pub mod named;
mod past;
pub mod stored;
#[cfg(test)]
mod tests;

pub use self::past::{Evictions, LastGood, Past, RunOutcome};
