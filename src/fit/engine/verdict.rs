//! A verdict, and its text: the message of a denial, and the warnings.

use serde::{Deserialize, Serialize};

use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::fit::definition::Found;
use crate::model::names;
use crate::model::text::one_line;

/// The API server may cut a longer warning.
pub const WARNING_BYTES: usize = 256;
const MOST_SHOWN: usize = 40;
/// A warning keeps at least this much of a finding's message.
const LEAST_MESSAGE_BYTES: usize = 32;
/// Replaces a fix that is too long for a warning, since half of a fix would mislead.
const SEE_CHECK: &str = "run plimsoll check to see it";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Severity {
    Deny,
    /// Only `mode: warn` keeps it from being a denial.
    WouldDeny,
    Warn,
}

impl Severity {
    /// As in logs, metrics and JSON output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deny => "denied",
            Self::WouldDeny => "would-deny",
            Self::Warn => "warned",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Ruling {
    pub found: Found,
    pub severity: Severity,
    pub remark: Option<Remark>,
}

/// Why a finding that is normally denied is only warned about.
#[derive(Clone, Copy, Debug)]
pub enum Remark {
    Excused(&'static str),
    Doubted(&'static str),
    Growth,
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The object, such as `Deployment "api"`.
    pub subject: String,
    /// Denials first.
    pub rulings: Vec<Ruling>,
    /// The checks that are skipped already; `None` where skipping is not allowed.
    skipped: Option<String>,
}

impl Verdict {
    pub fn new(subject: String, mut rulings: Vec<Ruling>, skipped: Option<&str>) -> Self {
        rulings.sort_by_key(|ruling| ruling.severity);
        Self {
            subject,
            rulings,
            skipped: skipped.map(|checks| one_line(checks, 200)),
        }
    }

    pub fn worst(&self) -> Option<Severity> {
        self.rulings.first().map(|ruling| ruling.severity)
    }

    /// The findings that are denied, or would be under `mode: enforce`.
    pub fn fatal(&self) -> impl Iterator<Item = &Found> {
        self.rulings
            .iter()
            .filter(|ruling| ruling.severity != Severity::Warn)
            .map(|ruling| &ruling.found)
    }

    /// Whether a sample pod of the workload could change the verdict or its remarks.
    pub fn wants_sample_pod(&self) -> bool {
        self.rulings.iter().any(|ruling| {
            let is_at_stake = ruling.severity != Severity::Warn
                || matches!(ruling.remark, Some(Remark::Doubted(_) | Remark::Growth));
            is_at_stake && !ruling.found.finding.is_outlandish
        })
    }

    pub fn denial(&self) -> Option<String> {
        if self.worst() != Some(Severity::Deny) {
            return None;
        }
        let mut text = format!("{} can never run:", one_line(&self.subject, 400));
        for Found { check, finding } in self.fatal().take(MOST_SHOWN) {
            let [message, at, fix] = finding.one_line_parts();
            let check = check.name;
            text += &format!("\n  [{check}] {message}.\n    at:  {at}\n    fix: {fix}");
        }
        if let Some(more @ 1..) = self.fatal().count().checked_sub(MOST_SHOWN) {
            text += &format!("\n  and {more} more.");
        }
        if self
            .fatal()
            .any(|found| found.check.needs.contains(&watched::<Quotas>()))
        {
            text += "\nIf this apply also raises the quota, apply again.";
        }
        if let Some(skipped) = self
            .skipped
            .as_deref()
            .filter(|_| self.fatal().all(|found| !found.finding.ceiling))
        {
            let kept = skipped
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty());
            let mut checks: Vec<&str> = kept
                .chain(self.fatal().map(|found| found.check.name))
                .collect();
            checks.dedup();
            let checks = checks.join(",");
            text += &format!(
                "\nTo apply it anyway, annotate it {}: \"{checks}\"",
                names::SKIP
            );
        }
        Some(text)
    }

    pub fn warnings(&self) -> Vec<String> {
        let warned = self
            .rulings
            .iter()
            .filter(|ruling| ruling.severity != Severity::Deny);
        warned
            .take(MOST_SHOWN)
            .map(|ruling| ruling.warning(&self.subject))
            .collect()
    }
}

impl Ruling {
    /// Why the finding is not denied, if it normally would be.
    pub fn remark(&self) -> Option<String> {
        if self.severity == Severity::WouldDeny {
            return Some("would be denied".into());
        }
        Some(match self.remark? {
            Remark::Excused(excuse) => format!("not denied: {excuse}"),
            Remark::Doubted(doubt) => {
                format!(
                    "{doubt}; checks.{}: strict denies it",
                    self.found.check.name
                )
            }
            Remark::Growth => "capacity.growth: fixed denies it".into(),
        })
    }

    /// One line of at most `WARNING_BYTES`. To make room for the whole fix, the path is left out
    /// first, then the message is shortened, and then the object's name.
    fn warning(&self, subject: &str) -> String {
        let [message, at, fix] = self.found.finding.one_line_parts();
        let check = self.found.check.name;
        let remark = self.remark().map(|remark| format!(" ({remark})"));
        let remark = remark.unwrap_or_default();
        let line = |subject_bytes, message: &str, fix: &str| {
            let subject = one_line(subject, subject_bytes);
            format!("[{check}] {subject}{remark}: {message}. Fix: {fix}")
        };
        let room =
            |subject_bytes, fix| WARNING_BYTES.saturating_sub(line(subject_bytes, "", fix).len());
        let (subject_bytes, fix) = [(64, fix.as_str()), (32, fix.as_str())]
            .into_iter()
            .find(|(bytes, fix)| room(*bytes, fix) >= message.len().min(LEAST_MESSAGE_BYTES))
            .unwrap_or((64, SEE_CHECK));
        let mut line = line(
            subject_bytes,
            &one_line(&message, room(subject_bytes, fix)),
            fix,
        );
        if line.len() + at.len() + " (at )".len() <= WARNING_BYTES {
            line += &format!(" (at {at})");
        }
        line
    }
}
