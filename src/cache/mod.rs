//! Read-only, in-memory copies of the cluster's objects. Each kind in `kinds` has one `Store`, which holds a row for
//! each object: only the fields that Plimsoll reads. A store also knows how old its rows are and which objects it could
//! not keep, so a reader can tell "there is no such ResourceQuota" from "it is not known". Nothing here calls the API
//! server: `crate::reflector` fills the stores from lists and watches, and `offline` fills them from files.

pub mod api_server;
mod gaps;
mod health;
mod interner;
mod kind;
pub mod kinds;
pub mod offline;
mod rows;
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
