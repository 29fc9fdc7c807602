//! TODO

pub mod never_joined;
pub mod retirement;
