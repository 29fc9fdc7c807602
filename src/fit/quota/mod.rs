//! TODO

pub mod gang;
pub mod remaining;
pub mod total;
