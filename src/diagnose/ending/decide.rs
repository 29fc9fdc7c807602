//! Decides whether and when to end a deploy.

use jiff::Timestamp;

use super::timer::Timer;
use crate::diagnose::problem::{Assessment, Decision, Evidence, OutlookDetail, Problem, Tries};
use crate::model::api::cause::{Cause, Impact};
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;
use crate::policy::{Diagnose, USUAL_PATIENCE};

/// The rest of an apply arrives within this time.
const SAME_APPLY: Duration = Duration::seconds(15);
/// A controller doubles the pause between its attempts, so one falls between this time and twice this time.
const LATE_ATTEMPT: Duration = Duration::seconds(12);
/// A kubelet retries creating a container within this time.
const FREQUENT: Duration = Duration::seconds(15);

/// A kubelet pauses for five minutes at most between two pulls.
const LONGEST_PULL_PAUSE: Duration = Duration::seconds(330);

/// A signal is written once, so it is delayed by up to this time until the list of changes is ready.
const CHANGES_DELAY: Duration = Duration::seconds(3);

/// Who is deciding, and by which policy.
#[derive(Clone, Copy)]
pub enum Terms<'a> {
    /// The watcher cannot know whether anyone is waiting.
    Watcher(&'a Diagnose),
    Wait(&'a Diagnose, Waiter),
}

/// What `plimsoll wait` adds to the policy.
#[derive(Clone, Copy)]
pub struct Waiter {
    /// Its `--grace`, if that was given.
    pub grace: Option<Duration>,
    /// When `wait` started, or its command last changed something. A fix may have been applied just before, so an
    /// earlier attempt proves nothing.
    pub since: Timestamp,
}

impl Terms<'_> {
    fn policy(&self) -> &Diagnose {
        let (Self::Watcher(policy) | Self::Wait(policy, _)) = self;
        policy
    }

    /// The patience annotation or `--grace`, after which a deploy is ended without evidence.
    fn plain_timer(&self, problem: &Problem) -> Option<Duration> {
        let own = problem.own_patience.and_then(Patience::limit);
        match self {
            Self::Watcher(_) => own,
            Self::Wait(_, waiter) => own.or(waiter.grace),
        }
    }

    fn patience(&self, problem: &Problem) -> Option<Duration> {
        let patience = self.policy().patience;
        match self {
            Self::Watcher(_) if problem.is_update => patience.update.limit(),
            Self::Watcher(_) => patience.install.limit(),
            Self::Wait(..) => Some(patience.update.limit().unwrap_or(USUAL_PATIENCE)),
        }
    }

    fn is_waiting_in_vain(&self, problem: &Problem) -> bool {
        match self {
            Self::Watcher(_) => problem.holds_up_a_deploy && !problem.is_final,
            // A Job that is only slowed down, for example by a quota, will still complete.
            Self::Wait(..) => problem.impact == Impact::Blocked || !problem.is_of_a_job,
        }
    }
}

/// Advances a workload's timer to `now` and returns it. Stores the decision in the assessment's problem, with the
/// times that the next leader needs. Without `terms`, nothing is decided.
pub fn advance(
    timer: Option<Timer>,
    assessment: &mut Assessment,
    terms: Option<Terms<'_>>,
    now: Timestamp,
) -> Option<Timer> {
    let timer = Timer::next(timer, assessment, now);
    if let Some(problem) = &mut assessment.problem {
        if let Some(terms) = terms {
            problem.decision = decide(problem, timer.as_ref(), terms, now);
        }
        if let Some(timer) = &timer {
            timer.record(problem);
        }
    }
    timer
}

/// Whether an attempt that began at `moment` or later has failed, and no other is under way.
fn has_failed_since(moment: Timestamp, tries: Tries) -> bool {
    match tries {
        Tries::Continual | Tries::Frequent | Tries::Unrecorded => true,
        Tries::Last(at) | Tries::LastBlind(at) => at.as_second() >= moment.as_second(),
        Tries::Undecided => false,
    }
}

