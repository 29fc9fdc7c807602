//! The part of each Report that is cached.

use jiff::Timestamp;

use super::stored::{self, Report};
use crate::cache::{Resource, Scope, Watched};
use crate::model::Str;
use crate::model::api::cause::Cause;
use crate::model::api::report::{KEPT_FOR, ReportEntry};
use crate::model::k8s::meta::Reference;

pub struct Reports;

#[derive(Clone, Debug, PartialEq)]
pub struct ReportSummary {
    pub namespace: Str,
    /// The entries that have no final outcome yet, and the ended deploys that went on to complete.
    pub entries: Vec<ReportEntry>,
    pub oldest: Timestamp,
}

impl ReportSummary {
    /// Whether a deploy of this workload was ended for this cause and then completed anyway.
    pub fn completed_despite(&self, workload: &Reference, cause: Cause, now: Timestamp) -> bool {
        self.entries.iter().any(|entry| {
            (&entry.kind, &entry.name) == (&workload.kind, &workload.name)
                && entry
                    .last_completed
                    .is_some_and(|at| !KEPT_FOR.has_passed(at, now))
                && entry.check == cause.to_string()
        })
    }
}

impl Watched for Reports {
    const RESOURCE: Resource = Resource {
        scope: Scope::WorkloadNamespace,
        ..stored::RESOURCE
    };
    type Object = Report;
    type Row = ReportSummary;

    fn trim(Report { metadata, status }: Report) -> Option<ReportSummary> {
        let oldest = status.entries.iter().map(|entry| entry.last).min();
        let is_kept = |entry: &ReportEntry| entry.is_open() || entry.last_completed.is_some();
        let entries = status.entries.into_iter().filter(is_kept);
        let without_message = |entry| ReportEntry {
            message: String::new(),
            ..entry
        };
        Some(ReportSummary {
            namespace: metadata.namespace,
            entries: entries.map(without_message).collect(),
            oldest: oldest.unwrap_or_default(),
        })
    }
}
