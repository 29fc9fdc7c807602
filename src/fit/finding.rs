//! What a check found.

use crate::model::Str;
use crate::model::map::Resources;
use crate::model::quantity::Quantity;
use crate::model::text::one_line;

#[derive(Clone, Debug)]
pub struct Finding {
    pub message: String,
    /// The path of the field to change.
    pub at: String,
    pub fix: String,
    /// What is only likely is never more than a warning.
    pub proved: bool,
    /// Past `capacity.ceiling`, which no excuse lifts.
    pub ceiling: bool,
    /// Beyond the ordinary machines of any cloud, so that nothing is taken to shrink it.
    pub is_outlandish: bool,
    /// What might yet cure it, which makes it a warning unless its check is `strict`.
    pub doubt: Option<&'static str>,
    /// Only nodes that may appear keep it from being proved.
    pub needs_fixed_growth: bool,
    /// It is so only with a LimitRange's defaults.
    pub uses_defaults: bool,
    /// It might be proved, given a `QuotaUsage`.
    pub wants_usage: bool,
    /// With the check, what makes this the same finding before and after an update.
    pub(super) key: Str,
    /// How bad it is: more of anything is worse.
    pub(super) measure: Resources,
}

/// More findings of one check tell nothing new, and a large pod could have thousands.
pub(super) const MOST_FINDINGS: usize = 40;

/// The measure of a finding about all replicas together.
pub(super) const TOTAL: &str = "total";

/// The measure of a finding about all replicas that holds for a single one too.
pub(super) const ONE_POD: &str = "pod";

impl Finding {
    pub(super) fn new(message: String, at: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            message,
            at: at.into(),
            fix: fix.into(),
            proved: true,
            ceiling: false,
            is_outlandish: false,
            doubt: None,
            needs_fixed_growth: false,
            uses_defaults: false,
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

    pub(super) fn doubted(self, doubt: Option<&'static str>) -> Self {
        Self {
            doubt: self.doubt.or(doubt),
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

    /// The message, the path and the fix, each as one line of bounded length.
    pub(super) fn one_line_parts(&self) -> [String; 3] {
        [&self.message, &self.at, &self.fix].map(|part| one_line(part, 1000))
    }

    /// Whether it is about a quota's `pods` or `count/pods`, which the pods' size does not affect.
    pub(super) fn counts_pods(&self) -> bool {
        self.key.ends_with("pods")
    }

    pub(super) fn is_about_all_pods(&self) -> bool {
        self.measure.has(TOTAL)
    }

    pub(super) fn spares_some_pods(&self) -> bool {
        self.is_about_all_pods() && !self.measure.has(ONE_POD)
    }
}
