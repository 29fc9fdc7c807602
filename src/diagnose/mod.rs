//! Why a workload that was admitted is not working, what could still cure it, and whether its deploy
//! is to be ended.
//!
//! ```text
//! pods, events -> causes/* -> a fault for each pod -> impact, outlook -> trouble -> record (what is stored)
//! revision (the last good one), log -> ending::evidence ---------------^         -> ending::decide
//! ```

mod assess;
mod causes;
mod current;
pub mod ending;
mod group;
mod hints;
mod impact;
pub mod log;
pub mod nodes;
pub mod outlook;
mod pod_problem;
mod problem;
pub mod record;
pub mod recorded;
pub mod revision;
pub mod siblings;
mod symptom;
#[cfg(test)]
mod tests;

pub use self::assess::assess;
pub use self::group::{Context, NEEDS, PodGroup};
pub use self::problem::{Assessment, OutlookDetail, Problem, advice};
