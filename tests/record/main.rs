//! The scenarios behind `tests/fixtures/timelines`. Each runs on a real kubelet with no Plimsoll
//! installed, and saves what the cluster wrote. `scripts/test record -- NAME` records one anew.

mod doomed;
mod good;
mod outages;
mod scene;
