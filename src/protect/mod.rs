//! Which pods are protected from disruption, what is added to them, and when it is taken off.

pub mod claims;
mod marks;
mod matching;
pub mod release;
pub mod retirement;

pub use self::marks::{Edit, add, remove};
pub use self::matching::{PodMarks, is_wanted};
