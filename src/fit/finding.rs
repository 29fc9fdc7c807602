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
    /// A finding that is not proved is never more than a warning.
    pub proved: bool,
    /// The request exceeds `capacity.ceiling`, so it is denied even if skipped or inactive.
    pub ceiling: bool,
    /// The request exceeds the ceiling or any cloud's ordinary machines. No webhook is expected to fix that.
    pub is_outlandish: bool,
    /// What may still make it untrue. It is then a warning, unless its check is `strict`.
    pub doubt: Option<&'static str>,
    /// It would be proved if no new kinds of nodes could appear.
    pub needs_fixed_growth: bool,
    /// It holds only because of a LimitRange's defaults.
    pub uses_defaults: bool,
    /// A `QuotaUsage` might prove it.
    pub wants_usage: bool,
    /// It is about the state of the nodes at the moment, such as a cordon, and not about what the pod asks for.
    pub is_circumstantial: bool,
    /// The fix suggests another spelling of an amount, such as `10m` for `10M`.
    pub(super) is_typo: bool,
    /// What it is about, by which it is matched with a finding from before an update.
    pub(super) key: Str,
    /// How bad it is, as amounts that are compared before and after an update. More is worse.
    pub(super) measure: Resources,
}

/// The limit for one check and pod set. A large pod could otherwise have thousands.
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
            is_circumstantial: false,
            is_typo: false,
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
