//! What a check found.

use crate::model::Str;
use crate::model::demand::Footprint;
use crate::model::map::Resources;
use crate::model::quantity::Quantity;
use crate::policy::Check;

#[derive(Clone, Debug)]
pub struct Finding {
    pub check: Check,
    pub message: String,
    /// The path of the field to change.
    pub at: String,
    pub fix: String,
    /// What is only likely is never more than a warning.
    pub proved: bool,
    /// Past `capacity.ceiling`, which no excuse lifts.
    pub ceiling: bool,
    /// It depends on a quota or a LimitRange, which must be read again before it is denied.
    pub rests_on_namespace: bool,
    /// It might be proved, given a `QuotaUsage`.
    pub wants_usage: bool,
    /// With `check`, what makes this the same finding before and after an update.
    pub(super) key: Str,
    /// How bad it is: more of anything is worse.
    pub(super) measure: Resources,
}

/// The measure of a finding about all replicas together.
pub(super) const TOTAL: &str = "total";

impl Finding {
    pub(super) fn new(
        check: Check,
        message: String,
        at: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            check,
            message,
            at: at.into(),
            fix: fix.into(),
            proved: true,
            ceiling: false,
            rests_on_namespace: matches!(
                check,
                Check::Quota | Check::QuotaRemaining | Check::LimitRange | Check::RolloutQuota
            ),
            wants_usage: false,
            key: Str::default(),
            measure: Resources::new(),
        }
    }

    pub(super) fn unproved(self) -> Self {
        Self {
            proved: false,
            ..self
        }
    }

    pub(super) fn about(self, key: impl Into<Str>) -> Self {
        Self {
            key: key.into(),
            ..self
        }
    }

    pub(super) fn measuring(mut self, what: &str, amount: Quantity) -> Self {
        self.measure.set(what, amount);
        self
    }

    /// Whether the workload had this finding, at least as badly, before an update.
    pub(super) fn is_no_worse(
        &self,
        before: &[Finding],
        old_pod: &Footprint,
        more_replicas: bool,
    ) -> bool {
        let covers = |old: &Finding| {
            let was = if self.check == Check::NodeSize {
                &old_pod.requests
            } else {
                &old.measure
            };
            old.proved
                && (old.check, &old.key) == (self.check, &self.key)
                && self.measure.iter().all(|(what, now)| *now <= was.of(what))
        };
        (!more_replicas || self.measure.has(TOTAL)) && before.iter().any(covers)
    }
}
