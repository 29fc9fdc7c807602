//! The moments in a trouble's course from which its patience is counted.

use jiff::Timestamp;

use crate::diagnose::trouble::{Assessment, Edition, Prospect, Trouble};
use crate::model::cause::{Cause, Impact, Named, Outlook};
use crate::model::diagnosis::{Deploy, Status};
use crate::model::duration::Duration;
use crate::model::pod::Second;

/// A trouble drops out of sight for a moment when its workload is scaled, or a pod is replaced.
const GAP: Duration = Duration::seconds(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timer {
    edition: Edition,
    cause: Cause,
    last_seen: Timestamp,
    /// When this generation was first seen in trouble.
    pub(super) applied: Timestamp,
    /// Since when the cause has held up the deploy.
    pub(super) held_since: Option<Timestamp>,
    /// The last change that could have cured it.
    pub(super) last_change: Timestamp,
    /// The same, or the end of the last outage if that was later.
    pub(super) quiet_since: Timestamp,
    pub(super) hopeless_since: Option<Timestamp>,
}

impl Timer {
    pub(super) fn next(old: Option<Self>, assessment: &Assessment, now: Timestamp) -> Option<Self> {
        let trouble = assessment.trouble.as_ref();
        let Some(trouble) = trouble.filter(|trouble| trouble.impact != Impact::Intermittent) else {
            let old = old.filter(|old| !assessment.serving && !GAP.has_passed(old.last_seen, now));
            return old.map(|old| Self {
                hopeless_since: None,
                ..old
            });
        };
        let old = old.filter(|old| {
            trouble.edition.continues(&old.edition) && old.cause.is_like(trouble.cause)
        });
        let of_generation = old.filter(|old| old.edition.generation == trouble.edition.generation);
        let unchanged = old.filter(|_| !matches!(trouble.prospect, Prospect::Awaiting(_)));
        let unchanged_since = unchanged.map_or(now, |old| old.last_change);
        // A node's clock may be ahead of ours.
        let last_change = trouble
            .last_change
            .map_or(unchanged_since, |at| at.min(now).max(unchanged_since));
        let quiet = old.filter(|_| !matches!(trouble.prospect, Prospect::Outage(_)));
        let held_since = old
            .filter(|old| old.cause == trouble.cause)
            .and_then(|old| old.held_since);
        let hopeless_since = of_generation.and_then(|old| old.hopeless_since);
        Some(Self {
            edition: trouble.edition,
            cause: trouble.cause,
            last_seen: now,
            applied: of_generation.map_or(now, |old| old.applied),
            held_since: (trouble.impact <= Impact::Degraded).then(|| held_since.unwrap_or(now)),
            last_change,
            quiet_since: quiet.map_or(now, |old| old.quiet_since).max(last_change),
            hopeless_since: (trouble.prospect.outlook() == Outlook::NeedsChange)
                .then(|| hopeless_since.unwrap_or(now)),
        })
    }

    /// Writes into a trouble what its Diagnosis is to keep for the next leader.
    pub(super) fn record(&self, trouble: &mut Trouble) {
        let whole_second = |at: Timestamp| Second::from(at).time();
        let is_quiet = !matches!(
            trouble.prospect,
            Prospect::Awaiting(_) | Prospect::Outage(_)
        );
        if let Some(deploy) = &mut trouble.deploy {
            deploy.held_since = self.held_since.map(whole_second);
            deploy.quiet_since = is_quiet.then(|| whole_second(self.quiet_since));
        }
    }

    /// The timer as an earlier leader had it, if it recorded this very trouble.
    pub fn recall(trouble: &Trouble, recorded: &Status, now: Timestamp) -> Option<Self> {
        let (own, deploy): (&Deploy, &Deploy) =
            (trouble.deploy.as_ref()?, recorded.deploy.as_ref()?);
        let is_same_generation = recorded.workload_generation == trouble.edition.generation;
        let is_same = (&own.uid, own.template) == (&deploy.uid, deploy.template)
            && (is_same_generation || trouble.edition.is_scaled);
        let quiet_since = deploy.quiet_since.filter(|_| is_same)?;
        Some(Self {
            edition: trouble.edition,
            cause: recorded.cause.known()?,
            last_seen: now,
            applied: if is_same_generation { quiet_since } else { now },
            held_since: deploy.held_since,
            last_change: quiet_since,
            quiet_since,
            hopeless_since: deploy.held_since.filter(|_| {
                recorded.ends_at.is_some_and(|at| at <= now)
                    && recorded.outlook == Some(Named::Known(Outlook::NeedsChange))
                    && is_same_generation
            }),
        })
    }
}
