//! What the watcher remembers of each Deployment, StatefulSet and DaemonSet: which templates have been good, and
//! how the current one has done.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::past::{Evictions, LastGood, Past, RunOutcome};
use super::stored::Revisions;
use crate::model::Str;
use crate::model::api::cause::Cause;
use crate::model::api::diagnosis::Deploy;
use crate::model::duration::Duration;
use crate::model::k8s::pod::{Pod, Second};
use crate::model::workload::Workload;
use crate::model::workload::fingerprint::Fingerprint;

/// A container without a probe is ready between its crashes, so a revision that fails this soon never worked.
const PROBATION: Duration = Duration::seconds(120);
/// A revision that is failing when first seen, and is younger than this, is taken to be rolling out.
const RECENT: Duration = Duration::seconds(900);
/// Failures that begin within this many seconds of each other may have one cause.
const TOGETHER: i64 = 120;
const MOST_TEMPLATES: usize = 10;

#[derive(Clone, Copy)]
struct Completion {
    since: Second,
    generation: i64,
    /// The seconds that its quickest pod took to become ready.
    start: Option<u16>,
}

/// What is known of the current template. It is forgotten when the template changes.
#[derive(Default)]
struct CurrentTemplate {
    is_probed: bool,
    /// When the template was deployed, if that was seen.
    deployed: Option<Second>,
    completion: Option<Completion>,
    failing_since: Option<Second>,
    follows_unproven: bool,
    failures: Option<Box<FailedRuns>>,
}

#[derive(Clone, Default)]
struct FailedRuns {
    streak: Option<(RunOutcome, i32)>,
    evictions: Evictions,
}

struct HistoryEntry {
    deploy: Deploy,
    current: CurrentTemplate,
    /// Every template that the workload has had was seen.
    is_seen_whole: bool,
}

fn remember(list: &mut Vec<Fingerprint>, template: Fingerprint) {
    if !list.contains(&template) {
        list.push(template);
        list.drain(..list.len().saturating_sub(MOST_TEMPLATES));
    }
}

impl HistoryEntry {
    fn is_in(&self, list: &[Fingerprint]) -> bool {
        self.deploy.template.is_some_and(|own| list.contains(&own))
    }

    fn note_good(&mut self, template: Fingerprint) {
        remember(&mut self.deploy.good, template);
        self.deploy.unproven.retain(|other| *other != template);
    }

    fn note_unproven(&mut self, template: Fingerprint) {
        if !self.deploy.good.contains(&template) {
            remember(&mut self.deploy.unproven, template);
        }
    }

    /// Records the template as good if it has completed, and either is probed or has outlasted `PROBATION`.
    fn end_probation(&mut self, now: Timestamp) {
        let until = self.current.failing_since.map_or(now, Second::time);
        let is_proven = self.current.completion.is_some_and(|completion| {
            self.current.is_probed || PROBATION.has_passed(completion.since.time(), until)
        });
        if let Some(template) = self.deploy.template.filter(|_| is_proven) {
            self.note_good(template);
        }
    }

    fn replace_template(&mut self, new: Fingerprint, now: Timestamp) {
        self.end_probation(now);
        let Some(old) = self.deploy.template else {
            return;
        };
        let is_failing = self.current.failing_since.is_some();
        if self.current.completion.is_some() && !is_failing {
            self.note_good(old);
        }
        let is_good = self.deploy.good.contains(&old);
        let deploy = &mut self.deploy;
        if is_good {
            deploy.last_good = Some(old);
            deploy.last_good_start = self.current.completion.and_then(|it| it.start);
            deploy.follows_failure = is_failing;
        } else if deploy.last_good.is_none() {
            deploy.follows_failure = true;
        }
        (deploy.template, deploy.was_ready) = (Some(new), false);
        self.current = CurrentTemplate {
            deployed: Some(now.into()),
            follows_unproven: deploy.unproven.contains(&old),
            ..CurrentTemplate::default()
        };
    }

    fn last_good(&self, revisions: Option<&Revisions>) -> LastGood {
        if self.is_in(&self.deploy.good) {
            return LastGood::Itself;
        }
        let Some(revisions) = revisions else {
            return LastGood::Unread;
        };
        if !self.is_in(&self.deploy.unproven) {
            return LastGood::Unknown("this pod template may have worked before");
        }
        let Some(last_good) = self.deploy.last_good else {
            return LastGood::FirstInstall;
        };
        match revisions.earlier.iter().find(|it| it.template == last_good) {
            Some(earlier) => LastGood::Earlier(earlier.comparison.clone()),
            None => LastGood::Unknown("the last good revision is no longer in the cluster"),
        }
    }
}

