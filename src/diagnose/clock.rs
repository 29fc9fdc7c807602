//! When a deploy is ended. The watcher and `plimsoll wait` both go by this.

use jiff::Timestamp;

use super::trouble::{Prospect, Tries, Trouble};
use crate::model::cause::{Cause, Impact, Outlook};
use crate::model::duration::Duration;
use crate::model::patience::Patience;
use crate::policy::Diagnose;

/// The rest of an apply arrives within this time.
const SAME_APPLY: Duration = Duration::seconds(15);
/// A controller's attempts come at doubling intervals, so one falls between this and twice this.
const LATE_ATTEMPT: Duration = Duration::seconds(12);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    generation: i64,
    cause: Cause,
    /// Since when the cause has held up the deploy.
    held_since: Option<Timestamp>,
    /// The last change that could have cured it.
    last_change: Timestamp,
    hopeless_since: Option<Timestamp>,
}

/// One container's failure shows as any of these, from run to run.
fn is_same_failure(one: Cause, other: Cause) -> bool {
    let is_of_a_run = |cause| {
        matches!(
            cause,
            Cause::CrashLoop | Cause::OOMKilled | Cause::NeverReady
        )
    };
    one == other || (is_of_a_run(one) && is_of_a_run(other))
}

impl Clock {
    pub fn next(old: Option<Self>, trouble: Option<&Trouble>, now: Timestamp) -> Option<Self> {
        let trouble = trouble.filter(|trouble| trouble.impact != Impact::Intermittent)?;
        let old = old.filter(|old| {
            old.generation == trouble.generation && is_same_failure(old.cause, trouble.cause)
        });
        let is_awaiting = matches!(trouble.prospect, Prospect::Awaiting(_));
        let unchanged_since = old
            .filter(|_| !is_awaiting)
            .map_or(now, |old| old.last_change);
        let held_since = old
            .filter(|old| old.cause == trouble.cause)
            .and_then(|old| old.held_since);
        let hopeless_since = old.and_then(|old| old.hopeless_since);
        Some(Self {
            generation: trouble.generation,
            cause: trouble.cause,
            held_since: (trouble.impact <= Impact::Degraded).then(|| held_since.unwrap_or(now)),
            // A node's clock may be ahead of ours.
            last_change: trouble
                .last_change
                .map_or(unchanged_since, |at| at.min(now).max(unchanged_since)),
            hopeless_since: (trouble.prospect.outlook() == Outlook::NeedsChange)
                .then(|| hopeless_since.unwrap_or(now)),
        })
    }

    /// The earliest that the deploy is ended; `None` if, as things stand, it never is.
    pub fn ends_at(&self, trouble: &Trouble, policy: &Diagnose) -> Option<Timestamp> {
        let held_since = self
            .held_since
            .filter(|_| trouble.own_patience != Some(Patience::Never))?;
        if let Some(delay) = policy.stall_after.get(&trouble.cause) {
            return Some(delay.after(held_since));
        }
        let usual = if trouble.is_update {
            policy.patience.update
        } else {
            policy.patience.install
        };
        match trouble.prospect {
            Prospect::NeedsChange => self.hopeless_since,
            Prospect::NeedsOtherChange => Some(SAME_APPLY.after(self.hopeless_since?)),
            Prospect::Quiet => Some(
                trouble
                    .own_patience
                    .unwrap_or(usual)
                    .limit()?
                    .after(self.last_change),
            ),
            Prospect::Meant | Prospect::Awaiting(_) | Prospect::Starting(_) => None,
        }
    }

