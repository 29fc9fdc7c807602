//! The objects of the autoscalers that add nodes, add replicas or change requests.

pub mod autoscaler_status;
pub mod horizontal;
pub mod machine_groups;
pub mod node_claims;
pub mod node_pools;
pub mod vertical;
