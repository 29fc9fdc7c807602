//! What people write: manifests, the policy and the table of custom kinds.
//!
//! `files` turns paths and standard input into a stream of `manifest`s, each of which is one Kubernetes
//! object that knows its file and lines. `yaml` is the reader underneath. Only `files` does I/O.

pub mod custom_kinds;
pub mod files;
pub mod manifest;
pub mod yaml;
