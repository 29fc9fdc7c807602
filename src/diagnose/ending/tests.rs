//! The decision and its timer, second by second. Whole deploys are in `crate::replay`.

use jiff::Timestamp;

use super::decide::decide;
use super::{Terms, Timer};
use crate::diagnose::problem::{Assessment, Evidence, OutlookDetail, Problem, SeenRevision, Tries};
use crate::model::api::cause::{Cause, Impact};
use crate::model::duration::Duration;
use crate::policy::Diagnose;

fn at(second: i64) -> Timestamp {
    Timestamp::constant(second, 0)
}

fn evidence(is_of_absence: bool) -> Evidence {
    Evidence::Found {
        sentence: "s".into(),
        is_of_absence,
    }
}

fn crashing() -> Problem {
    Problem {
        is_update: true,
        holds_up_a_deploy: true,
        evidence: evidence(false),
        ..Problem::new(Impact::Blocked, Cause::CrashLoop, "m".into(), "f".into())
    }
}

/// The first second at which the watcher ends a deploy, given the problem at each second.
fn end(policy: &Diagnose, problem: impl Fn(i64) -> Problem) -> Option<i64> {
    let mut timer = None;
    (0..2000).find(|second| {
        let (problem, now) = (problem(*second), at(*second));
        let assessment = Assessment {
            problem: Some(problem.clone()),
            ..Assessment::default()
        };
        timer = Timer::next(timer, &assessment, now);
        decide(&problem, timer.as_ref(), Terms::Watcher(policy), now).is_due
    })
}

/// When a kubelet that backs off made its last attempt.
fn last_attempt(second: i64) -> Timestamp {
    let mut starts = [0, 10, 30, 70, 150, 310, 610].into_iter();
    at(starts.rfind(|start| *start <= second).unwrap())
}

#[test]
fn each_outlook_has_its_time_and_quiet_needs_evidence() {
    let doubt = || Evidence::Doubt("d".into());
    for (outlook, is_update, evidence, expected) in [
        (OutlookDetail::NeedsChange, false, doubt(), Some(0)),
        (OutlookDetail::NeedsOtherChange, false, doubt(), Some(15)),
        (OutlookDetail::Intended, true, evidence(false), None),
        (
            OutlookDetail::Awaiting("a node".into()),
            true,
            evidence(false),
            None,
        ),
        (
            OutlookDetail::Outage("a registry".into()),
            true,
            evidence(false),
            None,
        ),
        (
            OutlookDetail::Starting("a probe".into()),
            true,
            evidence(false),
            None,
        ),
        (OutlookDetail::Quiet, true, evidence(false), Some(90)),
        (OutlookDetail::Quiet, true, doubt(), None),
        (OutlookDetail::Quiet, false, evidence(false), None),
    ] {
        let problem = Problem {
            outlook,
            is_update,
            evidence,
            ..crashing()
        };
        assert_eq!(
            end(&Diagnose::default(), |_| problem.clone()),
            expected,
            "{problem:?}"
        );
    }
}

#[test]
fn the_annotation_replaces_the_patience_and_stall_after_wins_over_all_but_never() {
    let own = |text: &str, outlook: OutlookDetail| Problem {
        own_patience: text.parse().ok(),
        is_update: false,
        evidence: Evidence::Doubt("d".into()),
        outlook,
        ..crashing()
    };
    let mut policy = Diagnose::default();
    assert_eq!(end(&policy, |_| own("30s", OutlookDetail::Quiet)), Some(30));
    assert_eq!(
        end(&policy, |_| own("never", OutlookDetail::NeedsChange)),
        None
    );
    policy
        .stall_after
        .insert(Cause::CrashLoop, Duration::seconds(300));
    assert_eq!(
        end(&policy, |_| own("30s", OutlookDetail::NeedsChange)),
        Some(300)
    );
    assert_eq!(end(&policy, |_| own("never", OutlookDetail::Quiet)), None);
}

#[test]
fn only_an_attempt_that_began_after_the_last_change_ends_a_deploy() {
    let policy = Diagnose::default();
    let migrated_at = |done: i64| {
        end(&policy, |second| Problem {
            outlook: if second < done {
                OutlookDetail::Awaiting("a Job".into())
            } else {
                OutlookDetail::Quiet
            },
            tries: Tries::Last(last_attempt(second)),
            ..crashing()
        })
    };
    assert_eq!(
        [0, 50, 160].map(migrated_at),
        [Some(90), Some(139), Some(310)]
    );
    let undecided = Problem {
        tries: Tries::Undecided,
        ..crashing()
    };
    assert_eq!(end(&policy, |_| undecided.clone()), None);
}

#[test]
fn what_is_missing_gets_an_attempt_after_the_patience_has_run_out() {
    let missing = |tries: &dyn Fn(i64) -> Tries| {
        end(&Diagnose::default(), |second| Problem {
            evidence: evidence(true),
            tries: tries(second),
            ..crashing()
        })
    };
    assert_eq!(
        missing(&|second| Tries::Last(last_attempt(second))),
        Some(150)
    );
    assert_eq!(missing(&|_| Tries::Frequent), Some(105));
}

#[test]
fn scaling_keeps_the_patience_running_and_any_other_generation_restarts_it() {
    let changed_at_80 = |replicas: i64, is_scaled: bool| {
        end(&Diagnose::default(), |second| Problem {
            seen_revision: SeenRevision {
                generation: if second < 80 { 1 } else { 2 },
                replicas: if second < 80 { 1 } else { replicas },
                template: None,
                is_scaled,
            },
            ..crashing()
        })
    };
    assert_eq!(changed_at_80(2, true), Some(95));
    assert_eq!(
        [changed_at_80(1, true), changed_at_80(2, false)],
        [Some(170); 2]
    );
}

#[test]
fn nothing_is_ended_sooner_than_its_patience_after_anything_was_awaited() {
    let (policy, mut rng) = (Diagnose::default(), fastrand::Rng::with_seed(14));
    for _ in 0..200 {
        let awaited: Vec<i64> = (0..5).map(|_| rng.i64(0..300)).collect();
        let ended = end(&policy, |second| Problem {
            outlook: match awaited.iter().position(|at| *at == second) {
                Some(0 | 1) => OutlookDetail::Outage("x".into()),
                Some(_) => OutlookDetail::Awaiting("x".into()),
                None => OutlookDetail::Quiet,
            },
            ..crashing()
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
