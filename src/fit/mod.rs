//! Whether a workload can run.
//!
//! ```text
//! pod set -> the pod it would make -> checks/* -> findings -> policy, dormancy, history -> verdict
//! ```

pub mod catalog;
pub mod checks;
pub mod defaults;
mod definition;
mod engine;
mod finding;
pub mod inputs;
pub mod nodes;
pub mod quota;
pub mod room;
#[cfg(test)]
mod scaling_tests;
#[cfg(test)]
mod tests;

pub use self::definition::Found;
pub use self::engine::judge::{judge, needs, rule_on};
pub use self::engine::verdict::{Ruling, Severity, Verdict};
pub use self::engine::{recheck, wire};
pub use self::inputs::object::JudgedObject;
pub use self::inputs::{CheckInputs, Previous, namespace_labels};
