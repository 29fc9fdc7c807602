//! Counts how often an `Intermittent` workload has failed. A pod shows only its latest failure, and may be replaced, so
//! the Diagnosis keeps the earlier ones.

use jiff::Timestamp;

use super::problem::{INTERMITTENT_FOR, Problem};
use crate::model::api::cause::{Cause, Impact};
use crate::model::api::diagnosis::{DiagnosisStatus, PassingFailure};
use crate::model::duration::Duration;

const WINDOW: Duration = Duration::seconds(24 * 3600);
const MOST_KEPT: usize = 100;

/// A pod is disrupted only once, but the time of that moves on with each Event about it. A StatefulSet's next pod has
/// the same name.
fn is_same(old: &PassingFailure, new: &PassingFailure) -> bool {
    let is_one_disruption = old.cause == Cause::Disrupted
        && new.cause == Cause::Disrupted
        && !INTERMITTENT_FOR.has_passed(old.at, new.at);
    old.pod == new.pod && (old.at == new.at || is_one_disruption)
}

/// The `earlier` failures that still count, and those of the problem that are new. The oldest comes first.
pub fn merged(
    earlier: &[PassingFailure],
    problem: &Problem,
    now: Timestamp,
) -> Vec<PassingFailure> {
    let is_new = |new: &&PassingFailure| !earlier.iter().any(|old| is_same(old, new));
    let new = problem.failures.iter().filter(is_new);
    let mut all = Vec::from_iter(earlier.iter().chain(new).cloned());
    all.retain(|failure| !WINDOW.has_passed(failure.at, now));
    all.sort_by(|a, b| (a.at, &a.pod).cmp(&(b.at, &b.pod)));
    all.drain(..all.len().saturating_sub(MOST_KEPT));
    all
}

/// How often the cause of a Diagnosis has struck in the last day.
pub fn count(status: &DiagnosisStatus, now: Timestamp) -> usize {
    let recent = status
        .failures
        .iter()
        .filter(|it| !WINDOW.has_passed(it.at, now));
    recent.filter(|it| it.cause == status.cause).count()
}

/// The problem's message, with the count if its cause has struck more than once.
pub fn message(problem: &Problem, failures: &[PassingFailure]) -> String {
    let times = failures
        .iter()
        .filter(|it| it.cause == problem.cause)
        .count();
    if problem.impact != Impact::Intermittent || times < 2 {
        return problem.message.clone();
    }
    let what = match problem.cause {
        Cause::OOMKilled => "OOM-killed",
        Cause::CrashLoop => "crashed",
        Cause::Disrupted => "disrupted",
        _ => "failed",
    };
    let least = if failures.len() == MOST_KEPT {
        "at least "
    } else {
        ""
    };
    format!(
        "{} ({what} {least}{times} times in 24 hours)",
        problem.message
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::record::Observation;
    use crate::diagnose::tests::{at, follow, seen};
    use crate::model::api::cause::StoredName;

    fn killed(second: i64, cause: Cause) -> Observation {
        let mut observation = seen(Impact::Intermittent, cause, 1);
        let problem = observation.problem.as_mut().unwrap();
        problem.last_failure = Some(at(second));
        problem.failures = vec![PassingFailure {
            at: at(second),
            pod: "api-1".into(),
            cause: StoredName::Known(cause),
        }];
        observation
    }

    #[test]
    fn one_disruption_counts_once_however_many_events_tell_of_it() {
        let count = |seconds: [i64; 2]| {
            let add = |all: Vec<PassingFailure>, second| {
                merged(
                    &all,
                    &killed(second, Cause::Disrupted).problem.unwrap(),
                    at(second),
                )
            };
            seconds.into_iter().fold(Vec::new(), add).len()
        };
        assert_eq!((count([0, 30]), count([0, 3600])), (1, 2));
    }

    #[test]
    fn failures_are_counted_once_each_across_recoveries_and_for_a_day() {
        let mut stored = None;
        let mut fail = |hour: i64, cause: Cause| {
            let second = hour * 3600;
            follow(&mut stored, &killed(second, cause), second + 1);
            follow(&mut stored, &killed(second, cause), second + 120);
            let message = stored.as_ref().unwrap().message.clone();
            follow(&mut stored, &Observation::default(), second + 700);
            assert_eq!(stored.as_ref().unwrap().impact, Impact::Recovered);
            message
        };
        assert!(!fail(0, Cause::OOMKilled).contains("times"));
        assert!(!fail(1, Cause::CrashLoop).contains("times"));
        for hour in 2..7 {
            fail(hour, Cause::OOMKilled);
        }
        assert!(fail(7, Cause::OOMKilled).ends_with("(OOM-killed 7 times in 24 hours)"));
        assert!(fail(29, Cause::OOMKilled).ends_with("(OOM-killed 3 times in 24 hours)"));
    }
}
