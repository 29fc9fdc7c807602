//! TODO

pub mod cause;
pub mod diagnosis;
pub mod patience;
pub mod report;
