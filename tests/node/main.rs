//! Tests of what happens after admission, on a real kubelet. Plimsoll runs outside the cluster here,
//! under the chart's service accounts; the install tier runs it in pods.
//!
//! A case that only waits for time to pass belongs in `src/replay`, where it takes milliseconds.

mod after_failure;
mod alerts;
mod at_risk;
mod causes;
mod doomed;
mod drains;
mod good;
mod helm;
mod impacts;
mod protection;
mod release;
mod signals;
mod stage;
mod tools;
