//! Decides whether a reflector lists or watches next, and how long it waits first.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// How often discovery is asked again about a resource that is not served.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(3);
const BACK_OFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(2))
    .with_jitter()
    .without_max_times();

#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Listed,
    NotServed,
    /// The server closed the watch normally, after this long.
    Ended(Duration),
    /// With the HTTP status.
    Refused(u16),
    Unreadable,
    Unreachable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WatchStep {
    List,
    /// From the last version seen.
    Watch,
}

pub struct Recovery {
    pub step: WatchStep,
    delays: ExponentialBackoff,
}

impl Recovery {
    pub fn new() -> Self {
        Self {
            step: WatchStep::List,
            delays: BACK_OFF.build(),
        }
    }

    /// Chooses the next step, and returns the pause before it.
    ///
    /// | outcome | next |
    /// |---|---|
    /// | listed, or ended | watch |
    /// | not served | list, in a while |
    /// | unreachable, 429, 502 or 503 | the same step again, which avoids a needless list |
    /// | 410 Gone, 504 (the version is too new), any other refusal, unreadable | list |
    pub fn plan(&mut self, outcome: Outcome) -> Duration {
        match outcome {
            Outcome::Listed => {
                self.step = WatchStep::Watch;
                Duration::ZERO
            }
            Outcome::NotServed => DISCOVERY_INTERVAL,
            Outcome::Ended(lasted) => {
                self.delays = BACK_OFF.build();
                // A server that ends each watch at once is not asked again in a tight loop.
                Duration::from_millis(250).saturating_sub(lasted)
            }
            Outcome::Unreachable | Outcome::Refused(429 | 502 | 503) => {
                self.delays.next().unwrap_or_default()
            }
            // An account that may list but not watch ends up polling at this pace.
            Outcome::Refused(_) | Outcome::Unreadable => {
                self.step = WatchStep::List;
                self.delays.next().unwrap_or_default()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(outcomes: &[Outcome]) -> (WatchStep, Duration) {
        let mut recovery = Recovery::new();
        let pause = outcomes
            .iter()
            .map(|outcome| recovery.plan(*outcome))
            .fold(Duration::ZERO, |_, last| last);
        (recovery.step, pause)
    }

    #[test]
    fn a_lost_position_is_listed_again_and_a_lost_connection_is_resumed() {
        for (outcome, step) in [
            (Outcome::Refused(410), WatchStep::List),
            (Outcome::Refused(504), WatchStep::List),
            (Outcome::Refused(500), WatchStep::List),
            (Outcome::Refused(404), WatchStep::List),
            (Outcome::Refused(403), WatchStep::List),
            (Outcome::Unreadable, WatchStep::List),
            (Outcome::Refused(429), WatchStep::Watch),
            (Outcome::Refused(503), WatchStep::Watch),
            (Outcome::Unreachable, WatchStep::Watch),
            (Outcome::Ended(Duration::from_secs(25)), WatchStep::Watch),
        ] {
            assert_eq!(after(&[Outcome::Listed, outcome]).0, step, "{outcome:?}");
        }
        assert_eq!(after(&[Outcome::Unreachable]).0, WatchStep::List);
        assert_eq!(
            after(&[Outcome::NotServed]),
            (WatchStep::List, DISCOVERY_INTERVAL)
        );
    }

    #[test]
    fn pauses_grow_to_a_bound_until_a_watch_has_worked() {
        let mut outcomes = [Outcome::Listed, Outcome::Refused(410)].repeat(20);
        assert!((2..=4).contains(&after(&outcomes).1.as_secs()));
        outcomes.extend([
            Outcome::Listed,
            Outcome::Ended(Duration::from_secs(25)),
            Outcome::Refused(410),
        ]);
        assert!(after(&outcomes).1 <= Duration::from_millis(200));
        assert_eq!(
            after(&[Outcome::Listed, Outcome::Ended(Duration::ZERO)]).1,
            Duration::from_millis(250)
        );
    }
}
