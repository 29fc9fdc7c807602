//! Waiting on a real kubelet. Dozens of tests wait at once there, and pods start slowly on a busy machine,
//! so these functions poll less often and wait longer than their namesakes in the crate's root.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(420);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Calls `look` until its result passes `test`, and returns that result.
#[track_caller]
pub fn eventually<T: Debug>(
    what: &str,
    mut look: impl FnMut() -> T,
    test: impl Fn(&T) -> bool,
) -> T {
    let started = Instant::now();
    loop {
        let seen = look();
        if test(&seen) {
            return seen;
        }
        assert!(
            started.elapsed() < DEADLINE,
            "after {DEADLINE:?}, still not: {what}\nlast seen: {seen:?}"
        );
        sleep((started.elapsed() / 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

/// Calls `check`, which must not panic, once a second from now until `seconds` have passed.
pub fn holds_for(seconds: u64, mut check: impl FnMut()) {
    let started = Instant::now();
    check();
    while started.elapsed().as_secs() < seconds {
        sleep(Duration::from_secs(1));
        check();
    }
}
