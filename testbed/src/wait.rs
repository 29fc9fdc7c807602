//! Waiting on conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Tries until `attempt` succeeds. After `seconds` it panics with the last failure.
#[track_caller]
pub fn within<T, E: Debug>(seconds: u64, what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    poll(seconds, pause, what, attempt)
}

/// `pause` is given the time waited so far, and the time that the last attempt took.
#[track_caller]
pub(crate) fn poll<T, E: Debug>(
    seconds: u64,
    pause: fn(Duration, Duration) -> Duration,
    what: &str,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> T {
    let started = Instant::now();
    loop {
        let attempted = Instant::now();
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(
                started.elapsed().as_secs() < seconds,
                "after {seconds} s, still not: {what}\nlast seen: {last:?}"
            ),
        }
        sleep(pause(started.elapsed(), attempted.elapsed()));
    }
}

/// The pause before the next attempt. It grows with the wait, and is longer after a costly attempt such as
/// running kubectl, so that polling leaves the CPU to the processes that are being waited for.
fn pause(waited: Duration, attempt: Duration) -> Duration {
    let usual = (waited / 10).clamp(Duration::from_millis(10), Duration::from_millis(250));
    let after_costly = (attempt * 10).min(waited / 4).min(Duration::from_secs(1));
    usual.max(after_costly)
}

/// Calls `look` until its result passes `test`, and returns that result. The time limit is generous,
/// because it is only there to keep a failing test from hanging.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, look: impl FnMut() -> T, test: impl Fn(&T) -> bool) -> T {
    within(150, what, passing(look, test))
}

/// An attempt that succeeds when the result of `look` passes `test`.
pub(crate) fn passing<T>(
    mut look: impl FnMut() -> T,
    test: impl Fn(&T) -> bool,
) -> impl FnMut() -> Result<T, T> {
    move || {
        let seen = look();
        if test(&seen) { Ok(seen) } else { Err(seen) }
    }
}

/// Asserts that something does not happen, by running `check` repeatedly for this long.
pub fn holds_for(seconds: u64, check: impl FnMut()) {
    repeat(seconds, Duration::from_millis(250), check);
}

/// Calls `check` now, and again after each pause until `seconds` have passed.
pub(crate) fn repeat(seconds: u64, pause: Duration, mut check: impl FnMut()) {
    let started = Instant::now();
    check();
    while started.elapsed().as_secs() < seconds {
        sleep(pause);
        check();
    }
}
