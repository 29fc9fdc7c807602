//! Whether a workload can run.
//!
//! ```text
//! pod set -> the pod it would make -> checks/* -> findings -> policy, dormancy, history -> verdict
//! ```

mod bounds;
mod candidates;
pub mod capacity;
mod case;
pub mod catalog;
pub mod changes;
mod check;
pub mod checks;
mod constraints;
mod daemons;
pub mod defaults;
mod finding;
mod findings;
mod gang;
pub mod growth;
mod inventory;
mod judge;
mod nodes_by_size;
pub mod quota_usage;
pub mod remembered;
pub mod rollback;
pub mod room;
mod ruling;
#[cfg(test)]
mod scaling_tests;
pub mod signs;
#[cfg(test)]
mod tests;
mod trace;
mod verdict;

pub use self::case::{CheckInputs, Previous, namespace_labels};
pub use self::check::Found;
pub use self::judge::{judge, needs, rule_on};
pub use self::verdict::{Ruling, Severity, Verdict};
