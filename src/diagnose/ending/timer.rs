//! The times from which a problem's patience is counted.

use jiff::Timestamp;

use crate::diagnose::problem::{Assessment, OutlookDetail, Problem, SeenRevision};
use crate::model::api::cause::{Cause, Impact, Outlook, StoredName};
use crate::model::api::diagnosis::{Deploy, DiagnosisStatus};
use crate::model::duration::Duration;
use crate::model::k8s::pod::Second;

/// A problem may vanish for this long, as it does when a pod is replaced, and still count as the same.
const GAP: Duration = Duration::seconds(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timer {
    seen_revision: SeenRevision,
    cause: Cause,
    last_seen: Timestamp,
    /// When this generation was first seen to have the problem.
    pub(super) applied: Timestamp,
    /// Since when the cause has held up the deploy.
    pub(super) held_since: Option<Timestamp>,
    /// The last change that could have fixed the problem.
    pub(super) last_change: Timestamp,
    /// `last_change`, or the end of the last outage if that was later.
    pub(super) quiet_since: Timestamp,
    pub(super) needs_change_since: Option<Timestamp>,
}

impl Timer {
    pub(super) fn next(old: Option<Self>, assessment: &Assessment, now: Timestamp) -> Option<Self> {
        let problem = assessment.problem.as_ref();
        let Some(problem) = problem.filter(|problem| problem.impact != Impact::Intermittent) else {
            let old = old.filter(|old| !assessment.serving && !GAP.has_passed(old.last_seen, now));
            return old.map(|old| Self {
                needs_change_since: None,
                ..old
            });
        };
        let old = old.filter(|old| {
            problem.seen_revision.continues(&old.seen_revision) && old.cause.is_like(problem.cause)
        });
        let of_generation =
            old.filter(|old| old.seen_revision.generation == problem.seen_revision.generation);
        let unchanged = old.filter(|_| !matches!(problem.outlook, OutlookDetail::Awaiting(_)));
        let unchanged_since = unchanged.map_or(now, |old| old.last_change);
        // A node's clock may be ahead of ours.
        let last_change = problem
            .last_change
            .map_or(unchanged_since, |at| at.min(now).max(unchanged_since));
        let quiet = old.filter(|_| !matches!(problem.outlook, OutlookDetail::Outage(_)));
        let held_since = old
            .filter(|old| old.cause == problem.cause)
            .and_then(|old| old.held_since);
        let needs_change_since = of_generation.and_then(|old| old.needs_change_since);
        Some(Self {
            seen_revision: problem.seen_revision,
            cause: problem.cause,
            last_seen: now,
            applied: of_generation.map_or(now, |old| old.applied),
            held_since: (problem.impact <= Impact::Degraded).then(|| held_since.unwrap_or(now)),
            last_change,
            quiet_since: quiet.map_or(now, |old| old.quiet_since).max(last_change),
            needs_change_since: (problem.outlook.outlook() == Outlook::NeedsChange)
                .then(|| needs_change_since.unwrap_or(now)),
        })
    }

    /// Copies into the problem the times that its Diagnosis keeps for the next leader.
    pub(super) fn record(&self, problem: &mut Problem) {
        let whole_second = |at: Timestamp| Second::from(at).time();
        let is_quiet = !matches!(
            problem.outlook,
            OutlookDetail::Awaiting(_) | OutlookDetail::Outage(_)
        );
        if let Some(deploy) = &mut problem.deploy {
            deploy.held_since = self.held_since.map(whole_second);
            deploy.quiet_since = is_quiet.then(|| whole_second(self.quiet_since));
        }
    }

    /// Restores the timer of an earlier leader, if that leader recorded the same problem.
    pub fn recall(problem: &Problem, recorded: &DiagnosisStatus, now: Timestamp) -> Option<Self> {
        let (own, deploy): (&Deploy, &Deploy) =
            (problem.deploy.as_ref()?, recorded.deploy.as_ref()?);
        let is_same_generation = recorded.workload_generation == problem.seen_revision.generation;
        let is_same = (&own.uid, own.template) == (&deploy.uid, deploy.template)
            && (is_same_generation || problem.seen_revision.is_scaled);
        let quiet_since = deploy.quiet_since.filter(|_| is_same)?;
        Some(Self {
            seen_revision: problem.seen_revision,
            cause: recorded.cause.known()?,
            last_seen: now,
            applied: if is_same_generation { quiet_since } else { now },
            held_since: deploy.held_since,
            last_change: quiet_since,
            quiet_since,
            needs_change_since: deploy.held_since.filter(|_| {
                recorded.ends_at.is_some_and(|at| at <= now)
                    && recorded.outlook == Some(StoredName::Known(Outlook::NeedsChange))
                    && is_same_generation
            }),
        })
    }
}
