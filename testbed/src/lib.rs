//! Real Kubernetes components for the demo, the tests and the benchmarks. Nothing here is a mock.
//!
//! This is test code, so every error is a panic, whose message includes the relevant output.

mod api;
mod argocd;
mod chart;
mod control_plane;
pub mod failures;
mod mutator;
mod node;
pub mod objects;
pub mod outsized;
mod process;
mod server;
pub mod slowly;
pub mod timeline;
pub mod tls;
mod tofu;
mod wait;

use std::path::{Path, PathBuf};

pub use api::{Api, Reply, path_of};
pub use argocd::{Application, ArgoCd};
pub use chart::{Chart, HOME};
pub use control_plane::ControlPlane;
pub use mutator::Mutator;
pub use node::{BUSYBOX, LOCKED_REGISTRY, NODE, REGISTRY, RealNode};
pub use process::{Outcome, Process, Run, Scratch, free_port, tool};
pub use server::Server;
pub use tofu::Tofu;
pub use wait::{eventually, holds_for, within};

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// How often to repeat something: `full` with `FULL=1`, else `quick`.
pub fn times(quick: usize, full: usize) -> usize {
    if std::env::var_os("FULL").is_some() {
        full
    } else {
        quick
    }
}

/// Whether the Kubernetes under test is 1.`minor` or later.
pub fn is_at_least(minor: u32) -> bool {
    let chosen = std::env::var("KUBERNETES_VERSION").ok();
    chosen
        .and_then(|version| version.split('.').nth(1)?.parse().ok())
        .is_none_or(|own: u32| own >= minor)
}