/// A workload that was good, and has begun to fail with no deploy.
struct Breakdown {
    namespace: Str,
    cause: Cause,
    since: Timestamp,
}

pub struct History {
    began: Timestamp,
    /// The entries are boxed because up to half of a map's slots are empty.
    entries: HashMap<Str, Box<HistoryEntry>>,
    breakdowns: HashMap<Str, Breakdown>,
}

impl History {
    pub fn new(began: Timestamp) -> Self {
        Self {
            began,
            entries: HashMap::new(),
            breakdowns: HashMap::new(),
        }
    }

    /// The workload's entry, or `None` if the workload has been given another template meanwhile.
    fn entry(&mut self, workload: &Workload) -> Option<&mut HistoryEntry> {
        let entry = self.entries.get_mut(&workload.meta.uid).map(Box::as_mut);
        entry.filter(|entry| entry.deploy.template == workload.fingerprint)
    }

    /// Call this for every version of a workload, since a revision may be replaced before it is assessed.
    pub fn note_status(&mut self, workload: &Workload, now: Timestamp) {
        let (uid, Some(template)) = (&workload.meta.uid, workload.fingerprint) else {
            return;
        };
        let (is_known, is_new) = (
            self.entries.contains_key(uid),
            workload.meta.creation_timestamp >= self.began,
        );
        let entry = self.entries.entry(uid.clone()).or_insert_with(|| {
            Box::new(HistoryEntry {
                deploy: Deploy {
                    template: Some(template),
                    ..Deploy::default()
                },
                current: CurrentTemplate {
                    deployed: is_new.then(|| now.into()),
                    ..CurrentTemplate::default()
                },
                is_seen_whole: is_new,
            })
        });
        if entry.deploy.template != Some(template) {
            entry.replace_template(template, now);
            self.breakdowns.remove(uid);
        }
        entry.current.is_probed = workload.is_probed;
        if !is_known && workload.is_probed && workload.has_ever_completed() {
            entry.note_good(template);
        }
        // Only the first completion counts, because a later one may be a moment of readiness in a crash loop.
        if workload.is_rolled_out() && entry.current.completion.is_none() {
            self.note_complete(workload, &[], now);
        } else if entry.is_seen_whole {
            entry.note_unproven(template);
        }
    }

    pub fn note_complete(&mut self, workload: &Workload, pods: &[Arc<Pod>], now: Timestamp) {
        self.breakdowns.remove(&workload.meta.uid);
        let Some(entry) = self.entry(workload) else {
            return;
        };
        let known = entry.current.completion;
        let ready = || pods.iter().filter(|pod| pod.ready && pod.is_active());
        let well_since = ready().filter_map(|pod| pod.well_since()).min();
        let moments = [well_since, known.map(|known| known.since.time())];
        entry.current.completion = Some(Completion {
            since: moments
                .into_iter()
                .flatten()
                .fold(now, Timestamp::min)
                .into(),
            generation: workload.meta.generation,
            // A pod that lost readiness later seems to have started slowly, so use the quickest pod.
            start: (ready().map(|pod| pod.took).min()).or(known.and_then(|known| known.start)),
        });
        (entry.current.failing_since, entry.current.failures) = (None, None);
        entry.end_probation(now);
    }

    pub fn note_failing(&mut self, workload: &Workload, cause: Cause, since: Timestamp) {
        let Some(entry) = self.entry(workload) else {
            return;
        };
        let since = entry
            .current
            .failing_since
            .get_or_insert(since.into())
            .time();
        let is_being_deployed =
            entry.current.deployed.is_some() && entry.current.completion.is_none();
        if entry.is_in(&entry.deploy.good) && !is_being_deployed {
            let breakdown = Breakdown {
                namespace: workload.meta.namespace.clone(),
                cause,
                since,
            };
            self.breakdowns.insert(workload.meta.uid.clone(), breakdown);
        }
    }

    /// Remembers the facts that an assessment found, and that the pods will not show for long.
    pub fn note_pods(&mut self, workload: &Workload, past: &Past) {
        let Some(entry) = self.entry(workload) else {
            return;
        };
        entry.deploy.was_ready |= past.was_ready;
        if past.streak.is_some() || past.evictions.count > 0 {
            entry.current.failures = Some(Box::new(FailedRuns {
                streak: past.streak.clone(),
                evictions: past.evictions.clone(),
            }));
        }
    }

