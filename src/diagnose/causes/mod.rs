//! One file for each family of causes. Nothing that a container wrote is ever put into a message.

mod absence;
pub mod containers;
mod creation;
mod disruption;
mod eviction;
mod pod;
mod rejection;
mod rollout;
mod scheduling;
mod unhealthy_pod;
mod volumes;

pub use self::absence::{of_absent_pods, of_failed_job};
pub use self::eviction::{count_evictions, of_evictions};
pub use self::pod::of_pod;
pub use self::rejection::{is_admitted, of_rejected_pods};
pub use self::rollout::strategy_fix;
