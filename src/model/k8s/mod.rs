//! Kubernetes' objects, with only the fields that Plimsoll reads. They are used instead of k8s-openapi's types because
//! a whole cluster has to fit in memory. Where a type `XObject` exists, it is the form that the API server sends, and
//! `X` is the smaller form that is kept.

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
