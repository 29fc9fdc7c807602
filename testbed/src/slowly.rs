//! Waiting on a real kubelet. Dozens of tests wait at once there, and pods start slowly on a busy machine,
//! so these functions poll less often and wait longer than their namesakes in the crate's root.

use std::fmt::Debug;
use std::time::Duration;

use crate::wait;

/// Calls `look` until its result passes `test`, and returns that result.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, look: impl FnMut() -> T, test: impl Fn(&T) -> bool) -> T {
    let pause = |waited: Duration, _| {
        (waited / 5).clamp(Duration::from_millis(200), Duration::from_secs(2))
    };
    wait::poll(420, pause, what, wait::passing(look, test))
}

/// Calls `check`, which must not panic, once a second from now until `seconds` have passed.
pub fn holds_for(seconds: u64, check: impl FnMut()) {
    wait::repeat(seconds, Duration::from_secs(1), check);
}
