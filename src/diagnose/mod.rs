//! Works out why an admitted workload is not working, and whether to end its deploy.
//!
//! A `PodGroup` is a workload, such as a Deployment, with its pods. `causes` reads each pod's status and Events and
//! finds a `PodProblem`. `assess` combines those into one `Problem`, with an impact (how bad it is) and an outlook
//! (what could still fix it). `ending` decides whether the deploy caused the problem, from the container's `log`
//! and the last good `revision`. `record` turns the problem into the status of a Diagnosis. `risk` reports a workload
//! that works, but whose next pod could not run. Nothing here calls the API server.

mod assess;
mod causes;
mod current;
pub mod ending;
mod group;
mod hints;
mod impact;
pub mod log;
pub mod nodes;
pub mod outlook;
mod pod_problem;
mod problem;
pub mod record;
pub mod recorded;
pub mod repeats;
pub mod revision;
pub mod risk;
pub mod siblings;
mod symptom;
#[cfg(test)]
mod tests;

pub use self::assess::assess;
pub use self::group::{Context, NEEDS, PodGroup};
pub use self::problem::{Assessment, OutlookDetail, Problem, advice};
