//! The state that a process derives from its watches. `ClusterCache` holds the stores, the policy in force and an index
//! of the nodes, which is all that admission needs. `WorkloadCache` adds pods, controllers and Events, joined by owner
//! references, for diagnosis. The other modules read objects that are too costly to watch.

mod assessing;
mod cluster;
pub mod listings;
mod lookups;
mod ownership;
pub mod rereads;
pub mod risk_changes;
mod settings;
mod shared_reads;
mod workloads;

pub use self::cluster::ClusterCache;
pub use self::lookups::LogReader;
pub use self::ownership::lone;
pub use self::workloads::WorkloadCache;
