//! The list of workloads that are being waited for, and the poll that updates them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use jiff::Timestamp;
use kube::Client;
use serde_json::Value;

use super::caches::NamespaceCaches;
use super::entry::{Limits, WaitEntry, WaitState};
use super::failures::Failures;
use super::log_streams::LogStreams;
use super::other_kinds::OtherKindReader;
use super::select::Targets;
use super::snapshot::{self, Snapshot};
use super::status_line::StatusLine;
use crate::cache::Health;
use crate::cli::exit::Exit;
use crate::cli::output::{self, Format};
use crate::cli::targets::{Target, TargetRole, View};
use crate::client::owners::Owners;
use crate::client::{self, ApiFailure, Object};
use crate::model::Str;
use crate::model::clock::Clock;
use crate::policy::USUAL_PATIENCE;
use crate::state::WorkloadCache;

/// The time between polls.
pub const TICK: Duration = Duration::from_millis(100);
/// How often an object of another kind is read, since no cache holds it.
const BETWEEN_READS: Duration = Duration::from_secs(1);
/// How long to wait for a cache to see what the command has just written.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);
/// The least time that Helm is given between two steps, such as a hook and the workloads.
const BETWEEN_STEPS: Duration = Duration::from_secs(15);

/// What is known of a running deploy, from which `is_part_of` decides which workloads it has changed.
#[derive(Clone, Copy, PartialEq)]
pub struct DeployProgress {
    /// When Helm began the revision that it is working on, if that is known.
    pub since: Option<Timestamp>,
    /// Every running hook is taken to belong to this deploy.
    pub has_every_hook: bool,
    /// Someone else runs Helm, so it may have changed workloads before the wait began.
    pub is_joined_late: bool,
}

/// The last snapshot of each object of another kind (`None` if it is absent), and when it was taken.
type RecentReads = HashMap<String, (Option<Snapshot>, Instant)>;

fn namespaces(targets: &Targets) -> BTreeSet<&str> {
    targets.keys().map(|target| &*target.namespace).collect()
}

pub struct WaitList {
    client: Client,
    pub clock: Clock,
    limits: Limits,
    pub format: Format,
    pub status_line: Option<StatusLine>,
    /// `None` with `--logs=false`.
    streams: Option<LogStreams>,
    failures: Failures,
    caches: NamespaceCaches,
    owners: Owners,
    entries: BTreeMap<Target, WaitEntry>,
    others: RecentReads,
    started: Timestamp,
    /// When the wait began, or the deploy last changed something. Earlier attempts are not judged.
    last_change: Timestamp,
    was_connected: bool,
    /// When the deploy last showed that it has more to apply, and its progress at that time.
    last_step: (Instant, Option<DeployProgress>),
}

