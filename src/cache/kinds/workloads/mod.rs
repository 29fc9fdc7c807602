//! Pods, the controllers that create them, and their Events.

pub mod controllers;
pub mod daemon_sets;
pub mod events;
pub mod held_pods;
pub mod pods;
pub mod ray_jobs;
pub mod running;
