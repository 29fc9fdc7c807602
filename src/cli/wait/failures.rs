//! Keeps the last failure of each revision, with its log. The log is read early, because Helm or the watcher may end
//! the deploy first, and a rollback then deletes the pod.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::Client;

use super::entry::{WaitEntry, WaitState};
use crate::cli::logs::{self, Excerpt};
use crate::cli::output::Format;
use crate::cli::targets::Target;
use crate::diagnose::log::lasting_fix;
use crate::diagnose::{Assessment, Problem};
use crate::model::api::cause::Impact;

/// How often to read a log again if it was empty or may have grown.
const BETWEEN_READS: Duration = Duration::from_secs(5);

struct FailedTarget {
    assessment: Assessment,
    excerpt: Excerpt,
    read_at: Option<Instant>,
}

pub struct Failures {
    client: Client,
    format: Format,
    by_revision: BTreeMap<(Target, String), FailedTarget>,
}

fn key(entry: &WaitEntry) -> (Target, String) {
    (entry.target.clone(), entry.revision.clone())
}

fn is_a_failure(problem: &Problem) -> bool {
    problem.impact <= Impact::Degraded
        || (problem.impact == Impact::Waiting && problem.log_source.is_some())
}

impl FailedTarget {
    fn of(entry: &WaitEntry) -> Self {
        Self {
            assessment: entry.assessment.clone(),
            excerpt: Excerpt::default(),
            read_at: None,
        }
    }

    /// Keeps the earlier lines if the log can no longer be read.
    async fn read_log(&mut self, client: &Client, namespace: &str, now: Timestamp) {
        let Some(problem) = &self.assessment.problem else {
            return;
        };
        let excerpt = logs::gather(client, namespace, problem, now).await;
        if !excerpt.lines.is_empty() || self.excerpt.lines.is_empty() {
            self.excerpt = excerpt;
        }
        self.read_at = Some(Instant::now());
    }
}

impl Failures {
    pub fn new(client: &Client, format: Format) -> Self {
        Self {
            client: client.clone(),
            format,
            by_revision: BTreeMap::new(),
        }
    }

    pub async fn note(&mut self, entry: &WaitEntry, now: Timestamp) {
        if entry.is_ready() && entry.assessment.problem.is_none() {
            self.by_revision.remove(&key(entry));
        }
        let problem = entry.assessment.problem.as_ref();
        let Some(problem) = problem.filter(|problem| is_a_failure(problem)) else {
            return;
        };
        let failure = self
            .by_revision
            .entry(key(entry))
            .or_insert_with(|| FailedTarget::of(entry));
        let known = failure.assessment.problem.as_ref();
        let known = known.and_then(|it| it.log_source.clone());
        // Once a failed Job's pods are gone, the earlier assessment says more.
        if !problem.has_lost_its_pods {
            failure.assessment = entry.assessment.clone();
        }
        let Some(source) = &problem.log_source else {
            return;
        };
        let may_have_grown = source.is_running || failure.excerpt.lines.is_empty();
        let is_due = |at: Instant| may_have_grown && at.elapsed() > BETWEEN_READS;
        if known.as_ref() != Some(source) || failure.read_at.is_none_or(is_due) {
            failure
                .read_log(&self.client, &entry.target.namespace, now)
                .await;
        }
    }

    /// Prints a target's current state, with the newest log that could be read.
    pub async fn explain(&mut self, entry: &WaitEntry, now: Timestamp) {
        if entry.assessment.problem.is_none() || entry.state == WaitState::Deleted {
            return entry.show(self.format, Some(&Excerpt::default()), now);
        }
        let mut failure = FailedTarget::of(entry);
        if let Some(earlier) = self.by_revision.remove(&key(entry)) {
            failure.excerpt = earlier.excerpt;
        }
        failure
            .read_log(&self.client, &entry.target.namespace, now)
            .await;
        entry.show(self.format, Some(&failure.excerpt), now);
    }

    /// Prints the failures that `explain` did not, because their revision has been replaced or deleted.
    pub fn show_replaced(&mut self, now: Timestamp) {
        for ((target, _), mut failure) in std::mem::take(&mut self.by_revision) {
            if let Some(problem) = &mut failure.assessment.problem {
                problem.fix = lasting_fix(&problem.fix, !failure.excerpt.lines.is_empty());
            }
            WaitEntry::failed(target, failure.assessment).show(
                self.format,
                Some(&failure.excerpt),
                now,
            );
        }
    }
}
