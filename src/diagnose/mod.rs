//! Why a workload that was admitted is not working.
//!
//! ```text
//! pods, events -> causes/* -> a fault for each pod -> impact -> trouble -> record (what is stored)
//! ```

mod assess;
mod causes;
pub mod conditions;
mod fault;
mod group;
pub mod nodes;
pub mod record;
mod revision;
#[cfg(test)]
mod tests;
mod trouble;

pub use self::assess::assess;
pub use self::group::{Context, PodGroup};
pub use self::trouble::{Assessment, Trouble};
