//! Plimsoll: an admission webhook, a watcher and a kubectl plugin in one program.
//!
//! `model`, `policy`, `fit`, `protect` and `diagnose` decide: they do no I/O and are handed the time.
//! `docs/architecture.md` has the rest.

mod cache;
mod cli;
mod client;
mod diagnose;
mod fit;
mod input;
mod model;
mod policy;
mod protect;
mod reflector;
#[cfg(test)]
mod replay;
mod report;
mod service;
mod state;
mod tasks;
mod watcher;
mod webhook;

fn main() -> std::process::ExitCode {
    cli::main()
}
