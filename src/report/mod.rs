//! The data behind `plimsoll report`. Verdicts and ended deploys are recorded in one `Report` object in the workload's
//! namespace. Each Report has a separate size limit, so that a tenant can neither read nor crowd out another's entries.
//!
//! ```text
//! a review, an ended deploy -> recorder (in memory) -> every few seconds -> the namespace's Report
//! ```

mod recorder;
pub mod stored;
pub mod watched;

pub use self::recorder::Recorder;
