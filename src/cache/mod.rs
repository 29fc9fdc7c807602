//! The cluster's objects, cut down to what is read, with how far they can be trusted.
//!
//! ```text
//! source (watch, one listing, or a file) -> kinds/* trim each object -> store -> readers
//! ```

pub mod api_server;
mod gaps;
mod health;
mod interner;
mod kind;
pub mod kinds;
pub mod offline;
mod share;
mod store;
mod stores;
#[cfg(test)]
mod tests;

pub use self::gaps::Gap;
pub use self::health::{Contact, Freshness, Health, ReadError};
pub use self::kind::{Resource, Scope, Watched};
pub use self::share::Shares;
pub use self::store::{Key, Store, StoreWriter};
pub use self::stores::{Stores, WatchedKind, watched};
