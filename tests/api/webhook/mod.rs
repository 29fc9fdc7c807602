//! The webhook as a server: its HTTP routes, whom it answers, its certificate, its policy, and the protection of new pods.

mod callers;
mod certificates;
mod http;
mod policy;
mod protection;