impl WaitList {
    pub fn new(
        client: &Client,
        limits: Limits,
        format: Format,
        streams: Option<LogStreams>,
        clock: Clock,
    ) -> Self {
        let started = clock.now();
        Self {
            clock,
            client: client.clone(),
            limits,
            format,
            status_line: None,
            streams,
            failures: Failures::new(client, format),
            last_change: started,
            caches: NamespaceCaches::default(),
            owners: Owners::new(client.clone()),
            entries: BTreeMap::new(),
            others: HashMap::new(),
            started,
            was_connected: true,
            last_step: (Instant::now(), None),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &WaitEntry> {
        self.entries.values()
    }

    pub fn cache_of(&self, namespace: &str) -> Option<&WorkloadCache> {
        self.caches.of(namespace)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Records that the deploy has just changed something. The start of a slow poll would be too early, so this reads
    /// the clock again.
    pub fn note_change(&mut self) {
        self.last_change = self.clock.now();
    }

    pub async fn cover(&mut self, namespaces: BTreeSet<&str>) -> anyhow::Result<()> {
        self.caches
            .cover(&self.client, &self.clock, namespaces)
            .await
    }

    pub async fn sleep(&mut self, pause: Duration) -> anyhow::Result<()> {
        self.caches.tasks.sleep(pause).await
    }

    fn object(&self, target: &Target) -> Object {
        let (namespace, name) = (&target.namespace, &target.name);
        match &target.other {
            Some(kind) => kind.object(&self.client, namespace, name),
            None => Object::new(
                client::workloads(&self.client, target.kind, namespace),
                name,
            ),
        }
    }

    /// Sets the targets while a deploy is running. They need not exist yet.
    pub async fn set_targets(&mut self, targets: Targets) -> anyhow::Result<()> {
        self.cover(namespaces(&targets)).await?;
        self.entries
            .retain(|target, entry| targets.contains_key(target) || entry.role == TargetRole::Hook);
        for (target, role) in targets {
            if target.other.is_some()
                && !self.entries.contains_key(&target)
                && let Ok(meta) = self.object(&target).metadata().await
            {
                self.caches.earlier.insert(snapshot::generation(&meta));
            }
            self.entries
                .entry(target.clone())
                .or_insert_with(|| WaitEntry::new(target, role));
        }
        Ok(())
    }

    /// Sets the targets once everything is applied. Hooks have finished by then, and are dropped.
    pub async fn set_final_targets(
        &mut self,
        mut targets: Targets,
        follows_command: bool,
    ) -> anyhow::Result<()> {
        targets.retain(|_, role| *role != TargetRole::Hook);
        self.cover(namespaces(&targets)).await?;
        let mut earlier = std::mem::take(&mut self.entries);
        let deadline = Instant::now() + CATCH_UP_TIMEOUT;
        let is_up_to_date = !follows_command && earlier.is_empty();
        self.others.clear();
        for (target, role) in targets {
            let cache = self
                .caches
                .of(&target.namespace)
                .context("a workload's namespace is not watched")?;
            let entry = earlier
                .remove(&target)
                .unwrap_or_else(|| WaitEntry::new(target.clone(), role));
            let exists = match target.group(cache) {
                Some(_) if is_up_to_date => Ok(true),
                _ => self.catch_up(&target, deadline).await,
            };
            match exists.map(|exists| exists || self.caches.finished_job(&target).is_some()) {
                Ok(true) => drop(self.entries.insert(target, entry)),
                Ok(false) if role < TargetRole::Listed || entry.state == WaitState::Done => {}
                Ok(false) if follows_command => output::note(&target.absence(cache)),
                Ok(false) => bail!(target.absence(cache)),
                Err(error)
                    if error.is_forbidden()
                        && target.other.is_some()
                        && role != TargetRole::Named =>
                {
                    output::note(&format!("{target} is not waited for: {}", error.describe()));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Waits until the cache has caught up with the API server for this target. Returns whether the target exists.
    async fn catch_up(&self, target: &Target, deadline: Instant) -> kube::Result<bool> {
        let Some(object) = self.object(target).get_opt::<Value>().await? else {
            return Ok(false);
        };
        let meta = &object["metadata"];
        let is_seen = || {
            let cache = self.caches.of(&target.namespace);
            let group = cache.and_then(|cache| target.group(cache));
            group.is_some_and(|group| {
                meta["uid"] == group.reference.uid.as_str()
                    && group.workload.is_none_or(|workload| {
                        Some(workload.meta.generation) >= meta["generation"].as_i64()
                    })
            })
        };
        while target.other.is_none() && !is_seen() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(true)
    }

    /// Updates every entry and prints what changed. With `progress`, only what the deploy has changed is judged.
    pub async fn poll(&mut self, progress: Option<DeployProgress>, now: Timestamp) {
        let is_connected = self.caches.are_connected();
        if std::mem::replace(&mut self.was_connected, is_connected) != is_connected {
            self.status_line.iter_mut().for_each(StatusLine::clear);
            output::note(if is_connected {
                "connected again"
            } else {
                "the connection to the cluster is lost; still waiting"
            });
        }
        let mut entries = std::mem::take(&mut self.entries);
        let mut others = std::mem::take(&mut self.others);
        let is_hook_running = entries.values().any(|entry| {
            entry.role == TargetRole::Hook && entry.is_seen && entry.state != WaitState::Done
        });
        if progress != self.last_step.1 {
            self.note_change();
        }
        if progress != self.last_step.1 || is_hook_running || !is_connected {
            self.last_step = (Instant::now(), progress);
        }
        let views: HashMap<&Str, View<'_>> = self
            .caches
            .by_namespace
            .iter()
            .map(|(scope, cache)| (scope, View::of(cache, now)))
            .collect();
        for entry in entries.values_mut() {
            let view = views
                .get(&entry.target.namespace)
                .or(views.get(&Str::default()));
            if let Some(view) = view.filter(|_| is_connected) {
                let has_changed = self.advance(entry, view, progress, &mut others).await;
                if has_changed && progress.is_some() {
                    self.last_change = self.clock.now();
                }
                self.failures.note(entry, now).await;
                if let Some(streams) = &mut self.streams {
                    streams.follow(entry, view.cache).await;
                }
            } else {
                entry.lose_contact();
            }
            let line = entry.line();
            if entry.is_seen && line != entry.shown && !entry.has_failed() {
                self.status_line.iter_mut().for_each(StatusLine::clear);
                entry.show(self.format, None, now);
                entry.shown = line;
            }
        }
        if let Some(status_line) = &mut self.status_line {
            let pending = entries.values().filter(|it| it.state != WaitState::Done);
            let pending = Vec::from_iter(pending.map(|it| it.target.to_string()));
            status_line.show(entries.len(), &pending, now);
        }
        (self.entries, self.others) = (entries, others);
    }

    /// Updates one entry. Returns whether it has a new revision, or is a hook that has just finished.
    async fn advance(
        &self,
        entry: &mut WaitEntry,
        view: &View<'_>,
        progress: Option<DeployProgress>,
        others: &mut RecentReads,
    ) -> bool {
        let Ok(snapshot) = self.take_snapshot(entry, view, others).await else {
            entry.lose_contact();
            return false;
        };
        let is_judged = |progress| match &snapshot {
            Some(snapshot) => self.is_part_of(progress, entry.role, snapshot),
            None => false,
        };
        if !progress.is_none_or(is_judged) {
            entry.stop_judging();
            return false;
        }
        let labels = view.cache.cluster.namespace_labels(&entry.target.namespace);
        let policy = view.policy.diagnose_in(&labels);
        let is_fresh = view.cache.is_fresh(Health::is_forbidden);
        let policy = is_fresh.then_some(&*policy);
        let (revision, was_done) = (entry.revision.clone(), entry.state == WaitState::Done);
        entry.advance(snapshot, &self.limits, policy, self.last_change, view.now);
        (entry.revision != revision && !self.caches.earlier.contains(&entry.revision))
            || (entry.role == TargetRole::Hook && entry.state == WaitState::Done && !was_done)
    }

    /// Whether a workload counts as part of the running deploy. The deploy may be about to fix one that was already
    /// broken, so an unchanged one counts only once Helm has been idle so long that it must be waiting for it.
    fn is_part_of(&self, progress: DeployProgress, role: TargetRole, snapshot: &Snapshot) -> bool {
        let is_changed = !self.caches.earlier.contains(&snapshot.revision)
            || progress.since.is_some_and(|since| snapshot.created > since);
        // Creation times are whole seconds, and Helm often applies a release in the same second as its record.
        let is_same_second = progress.since == Some(snapshot.created);
        if role == TargetRole::Hook {
            return is_changed || progress.has_every_hook || is_same_second;
        }
        let patience = self.limits.grace.unwrap_or(USUAL_PATIENCE).std();
        let is_idle = self.last_step.0.elapsed() > patience.max(BETWEEN_STEPS);
        is_changed
            || (is_same_second && progress.is_joined_late)
            || (progress.since.is_some() && is_idle)
    }

    async fn take_snapshot(
        &self,
        entry: &WaitEntry,
        view: &View<'_>,
        others: &mut RecentReads,
    ) -> kube::Result<Option<Snapshot>> {
        let Some(kind) = &entry.target.other else {
            let group = entry.target.group(view.cache);
            let Some(group) = group.or_else(|| self.caches.finished_job(&entry.target)) else {
                return Ok(None);
            };
            return Ok(Some(snapshot::of_group(&self.client, view, &group).await));
        };
        let object = self.object(&entry.target);
        if let Some((snapshot, at)) = others.get(&object.path())
            && at.elapsed() < BETWEEN_READS
        {
            return Ok(snapshot.clone());
        }
        let reader = OtherKindReader {
            client: &self.client,
            view,
            owners: &self.owners,
            started: self.started,
            needs_no_condition: entry.role != TargetRole::Named,
        };
        let snapshot = match object.get_opt().await? {
            Some(found) => Some(reader.snapshot(kind, &found).await),
            None => None,
        };
        others.insert(object.path(), (snapshot.clone(), Instant::now()));
        Ok(snapshot)
    }

    /// Prints why the wait ends.
    pub async fn conclude(&mut self, exit: Exit) {
        for entry in self.entries.values_mut().filter(|entry| entry.is_seen) {
            if exit == Exit::TimedOut && entry.state != WaitState::Done {
                entry.state = WaitState::TimedOut;
            }
        }
        self.explain(|entry| entry.has_failed() || entry.state == WaitState::TimedOut)
            .await;
        if self.all().any(|entry| entry.state == WaitState::Deleted) {
            self.failures.show_replaced(self.clock.now());
        }
    }

    /// Prints current and past problems, after the deploy tool has failed by itself.
    pub async fn show_problems(&mut self) {
        self.explain(|entry| {
            entry.has_failed()
                || (entry.state != WaitState::Done && entry.assessment.problem.is_some())
        })
        .await;
        self.failures.show_replaced(self.clock.now());
    }

    async fn explain(&mut self, is_wanted: fn(&WaitEntry) -> bool) {
        self.status_line = None;
        if let Some(streams) = &mut self.streams {
            streams.drain().await;
        }
        let now = self.clock.now();
        for entry in self.entries.values() {
            if entry.is_seen && is_wanted(entry) {
                self.failures.explain(entry, now).await;
            }
        }
    }
}