    /// Merges in what a Diagnosis has recorded about the same template.
    pub fn recall(&mut self, workload: &Workload, recorded: &Deploy) {
        let is_its = recorded.uid == workload.meta.uid && recorded.template == workload.fingerprint;
        let Some(entry) = self.entry(workload).filter(|_| is_its) else {
            return;
        };
        for template in &recorded.good {
            entry.note_good(*template);
        }
        for template in &recorded.unproven {
            entry.note_unproven(*template);
        }
        let deploy = &mut entry.deploy;
        if deploy.last_good.is_none() {
            (deploy.last_good, deploy.follows_failure) =
                (recorded.last_good, recorded.follows_failure);
        }
        if deploy.last_good == recorded.last_good {
            deploy.last_good_start = deploy.last_good_start.or(recorded.last_good_start);
        }
        deploy.was_ready |= recorded.was_ready;
        if recorded.evictions > 0 {
            let evictions = &mut entry.current.failures.get_or_insert_default().evictions;
            evictions.count = evictions.count.max(recorded.evictions);
        }
    }

    /// Works out the last good revision from the cluster, for a deploy whose start was not seen.
    pub fn infer(
        &mut self,
        workload: &Workload,
        revisions: &Revisions,
        pods: &[Arc<Pod>],
        now: Timestamp,
    ) {
        let Some(entry) = self.entry(workload) else {
            return;
        };
        let serving = revisions.earlier.iter().find_map(|earlier| {
            let its = pods
                .iter()
                .filter(|pod| pod.is_serving(now) && earlier.has(pod));
            Some((earlier.template, its.map(|pod| pod.took).min()?))
        });
        let is_under_way = entry.current.deployed.is_some()
            || serving.is_some()
            || !RECENT.has_passed(revisions.created, now)
            || (workload.status.conditions.get("Progressing").is_some()
                && !workload.has_ever_completed());
        if is_under_way && !revisions.is_return {
            entry.note_unproven(revisions.template);
        }
        let deploy = &mut entry.deploy;
        match serving {
            Some((template, start)) if deploy.last_good.is_none_or(|good| good == template) => {
                (deploy.last_good, deploy.follows_failure) = (Some(template), false);
                deploy.last_good_start.get_or_insert(start);
            }
            // If the previous revision had been failing, its Diagnosis would have said so.
            _ if deploy.last_good.is_none() && !entry.is_seen_whole => {
                let mut templates = revisions.earlier.iter().map(|earlier| earlier.template);
                deploy.last_good = templates.find(|it| !deploy.unproven.contains(it));
            }
            _ => {}
        }
    }

    pub fn past(
        &mut self,
        workload: &Workload,
        revisions: Option<&Revisions>,
        now: Timestamp,
    ) -> Past {
        let Some(entry) = self.entry(workload) else {
            let mut past = Past::default();
            if workload.fingerprint.is_some() {
                past.last_good = LastGood::Unread;
            }
            return past;
        };
        entry.end_probation(now);
        let HistoryEntry {
            deploy, current, ..
        } = &*entry;
        let FailedRuns { streak, evictions } =
            current.failures.as_deref().cloned().unwrap_or_default();
        let was_complete = current.completion.map(|completion| {
            completion.generation == workload.meta.generation || workload.meta.is_scaled
        });
        Past {
            since: current.deployed.map(Second::time),
            was_complete: was_complete.or(current.deployed.map(|_| false)),
            is_unproven: entry.is_in(&deploy.unproven),
            was_ready: deploy.was_ready,
            last_good: entry.last_good(revisions),
            has_last_good: deploy.last_good.is_some(),
            follows_good: deploy.last_good.is_some()
                && !deploy.follows_failure
                && (current.completion.is_none() || !entry.is_in(&deploy.good)),
            is_hook_of_upgrade: false,
            follows_unproven: current.follows_unproven,
            earlier_start: deploy.last_good_start,
            streak,
            evictions,
            hosts: revisions.map(|it| it.hosts.clone()).unwrap_or_default(),
        }
    }

    /// The part of the history that a Diagnosis stores.
    pub fn record(&mut self, workload: &Workload) -> Option<Deploy> {
        let entry = self.entry(workload)?;
        let failures = entry.current.failures.as_deref();
        Some(Deploy {
            uid: workload.meta.uid.clone(),
            evictions: failures.map_or(0, |failures| failures.evictions.count),
            ..entry.deploy.clone()
        })
    }

    /// Whether workloads that nobody deployed began to fail like this at about that time: two of
    /// this namespace, or three anywhere.
    pub fn is_outbreak(&self, namespace: &str, cause: Cause, began: Timestamp) -> bool {
        let alike = self.breakdowns.values().filter(|other| {
            other.cause.is_like(cause)
                && (other.since.as_second() - began.as_second()).abs() <= TOGETHER
        });
        let first: Vec<&Breakdown> = alike.take(3).collect();
        first.len() == 3 || first.iter().filter(|it| it.namespace == namespace).count() == 2
    }

    pub fn forget(&mut self, uid: &str) {
        self.entries.remove(uid);
        self.breakdowns.remove(uid);
    }
}
