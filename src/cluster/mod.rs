//! The cluster as Plimsoll sees it.
//!
//! ```text
//! API server -> feed -+
//!                     +-> table -> views (for `fit`), world (for `diagnose`)
//! a file -------------+
//! ```

pub mod api;
pub mod conditions;
pub mod connection;
pub mod feed;
pub mod owners;
pub mod resource;
pub mod rights;
pub mod rows;
pub mod settings;
pub mod table;
pub mod views;
pub mod world;
