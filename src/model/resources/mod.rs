//! TODO

pub mod demand;
pub mod held_pod;
pub mod quota;
