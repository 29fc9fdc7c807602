//! The kinds that can be stored, each with its API resource and the fields that are kept of it. A process watches only
//! the kinds that one of its readers lists as needed.

pub mod autoscaling;
pub mod budgets;
pub mod cluster;
pub mod config_maps;
pub mod diagnoses;
pub mod limit_ranges;
pub mod quotas;
pub mod secret_makers;
pub mod service_accounts;
pub mod services;
pub mod settings;
pub mod workloads;
