//! The last failure of each revision, with its log. It is read while the pod exists, because Helm or the
//! watcher may end the deploy first, and a rollback then removes the pod.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kube::Client;

use super::awaited::{Awaited, WaitState};
use crate::cli::logs::{self, Excerpt};
use crate::cli::output::Format;
use crate::cli::targets::Target;
use crate::diagnose::log::lasting_fix;
use crate::diagnose::{Assessment, Problem};
use crate::model::api::cause::Impact;

/// How often a log is read again that may have grown, or that showed nothing.
const BETWEEN_READS: Duration = Duration::from_secs(5);

struct FailedTarget {
    assessment: Assessment,
    excerpt: Excerpt,
    read_at: Option<Instant>,
}

/// By the target and its edition.
#[derive(Default)]
pub struct Failures(BTreeMap<(Target, String), FailedTarget>);

fn key(awaited: &Awaited) -> (Target, String) {
    (awaited.target.clone(), awaited.seen_revision.clone())
}

fn is_a_failure(problem: &Problem) -> bool {
    problem.impact <= Impact::Degraded
        || (problem.impact == Impact::Waiting && problem.log_source.is_some())
}

impl FailedTarget {
    fn of(awaited: &Awaited) -> Self {
        Self {
            assessment: awaited.assessment.clone(),
            excerpt: Excerpt::default(),
            read_at: None,
        }
    }

    /// Keeps the lines that it has if there are none to be read any more.
    async fn read_log(&mut self, client: &Client, namespace: &str) {
        let Some(problem) = &self.assessment.problem else {
            return;
        };
        let excerpt = logs::gather(client, namespace, problem).await;
        if !excerpt.lines.is_empty() || self.excerpt.lines.is_empty() {
            self.excerpt = excerpt;
        }
        self.read_at = Some(Instant::now());
    }
}

impl Failures {
    pub async fn note(&mut self, client: &Client, awaited: &Awaited) {
        if awaited.is_ready() && awaited.assessment.problem.is_none() {
            self.0.remove(&key(awaited));
        }
        let Some(problem) = awaited
            .assessment
            .problem
            .as_ref()
            .filter(|it| is_a_failure(it))
        else {
            return;
        };
        let failure = self
            .0
            .entry(key(awaited))
            .or_insert_with(|| FailedTarget::of(awaited));
        let known = failure
            .assessment
            .problem
            .as_ref()
            .and_then(|it| it.log_source.clone());
        // A failed Job whose pods are gone tells less than was seen before.
        if !problem.is_vague {
            failure.assessment = awaited.assessment.clone();
        }
        let Some(source) = &problem.log_source else {
            return;
        };
        let may_have_grown = source.is_running || failure.excerpt.lines.is_empty();
        let is_due = |at: Instant| may_have_grown && at.elapsed() > BETWEEN_READS;
        if known.as_ref() != Some(source) || failure.read_at.is_none_or(is_due) {
            failure.read_log(client, &awaited.target.namespace).await;
        }
    }

    /// Shows a target as it is now, with the newest log that could be read.
    pub async fn explain(&mut self, client: &Client, awaited: &Awaited, format: Format) {
        if awaited.assessment.problem.is_none() || awaited.state == WaitState::Deleted {
            return awaited.show(format, Some(&Excerpt::default()));
        }
        let mut failure = FailedTarget::of(awaited);
        if let Some(earlier) = self.0.remove(&key(awaited)) {
            failure.excerpt = earlier.excerpt;
        }
        failure.read_log(client, &awaited.target.namespace).await;
        awaited.show(format, Some(&failure.excerpt));
    }

    /// Shows those that have not been explained, since their revision has been replaced or removed.
    pub fn show_the_rest(&mut self, format: Format) {
        for ((target, _), mut failure) in std::mem::take(&mut self.0) {
            if let Some(problem) = &mut failure.assessment.problem {
                problem.fix = lasting_fix(&problem.fix, !failure.excerpt.lines.is_empty());
            }
            Awaited::failed(target, failure.assessment).show(format, Some(&failure.excerpt));
        }
    }
}