    /// Whether that time has come, and an attempt that could have shown a cure has failed too.
    pub fn is_due(&self, trouble: &Trouble, policy: &Diagnose, now: Timestamp) -> bool {
        let Some(end) = self.ends_at(trouble, policy).filter(|end| *end <= now) else {
            return false;
        };
        let not_before = match (&trouble.prospect, trouble.tries) {
            _ if policy.stall_after.contains_key(&trouble.cause) => return true,
            (Prospect::NeedsChange, _) => return true,
            (Prospect::NeedsOtherChange, _) => {
                LATE_ATTEMPT.after(self.hopeless_since.unwrap_or(end))
            }
            (_, Tries::LastBlind(_)) => end,
            _ => self.last_change,
        };
        match trouble.tries {
            Tries::Continual => true,
            Tries::Last(at) | Tries::LastBlind(at) => at.as_second() >= not_before.as_second(),
            Tries::Undecided => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::constant(second, 0)
    }

    fn crashing() -> Trouble {
        Trouble {
            is_update: true,
            ..Trouble::new(Impact::Blocked, Cause::CrashLoop, "m".into(), "f".into())
        }
    }

    /// The first second at which a deploy is ended, if its trouble at each second is this.
    fn end(policy: &Diagnose, trouble: impl Fn(i64) -> Trouble) -> Option<i64> {
        let mut clock = None;
        (0..2000).find(|second| {
            let trouble = trouble(*second);
            clock = Clock::next(clock, Some(&trouble), at(*second));
            clock.is_some_and(|clock| clock.is_due(&trouble, policy, at(*second)))
        })
    }

    /// As the kubelet backs off.
    fn last_attempt(second: i64) -> Timestamp {
        at([0, 10, 30, 70, 150, 310, 610]
            .into_iter()
            .rfind(|start| *start <= second)
            .unwrap())
    }

    #[test]
    fn each_outlook_has_its_time() {
        let policy = Diagnose::default();
        for (prospect, is_update, expected) in [
            (Prospect::NeedsChange, false, Some(0)),
            (Prospect::NeedsOtherChange, false, Some(15)),
            (Prospect::Meant, true, None),
            (Prospect::Awaiting("a node".into()), true, None),
            (Prospect::Starting("a probe".into()), true, None),
            (Prospect::Quiet, true, Some(90)),
            (Prospect::Quiet, false, None),
        ] {
            let trouble = Trouble {
                prospect,
                is_update,
                ..crashing()
            };
            assert_eq!(end(&policy, |_| trouble.clone()), expected, "{trouble:?}");
        }
    }

    #[test]
    fn the_annotation_replaces_the_patience_and_stall_after_wins_over_all_but_never() {
        let own = |text: &str, prospect: Prospect| Trouble {
            own_patience: text.parse().ok(),
            is_update: false,
            prospect,
            ..crashing()
        };
        let mut policy = Diagnose::default();
        assert_eq!(end(&policy, |_| own("30s", Prospect::Quiet)), Some(30));
        assert_eq!(end(&policy, |_| own("never", Prospect::NeedsChange)), None);
        policy
            .stall_after
            .insert(Cause::CrashLoop, Duration::seconds(300));
        assert_eq!(
            end(&policy, |_| own("30s", Prospect::NeedsChange)),
            Some(300)
        );
        assert_eq!(end(&policy, |_| own("never", Prospect::Quiet)), None);
    }

    #[test]
    fn only_an_attempt_that_began_after_the_last_change_ends_a_deploy() {
        let policy = Diagnose::default();
        let migrated_at = |done: i64| {
            end(&policy, |second| Trouble {
                prospect: if second < done {
                    Prospect::Awaiting("a Job".into())
                } else {
                    Prospect::Quiet
                },
                tries: Tries::Last(last_attempt(second)),
                ..crashing()
            })
        };
        assert_eq!(
            [0, 50, 160].map(migrated_at),
            [Some(90), Some(139), Some(310)]
        );
        let blind = |second| Trouble {
            tries: Tries::LastBlind(last_attempt(second)),
            ..crashing()
        };
        assert_eq!(end(&policy, blind), Some(150));
        assert_eq!(
            end(&policy, |_| Trouble {
                tries: Tries::Undecided,
                ..crashing()
            }),
            None
        );
    }

    #[test]
    fn nothing_is_ended_sooner_than_its_patience_after_anything_was_awaited() {
        let (policy, mut rng) = (Diagnose::default(), fastrand::Rng::with_seed(14));
        for _ in 0..200 {
            let awaited: Vec<i64> = (0..5).map(|_| rng.i64(0..300)).collect();
            let ended = end(&policy, |second| {
                let is_awaiting = awaited.contains(&second);
                Trouble {
                    prospect: if is_awaiting {
                        Prospect::Awaiting("x".into())
                    } else {
                        Prospect::Quiet
                    },
                    ..crashing()
                }
            });
            let ended = ended.unwrap();
            assert!(
                awaited
                    .iter()
                    .all(|second| *second > ended || ended - second >= 90),
                "{awaited:?} {ended}"
            );
        }
    }
}
