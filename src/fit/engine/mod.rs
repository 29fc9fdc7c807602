//! TODO

pub mod bounds;
pub mod judge;
pub mod ruling;
pub mod run_checks;
pub mod verdict;
