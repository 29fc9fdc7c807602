//! Finds what is wrong with a pod from its status and its Events, or why a controller cannot create pods. Each file
//! covers one family of causes, and `of_pod` tries them in the order of a pod's life: scheduling, then each
//! container. A message never includes anything that a container wrote.

mod absence;
pub mod containers;
mod creation;
mod disruption;
mod eviction;
mod missed_runs;
mod pod;
mod rejection;
mod rollout;
mod scheduling;
mod unhealthy_pod;
mod volumes;

pub use self::absence::{of_absent_pods, of_failed_job};
pub use self::eviction::{count_evictions, of_evictions};
pub use self::missed_runs::with_missed_runs;
pub use self::pod::of_pod;
pub use self::rejection::{is_admitted, of_rejected_pods};
pub use self::rollout::strategy_fix;
