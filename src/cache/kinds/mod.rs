//! One file for each watched kind. It is watched once something lists it as needed.

pub mod autoscaling;
pub mod budgets;
pub mod cluster;
pub mod diagnoses;
pub mod limit_ranges;
pub mod quotas;
pub mod secret_makers;
pub mod service_accounts;
pub mod services;
pub mod settings;
pub mod workloads;
