//! Plimsoll: an admission webhook, a watcher and a kubectl plugin in one program.
//!
//! `model`, `policy`, `fit`, `protect` and `diagnose` are pure and are handed the time. `cluster`,
//! `service`, `webhook`, `watcher` and `cli` do the I/O, and import from those five, never the reverse.

mod cli;
mod cluster;
mod diagnose;
mod fit;
mod model;
mod policy;
mod protect;
mod service;
mod watcher;
mod webhook;

fn main() -> std::process::ExitCode {
    cli::main()
}
