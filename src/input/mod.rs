//! TODO

pub mod custom_kinds;
pub mod files;
pub mod manifest;
pub mod yaml;
