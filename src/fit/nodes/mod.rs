//! TODO

pub mod by_size;
pub mod candidates;
pub mod capacity;
pub mod constraints;
pub mod daemons;
pub mod growth;
pub mod inventory;
pub mod remembered;
pub mod signs;
