//! One file for each family of causes. Nothing that a container wrote is ever put into a message.

mod crash;
mod creation;
mod disruption;
mod image;
mod pod;
mod readiness;
mod scheduling;
mod start;
mod unhealthy_pod;

pub use self::creation::{of_absent_pods, of_failed_job};
pub use self::pod::of_pod;