/// Whether Kubernetes has tried again after `moment`. Events can be lost, so an image pull is assumed once enough
/// time has passed.
fn was_tried_after(moment: Timestamp, problem: &Problem, now: Timestamp) -> bool {
    let is_shown = match problem.tries {
        Tries::Continual => true,
        Tries::Frequent => FREQUENT.has_passed(moment, now),
        Tries::Last(at) | Tries::LastBlind(at) => at.as_second() > moment.as_second(),
        Tries::Unrecorded | Tries::Undecided => false,
    };
    is_shown || (problem.cause == Cause::ImagePull && LONGEST_PULL_PAUSE.has_passed(moment, now))
}

/// | problem | the deploy is ended |
/// |---|---|
/// | a cause that `stallAfter` names | once it has lasted that long |
/// | `NeedsChange` | at once, or when the rest of the apply has had time to come |
/// | `Quiet` or `Outage`, with a patience annotation or `--grace` | when that time has run out |
/// | `Quiet`, with evidence | when the patience has run out, and a later attempt has failed too |
/// | any other | never |
///
/// `plimsoll wait` also needs an attempt that was made after `Waiter::since`.
pub(super) fn decide(
    problem: &Problem,
    timer: Option<&Timer>,
    terms: Terms<'_>,
    now: Timestamp,
) -> Decision {
    let is_over = problem.is_final || problem.outlook == OutlookDetail::Intended;
    if is_over && matches!(terms, Terms::Wait(..)) {
        return Decision {
            is_due: true,
            ..Decision::default()
        };
    }
    let may_be_ended =
        terms.is_waiting_in_vain(problem) && problem.own_patience != Some(Patience::Never);
    let held = timer.and_then(|timer| Some((timer, timer.held_since?)));
    let Some((timer, held_since)) =
        held.filter(|_| may_be_ended && problem.impact <= Impact::Degraded)
    else {
        return Decision::default();
    };
    let (plain_timer, patience) = (terms.plain_timer(problem), terms.patience(problem));
    let ending = |at: Timestamp, is_settled: bool| Decision {
        ends_at: Some(at),
        is_due: at <= now && is_settled,
        evidence: problem.evidence.evidence().map(Into::into),
        ..Decision::default()
    };
    let needs_change_since = timer.needs_change_since.unwrap_or(now);
    let stall_after = terms.policy().stall_after.get(&problem.cause);
    let decision = match (&problem.outlook, stall_after, plain_timer, patience) {
        (_, Some(delay), ..) => ending(delay.after(held_since), true),
        (OutlookDetail::NeedsChange, ..) => ending(
            needs_change_since,
            !problem.expects_changes() || CHANGES_DELAY.has_passed(needs_change_since, now),
        ),
        (OutlookDetail::NeedsOtherChange, ..) => ending(
            SAME_APPLY.after(needs_change_since),
            has_failed_since(LATE_ATTEMPT.after(needs_change_since), problem.tries),
        ),
        (OutlookDetail::Quiet | OutlookDetail::Outage(_), _, Some(limit), _) => {
            let end = limit.after(timer.last_change);
            let is_blind = matches!(problem.tries, Tries::LastBlind(_));
            let moment = if is_blind { end } else { timer.last_change };
            ending(end, has_failed_since(moment, problem.tries))
        }
        (OutlookDetail::Quiet, _, None, Some(patience)) => match &problem.evidence {
            Evidence::Found { is_of_absence, .. } => {
                // Scaling does not restart the patience, but the rest of that apply still gets time to arrive.
                let end = patience.after(timer.quiet_since);
                let end = end.max(SAME_APPLY.min(patience).after(timer.applied));
                let has_failed = match problem.tries {
                    Tries::Frequent => FREQUENT.has_passed(end, now),
                    tries if *is_of_absence => has_failed_since(end, tries),
                    tries => has_failed_since(timer.quiet_since, tries),
                };
                ending(end, has_failed && !problem.has_unread_log)
            }
            Evidence::Doubt(reason) => Decision {
                not_ended_because: Some(reason.clone()),
                ..Decision::default()
            },
        },
        _ => Decision::default(),
    };
    let is_stale = matches!(terms, Terms::Wait(_, it) if !was_tried_after(it.since, problem, now));
    Decision {
        is_due: decision.is_due && !is_stale,
        awaits_attempt: decision.is_due && is_stale,
        needs_log: problem.has_unread_log && plain_timer.or(patience).is_some(),
        ..decision
    }
}
