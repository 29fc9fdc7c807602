//! One file for each watched kind. It is watched once something lists it as needed.

pub mod autoscaler_status;
pub mod budgets;
pub mod controllers;
pub mod daemon_sets;
pub mod device_classes;
pub mod devices;
pub mod diagnoses;
pub mod events;
pub mod held_pods;
pub mod limit_ranges;
pub mod machine_groups;
pub mod namespaces;
pub mod node_claims;
pub mod node_pools;
pub mod nodes;
pub mod pod_mutators;
pub mod pods;
pub mod priority_classes;
pub mod quotas;
pub mod ray_jobs;
pub mod runtime_classes;
pub mod secret_makers;
pub mod service_accounts;
pub mod settings;
pub mod storage;
pub mod vertical_autoscalers;
