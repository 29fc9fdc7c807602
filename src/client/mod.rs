//! Single calls to the API server, made with kube. Watches are in `reflector`.
//!
//! `connection` builds a client from kubectl's flags, and gives every call a deadline. A command's client retries when
//! it is throttled; the servers' client does not, because they have retry loops. `Object` and `list` parse answers
//! straight into Plimsoll's trimmed types, and `ApiFailure` classifies errors.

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
