//! Whether a workload can run in this cluster. Each pod template is turned into the pod that the
//! API server would make of it, with the defaults of LimitRanges and classes. The `checks` compare
//! that pod with nodes, quotas and LimitRanges, and report findings. The `engine` then decides,
//! from the policy and from what the update replaces, whether each finding denies or only warns.
//! `risk` turns the same checks towards workloads that already run. `wiring`, `catalog` and `mounts` compare the
//! objects of a whole release with each other. Nothing here calls the API server.

pub mod catalog;
pub mod checks;
pub mod defaults;
mod definition;
mod engine;
mod finding;
pub mod inputs;
pub mod mounts;
pub mod nodes;
pub mod quota;
pub mod risk;
pub mod room;
#[cfg(test)]
mod scaling_tests;
#[cfg(test)]
mod tests;
pub mod wiring;

pub use self::definition::Found;
pub use self::engine::judge::{judge, needs, rule_on, warn_of};
pub use self::engine::verdict::{Ruling, Severity, Verdict};
pub use self::engine::{recheck, wire};
pub use self::inputs::object::JudgedObject;
pub use self::inputs::{CheckInputs, Previous, namespace_labels};
