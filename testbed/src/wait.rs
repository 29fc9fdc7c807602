//! Waiting on conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Tries until `attempt` succeeds. After `seconds` it panics with the last failure.
#[track_caller]
pub fn within<T, E: Debug>(
    seconds: u64,
    what: &str,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(
                started.elapsed().as_secs() < seconds,
                "after {seconds} s, still not: {what}\nlast seen: {last:?}"
            ),
        }
        sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        );
    }
}

/// Looks until what is seen passes `test`. The limit is generous: it only keeps a failure from hanging.
#[track_caller]
pub fn eventually<T: Debug>(
    what: &str,
    mut look: impl FnMut() -> T,
    test: impl Fn(&T) -> bool,
) -> T {
    within(150, what, || {
        let seen = look();
        if test(&seen) { Ok(seen) } else { Err(seen) }
    })
}

/// For a promise that something does not happen: `check` is run throughout, and must never panic.
pub fn holds_for(seconds: u64, mut check: impl FnMut()) {
    let started = Instant::now();
    while started.elapsed().as_secs() < seconds {
        check();
        sleep(Duration::from_millis(250));
    }
}
