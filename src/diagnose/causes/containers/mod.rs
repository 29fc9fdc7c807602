//! The problems of a scheduled pod's containers, in the order in which they arise: the `image` is pulled, the
//! `config` is read, the container must `start`, must not `crash`, and must pass its `readiness` probe.

pub mod config;
pub mod crash;
pub mod image;
pub mod readiness;
pub mod start;
pub mod unfinished;
