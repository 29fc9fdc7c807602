//! TODO

pub mod config;
pub mod crash;
pub mod image;
pub mod readiness;
pub mod start;
pub mod unfinished;
