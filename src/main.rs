//! Plimsoll: an admission webhook, a watcher and a kubectl plugin in one program.
//!
//! `model`, `policy`, `fit`, `protect` and `diagnose` make the decisions. They do no I/O, and are
//! given the time. `docs/development/architecture.md` explains the rest.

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
