//! TODO

pub mod controllers;
pub mod daemon_sets;
pub mod events;
pub mod held_pods;
pub mod pods;
pub mod ray_jobs;
