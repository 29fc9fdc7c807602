//! The contents of a `Report`, and its size limit. Verdicts are strings, so that those of a later release are kept.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::k8s::pod::Second;
use crate::model::text::one_line;
use crate::model::workload::Workload;
use crate::model::workload::fingerprint::Fingerprint;

pub const MOST_ENTRIES: usize = 200;
pub const KEPT_FOR: Duration = Duration::seconds(30 * 86_400);
const MESSAGE_BYTES: usize = 256;

pub const WOULD_DENY: &str = "would-deny";
pub const ENDED: &str = "ended";
pub const WOULD_END: &str = "would-end";
const WARNED: &str = "warned";

pub const RAN: &str = "ran";
pub const RAN_IN_PART: &str = "ran-in-part";
pub const DID_NOT_RUN: &str = "did-not-run";
/// An ended deploy has this outcome while the workload keeps its template and keeps failing.
pub const NOT_YET: &str = "not-yet-completed";
pub const COMPLETED: &str = "completed";
pub const DID_NOT_COMPLETE: &str = "did-not-complete";
/// An outcome is replaced only by a later one in this list, since one run proves that a denial would have been wrong.
const OUTCOMES: [&str; 6] = [
    DID_NOT_RUN,
    RAN_IN_PART,
    RAN,
    NOT_YET,
    DID_NOT_COMPLETE,
    COMPLETED,
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ReportRecord {
    pub entries: Vec<ReportEntry>,
    /// The latest `last` of the entries that were dropped to make room. Counts before then may be too low.
    #[serde(rename = "crowdedUntil", skip_serializing_if = "Option::is_none")]
    pub crowded_until: Option<Timestamp>,
}

/// All the times that one workload got one verdict from one check.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ReportEntry {
    pub verdict: Str,
    /// For an ended deploy, the cause.
    pub check: Str,
    pub kind: Str,
    pub name: Str,
    pub count: u32,
    pub first: Timestamp,
    pub last: Timestamp,
    /// The message, uid and generation are those of the latest occurrence.
    pub message: String,
    pub uid: Str,
    pub generation: i64,
    /// For an ended deploy, the latest pod template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Fingerprint>,
    /// For an ended deploy, how many times it completed after all.
    #[serde(skip_serializing_if = "is_zero")]
    pub completed: u32,
    #[serde(rename = "lastCompleted", skip_serializing_if = "Option::is_none")]
    pub last_completed: Option<Timestamp>,
    /// For a would-be denial or an ended deploy, what happened to the workload afterwards.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub outcome: Str,
    /// The cause that kept the workload from running.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub cause: Str,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl ReportEntry {
    pub fn new(
        verdict: &str,
        check: &str,
        workload: &Workload,
        message: &str,
        now: Timestamp,
    ) -> Self {
        let (meta, now) = (&workload.meta, Second::from(now).time());
        // Objects with generated names share one entry.
        let name = match meta.generate_name.as_str() {
            "" => meta.name.to_string(),
            stem => format!("{stem}*"),
        };
        Self {
            verdict: verdict.into(),
            check: check.into(),
            kind: one_line(&workload.kind_name, 63).into(),
            name: one_line(&name, 253).into(),
            count: 1,
            first: now,
            last: now,
            message: one_line(message, MESSAGE_BYTES),
            uid: one_line(&meta.uid, 36).into(),
            generation: meta.generation,
            ..Self::default()
        }
    }

    pub fn key(&self) -> [&str; 4] {
        [&self.verdict, &self.check, &self.kind, &self.name]
    }

    pub fn is_ending(&self) -> bool {
        self.verdict == ENDED || self.verdict == WOULD_END
    }

    /// Whether the outcome may still change, so that the watcher should keep following the workload.
    pub fn is_open(&self) -> bool {
        (self.verdict == WOULD_DENY && self.outcome != RAN) || self.outcome == NOT_YET
    }

    /// Sets the outcome if it comes later in `OUTCOMES` than the current one. Returns whether it did.
    pub fn conclude(&mut self, outcome: &str, cause: &str, now: Timestamp) -> bool {
        let rank = |name: &str| OUTCOMES.iter().position(|known| *known == name);
        let is_better = rank(outcome) > rank(&self.outcome);
        if is_better {
            (self.outcome, self.cause) = (outcome.into(), cause.into());
        }
        if is_better && outcome == COMPLETED {
            self.completed = self.completed.saturating_add(1);
            self.last_completed = Some(Second::from(now).time());
        }
        is_better
    }

    fn absorb(&mut self, other: Self) {
        // A deploy counts as ended once, however often its signal is rewritten or the workload is scaled.
        let is_same_template =
            self.is_open() && self.template.is_some() && self.template == other.template;
        let is_repeat = self.is_ending()
            && self.uid == other.uid
            && (self.generation == other.generation || is_same_template);
        let added = other.count.saturating_sub(is_repeat.into());
        self.count = self.count.saturating_add(added);
        self.first = self.first.min(other.first);
        if other.last >= self.last {
            if self.is_ending() && !is_repeat {
                (self.template, self.outcome) = (other.template, other.outcome);
            }
            (self.last, self.message, self.uid, self.generation) =
                (other.last, other.message, other.uid, other.generation);
        }
    }
}

