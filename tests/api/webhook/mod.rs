//! The webhook as a server: its HTTP routes, its certificate, its policy, and the protection of new pods.

mod certificates;
mod http;
mod policy;
mod protection;
