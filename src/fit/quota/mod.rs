//! The two checks of ResourceQuotas. Each line of a quota, such as `requests.cpu: 8`, is compared
//! with what all of a workload's pods need. `total` finds a workload that would not fit even if
//! the namespace were empty, and `remaining` finds one that does not fit beside what already runs.
//! `gang` does both for pod sets that must run together. `counts` is for the lines that count other objects.

pub mod counts;
mod gang;
pub mod remaining;
mod shortage;
pub mod total;

const MAY_BE_RAISED: &str = "its release may raise the quota";
const MAY_BE_FREED: &str = "the same apply may free quota";
