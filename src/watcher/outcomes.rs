//! Notes in each Report whether what would have been denied then ran, and takes out what is too old.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::controllers::{Deployments, Jobs, ReplicaSets, StatefulSets};
use crate::cache::kinds::pods::Pods;
use crate::cache::{Resource, Stores, Watched, watched};
use crate::diagnose::{Assessment, PodGroup};
use crate::model::cause::Impact;
use crate::model::workload::Kind;
use crate::model::{Str, duration};
use crate::report::record::{DID_NOT_RUN, Entry, KEPT_FOR, RAN, RAN_IN_PART};
use crate::report::stored::{self, Report};
use crate::state::WorkloadCache;
use crate::tasks::Tasks;

/// An operator has made all its pods by then, so that the first few are not taken for the whole.
const OPERATORS_TIME: duration::Duration = duration::Duration::seconds(30);

struct Reports;

#[derive(Clone, Debug, PartialEq)]
struct Pending {
    namespace: Str,
    open: Vec<Entry>,
    oldest: Timestamp,
}

impl Watched for Reports {
    const RESOURCE: Resource = stored::RESOURCE;
    type Object = Report;
    type Row = Pending;

    fn trim(Report { metadata, status }: Report) -> Option<Pending> {
        let oldest = status
            .entries
            .iter()
            .map(|entry| entry.last)
            .min()
            .unwrap_or_default();
        let open = status.entries.into_iter().filter(Entry::is_open);
        let open = open
            .map(|entry| Entry {
                message: String::new(),
                ..entry
            })
            .collect();
        Some(Pending {
            namespace: metadata.namespace,
            open,
            oldest,
        })
    }
}

pub async fn run(watcher: Arc<Watcher>) {
    let (stores, mut tasks) = (Stores::new([watched::<Reports>()]), Tasks::default());
    watcher
        .cluster()
        .live(&watcher.client)
        .watch(&stores, "", &mut tasks);
    let (writer, mut cost) = (Writer::new(&watcher, "outcomes", 10), Duration::ZERO);
    loop {
        watcher.rest(Duration::from_secs(1), cost).await;
        let started = Instant::now();
        let reports = stores.get::<Reports>().all();
        let plans: Vec<_> = reports
            .iter()
            .map(|report| plan(&watcher.cache, report))
            .collect();
        cost = started.elapsed();
        for (report, concluded) in reports.iter().zip(plans) {
            if concluded.is_empty() && !KEPT_FOR.has_passed(report.oldest, Timestamp::now()) {
                continue;
            }
            let write = stored::edit(&watcher.client, &report.namespace, |record| {
                for entry in record.entries.iter_mut().filter(|entry| entry.is_open()) {
                    if let Some(seen) = concluded
                        .iter()
                        .find(|seen| (&seen.uid, seen.generation) == (&entry.uid, entry.generation))
                    {
                        entry.conclude(&seen.outcome, &seen.cause);
                    }
                }
            });
            writer
                .write(&format!("reports/{}", report.namespace), write)
                .await;
        }
    }
}

/// The entries that have a better outcome now, with it.
fn plan(cache: &WorkloadCache, report: &Pending) -> Vec<Entry> {
    if report.open.is_empty() {
        return Vec::new();
    }
    let policy = cache.cluster.policy();
    let nodes = cache.node_news(&policy);
    let concluded = report.open.iter().filter_map(|entry| {
        let groups = groups_of(cache, &report.namespace, entry);
        let assessments: Vec<_> = groups
            .iter()
            .map(|group| cache.assess(group, &nodes, &policy))
            .collect();
        let (outcome, cause) = outcome(&assessments)?;
        let mut entry = entry.clone();
        entry.conclude(outcome, &cause).then_some(entry)
    });
    concluded.collect()
}

/// The workload itself while it is as it was judged, or what a CronJob or an operator has made of it since.
fn groups_of(cache: &WorkloadCache, namespace: &str, entry: &Entry) -> Vec<PodGroup> {
    if let Some(group) = cache.group(&entry.uid) {
        let is_as_judged = group
            .workload
            .as_ref()
            .is_none_or(|workload| workload.meta.generation == entry.generation);
        return Vec::from_iter(is_as_judged.then_some(group));
    }
    if entry.kind != Kind::CronJob.name()
        && !OPERATORS_TIME.has_passed(entry.last, Timestamp::now())
    {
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
    let is_any_working = assessments.iter().any(|assessment| assessment.working > 0);
    if is_any_working
        && assessments
            .iter()
            .all(|assessment| assessment.serving || assessment.done)
    {
        return Some((RAN, String::new()));
    }
    let mut troubles = assessments
        .iter()
        .flat_map(|assessment| &assessment.trouble);
    let trouble = troubles.find(|trouble| trouble.impact <= Impact::Degraded)?;
    Some((
        if is_any_working {
            RAN_IN_PART
        } else {
            DID_NOT_RUN
        },
        trouble.cause.to_string(),
    ))
}
