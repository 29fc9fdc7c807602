//! Calls to the API server, made with kube. Each has a deadline. A server's is tried once.

pub mod connection;
mod credentials;
mod error;
pub mod events;
mod list;
pub mod logs;
mod object;
mod overrides;
pub mod owners;
pub mod reply;
mod retry;
pub mod rights;

pub use self::error::ApiFailure;
pub use self::list::{Listing, list, list_metadata};
pub use self::object::{
    Object, api, api_of, discover, group_version, resource, resource_of, workloads,
};
