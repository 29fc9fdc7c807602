//! The record behind `plimsoll report`: one `Report` object in each namespace that has anything to tell.
//!
//! ```text
//! a review, an ended deploy -> recorder (in memory) -> every few seconds -> the namespace's Report
//! ```
//! A namespace has its own object and its own bounds, so that a tenant sees and crowds only its own.

mod recorder;
pub mod stored;
pub mod watched;

pub use self::recorder::Recorder;