impl ReportRecord {
    /// Adds or merges an entry. A full report drops its oldest warning, or else its oldest entry.
    pub fn add(&mut self, entry: ReportEntry) {
        let mut all = self.entries.iter_mut();
        match all.find(|known| known.key() == entry.key()) {
            Some(known) => known.absorb(entry),
            None => self.entries.push(entry),
        }
        while self.entries.len() > MOST_ENTRIES {
            let worth = |index: &usize| {
                let entry = &self.entries[*index];
                (entry.verdict != WARNED, entry.last)
            };
            let least = (0..self.entries.len()).min_by_key(worth).unwrap_or(0);
            let dropped = self.entries.remove(least);
            self.crowded_until = self.crowded_until.max(Some(dropped.last));
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.crowded_until = self.crowded_until.max(other.crowded_until);
        for entry in other.entries {
            self.add(entry);
        }
    }

    /// Drops the entries that are older than `span`.
    pub fn keep_last(&mut self, span: Duration, now: Timestamp) {
        self.entries
            .retain(|entry| !span.has_passed(entry.last, now));
        self.crowded_until = self.crowded_until.filter(|at| !span.has_passed(*at, now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(verdict: &str, name: impl ToString, second: i64) -> ReportEntry {
        let at = Timestamp::constant(second, 0);
        ReportEntry {
            verdict: verdict.into(),
            name: name.to_string().into(),
            count: 1,
            first: at,
            last: at,
            generation: second,
            ..ReportEntry::default()
        }
    }

    #[test]
    fn a_flood_of_warnings_pushes_out_no_denial_and_the_loss_is_noted() {
        let mut record = ReportRecord::default();
        record.add(entry(WOULD_DENY, "kept", 0));
        for second in 1..1000 {
            record.add(entry(WARNED, second, second));
        }
        assert_eq!(
            (record.entries.len(), record.entries[0].name.as_str()),
            (MOST_ENTRIES, "kept")
        );
        assert_eq!(record.crowded_until, Some(Timestamp::constant(800, 0)));
        record.keep_last(Duration::seconds(10), Timestamp::constant(1000, 0));
        assert_eq!((record.entries.len(), record.crowded_until), (9, None));
    }

    #[test]
    fn an_ending_that_an_earlier_release_stored_is_kept_whole_and_has_no_outcome() {
        let stored = serde_json::json!({
            "verdict": "ended", "check": "CrashLoop", "kind": "Deployment", "name": "api", "count": 2, "message": "m",
            "first": "2026-01-01T00:00:00Z", "last": "2026-01-02T00:00:00Z", "uid": "u", "generation": 3,
        });
        let entry: ReportEntry = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(
            (serde_json::to_value(&entry).unwrap(), entry.is_open()),
            (stored, false)
        );
    }

    #[test]
    fn repeats_are_counted_in_any_order_and_a_run_is_never_forgotten() {
        let mut record = ReportRecord::default();
        for (verdict, second) in [
            (WOULD_DENY, 5),
            (WOULD_DENY, 9),
            (WOULD_DENY, 2),
            (ENDED, 3),
            (ENDED, 3),
            (ENDED, 4),
        ] {
            record.add(entry(verdict, "api", second));
        }
        let [denied, ended] = &mut record.entries[..] else {
            panic!("{record:?}")
        };
        assert_eq!(
            (
                denied.count,
                denied.first.as_second(),
                denied.generation,
                ended.count
            ),
            (3, 2, 9, 2)
        );
        let taken = [DID_NOT_RUN, RAN, DID_NOT_RUN]
            .map(|outcome| denied.conclude(outcome, "", Timestamp::UNIX_EPOCH));
        assert_eq!((taken, denied.is_open()), ([true, true, false], false));
    }
}
