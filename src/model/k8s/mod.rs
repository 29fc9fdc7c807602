//! TODO

pub mod affinity;
pub mod container;
pub mod device;
pub mod event;
pub mod image;
pub mod meta;
pub mod namespace_rules;
pub mod node;
pub mod pod;
pub mod pod_spec;
pub mod pool;
pub mod release;
pub mod selector;
pub mod storage;
