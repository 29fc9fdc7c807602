//! What is derived from the stores and kept current: the policy in force, the node index, and who owns what.

mod assessing;
mod cluster;
pub mod listings;
mod lookups;
mod ownership;
pub mod rereads;
mod settings;
mod shared_reads;
mod workloads;

pub use self::cluster::ClusterCache;
pub use self::lookups::LogReader;
pub use self::ownership::lone;
pub use self::workloads::WorkloadCache;
