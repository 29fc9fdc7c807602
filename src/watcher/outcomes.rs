//! Records in each Report whether a workload that would have been denied went on to run, and whether an ended deploy
//! went on to complete. It also removes expired entries.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::pace::{Pace, PaceLimits};
use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::workloads::controllers::{Deployments, Jobs, ReplicaSets, StatefulSets};
use crate::cache::kinds::workloads::pods::Pods;
use crate::diagnose::{Assessment, PodGroup};
use crate::model::api::cause::Impact;
use crate::model::api::report::{
    COMPLETED, DID_NOT_COMPLETE, DID_NOT_RUN, KEPT_FOR, RAN, RAN_IN_PART, ReportEntry,
};
use crate::model::duration;
use crate::model::workload::Kind;
use crate::report::stored;
use crate::report::watched::{ReportSummary, Reports};
use crate::state::WorkloadCache;

const PACE: PaceLimits = PaceLimits {
    least_pause: Duration::from_secs(1),
    most_percent: 3,
};
/// How long an operator is given to create all its pods, so that the outcome is not judged from the first few.
const OPERATOR_WAIT: duration::Duration = duration::Duration::seconds(30);

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "outcomes", 10);
    let mut pace = Pace::new(watcher.changes.subscribe(), PACE);
    loop {
        pace.wait(&watcher).await;
        let now = watcher.cache.now();
        // A workload that is missing from a stale cache would count as deleted.
        if !watcher.cache.is_fresh(|_| false) {
            continue;
        }
        let reports = watcher.cache.store::<Reports>().all();
        let plans = reports.iter().map(|report| plan(&watcher, report, now));
        let plans = pace.measure(|| Vec::from_iter(plans));
        for (report, concluded) in reports.iter().zip(plans) {
            if concluded.is_empty() && !KEPT_FOR.has_passed(report.oldest, now) {
                continue;
            }
            let mut completed = Vec::new();
            let write = stored::edit(&watcher.client, &report.namespace, now, |record| {
                for entry in record.entries.iter_mut().filter(|entry| entry.is_open()) {
                    let is_it = |seen: &&ReportEntry| {
                        (seen.key(), &seen.uid, seen.generation)
                            == (entry.key(), &entry.uid, entry.generation)
                    };
                    if let Some(seen) = concluded.iter().find(is_it)
                        && entry.conclude(&seen.outcome, &seen.cause, now)
                        && entry.outcome == COMPLETED
                    {
                        completed.push(seen);
                    }
                }
            });
            let path = format!("reports/{}", report.namespace);
            if writer.write(&path, write).await.is_done() {
                for entry in completed {
                    watcher.metrics.count_completed(&entry.verdict);
                }
            }
        }
    }
}

/// Returns updated copies of the entries whose outcome has improved.
fn plan(watcher: &Watcher, report: &ReportSummary, now: Timestamp) -> Vec<ReportEntry> {
    let cache = &watcher.cache;
    let is_failing = |it: &ReportEntry| watcher.assessments.lock().is_failing(&it.uid, it.template);
    let is_settled = |it: &ReportEntry| it.is_ending() && is_failing(it);
    let open = Vec::from_iter(
        report
            .entries
            .iter()
            .filter(|it| it.is_open() && !is_settled(it)),
    );
    if open.is_empty() {
        return Vec::new();
    }
    let policy = cache.cluster.policy();
    let nodes = cache.node_news(&policy);
    let assess = |group: &PodGroup| cache.assess_at(group, &nodes, &policy, now);
    let concluded = open.into_iter().filter_map(|entry| {
        let (outcome, cause) = if entry.is_ending() {
            let outcome = of_ending(cache.group(&entry.uid), entry, assess)?;
            (outcome, String::new())
        } else {
            let groups = groups_of(cache, &report.namespace, entry, now);
            outcome(&groups.iter().map(assess).collect::<Vec<_>>())?
        };
        let mut entry = entry.clone();
        entry.conclude(outcome, &cause, now).then_some(entry)
    });
    concluded.collect()
}

/// The outcome of an ended deploy. It counts as completed only if its pod template has not changed since.
fn of_ending(
    group: Option<PodGroup>,
    entry: &ReportEntry,
    assess: impl Fn(&PodGroup) -> Assessment,
) -> Option<&'static str> {
    let Some(group) = group.filter(|group| group.subject().1 == entry.template) else {
        return Some(DID_NOT_COMPLETE);
    };
    let assessment = assess(&group);
    if assessment.done && (assessment.desired > 0 || group.kind() == Kind::Job) {
        return Some(COMPLETED);
    }
    assessment.problem?.is_final.then_some(DID_NOT_COMPLETE)
}

/// The groups that show whether a workload ran: the workload itself, if its generation is still the judged one, or else
/// the objects that a CronJob or an operator has created from it since.
fn groups_of(
    cache: &WorkloadCache,
    namespace: &str,
    entry: &ReportEntry,
    now: Timestamp,
) -> Vec<PodGroup> {
    if let Some(group) = cache.group(&entry.uid) {
        let is_as_judged = group
            .workload
            .as_ref()
            .is_none_or(|workload| workload.meta.generation == entry.generation);
        return Vec::from_iter(is_as_judged.then_some(group));
    }
    if entry.kind != Kind::CronJob.name() && !OPERATOR_WAIT.has_passed(entry.last, now) {
        return Vec::new();
    }
    let controllers = [
        cache.store::<Jobs>().in_namespace(namespace),
        cache.store::<ReplicaSets>().in_namespace(namespace),
        cache.store::<StatefulSets>().in_namespace(namespace),
        cache.store::<Deployments>().in_namespace(namespace),
    ];
    let pods = cache.store::<Pods>().in_namespace(namespace);
    let controllers = controllers
        .iter()
        .flatten()
        .map(|it| (&it.meta.uid, it.meta.owner(), it.meta.creation_timestamp));
    let children = controllers.chain(
        pods.iter()
            .map(|pod| (&pod.uid, pod.owner.as_deref(), pod.created.time())),
    );
    children
        .filter(|(_, owner, created)| {
            owner.is_some_and(|owner| owner.uid == entry.uid) && *created >= entry.last
        })
        .filter_map(|(uid, ..)| cache.group(uid))
        .collect()
}

fn outcome(assessments: &[Assessment]) -> Option<(&'static str, String)> {
    let is_any_working = assessments.iter().any(|it| it.working > 0);
    if is_any_working && assessments.iter().all(|it| it.serving || it.done) {
        return Some((RAN, String::new()));
    }
    let mut problems = assessments.iter().flat_map(|it| &it.problem);
    let problem = problems.find(|problem| problem.impact <= Impact::Degraded)?;
    let outcome = if is_any_working {
        RAN_IN_PART
    } else {
        DID_NOT_RUN
    };
    Some((outcome, problem.cause.to_string()))
}
