//! Tests that need a real API server, controllers and scheduler, but no kubelet.
//!
//! Most tests start with a [`case::Case`], which gives them a control plane, a namespace and a running
//! webhook. Nodes are plain API objects, and a test writes a pod's status where a kubelet would.

mod case;
mod checks;
mod cli;
mod custom_kinds;
mod differential;
mod faults;
mod release;
mod stranded;
mod watcher;
mod webhook;
