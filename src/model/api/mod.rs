//! Plimsoll's custom resources: a `Diagnosis` describes one workload's problem, and a `Report` counts one namespace's
//! verdicts. They are stored in the cluster, so earlier and later releases must be able to read them.

pub mod cause;
pub mod diagnosis;
pub mod patience;
pub mod report;
