//! TODO

pub mod autoscaler_status;
pub mod horizontal;
pub mod machine_groups;
pub mod node_claims;
pub mod node_pools;
pub mod vertical;
