//! Nodes, Namespaces, storage, devices, classes and webhooks: what a cluster's admin provides.

pub mod device_classes;
pub mod devices;
pub mod namespaces;
pub mod nodes;
pub mod pod_mutators;
pub mod priority_classes;
pub mod registrations;
pub mod runtime_classes;
pub mod storage;
