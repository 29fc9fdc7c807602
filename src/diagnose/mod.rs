//! Why a workload that was admitted is not working, and what could still cure it.
//!
//! ```text
//! pods, events -> causes/* -> a fault for each pod -> impact, outlook -> trouble -> record (what is stored)
//!                                                                               -> clock -> conditions
//! ```

mod assess;
mod causes;
pub mod clock;
mod completion;
pub mod conditions;
mod fault;
mod group;
pub mod history;
mod impact;
pub mod nodes;
pub mod outlook;
pub mod record;
mod revision;
pub mod siblings;
#[cfg(test)]
mod tests;
mod trouble;

pub use self::assess::assess;
pub use self::group::{Context, NEEDS, PodGroup};
pub use self::trouble::{Assessment, Prospect, Trouble};
