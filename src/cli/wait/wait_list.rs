//! All the workloads that are waited for, and one look at each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use jiff::Timestamp;
use kube::Client;
use serde_json::Value;

use super::awaited::{Awaited, Limits, WaitState};
use super::failures::Failures;
use super::other_kinds::OtherKindSnapshot;
use super::scopes::Scopes;
use super::select::{TargetRole, Targets};
use super::snapshot::{self, Snapshot};
use super::streams::Streams;
use super::ticker::Ticker;
use crate::cache::Health;
use crate::cli::exit::Exit;
use crate::cli::output::{self, Format};
use crate::cli::targets::{Target, View};
use crate::client::owners::Owners;
use crate::client::{self, ApiFailure, Object};
use crate::model::Str;
use crate::policy::USUAL_PATIENCE;

/// The time between looks.
pub const TICK: Duration = Duration::from_millis(100);
/// How often an object of another kind, which is in no cache, is read.
const BETWEEN_READS: Duration = Duration::from_secs(1);
/// The longest that a cache may trail what a command has just written.
const CATCHING_UP: Duration = Duration::from_secs(10);
/// The least time that Helm is given to get from one thing to the next.
const BETWEEN_STEPS: Duration = Duration::from_secs(15);

/// Tells what a deploy that is under way has changed, beyond what has a new edition.
#[derive(Clone, Copy, PartialEq)]
pub struct Changes {
    /// When Helm began the revision, if it is known to be at work on one.
    pub since: Option<Timestamp>,
    pub has_every_hook: bool,
    /// Someone else runs Helm, so it may have changed workloads before the wait began.
    pub is_joined_late: bool,
}

pub struct WaitList {
    client: Client,
    limits: Limits,
    pub format: Format,
    pub ticker: Option<Ticker>,
    /// `None` with `--logs=false`.
    streams: Option<Streams>,
    failures: Failures,
    scopes: Scopes,
    owners: Owners,
    awaited: BTreeMap<Target, Awaited>,
    /// The last sight of each object of another kind, and when; `None` if it is absent.
    others: HashMap<String, (Option<Snapshot>, Instant)>,
    started: Timestamp,
    /// When the wait began, or the deploy last changed something. Earlier attempts are not judged.
    last_change: Timestamp,
    was_connected: bool,
    /// When the deploy last showed that it has more to apply, and what was known of it then.
    last_step: (Instant, Option<Changes>),
}

impl WaitList {
    pub fn new(client: &Client, limits: Limits, format: Format, streams: Option<Streams>) -> Self {
        Self {
            client: client.clone(),
            limits,
            format,
            ticker: None,
            streams,
            failures: Failures::default(),
            last_change: Timestamp::now(),
            scopes: Scopes::default(),
            owners: Owners::new(client.clone()),
            awaited: BTreeMap::new(),
            others: HashMap::new(),
            started: Timestamp::now(),
            was_connected: true,
            last_step: (Instant::now(), None),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Awaited> {
        self.awaited.values()
    }

    pub fn is_empty(&self) -> bool {
        self.awaited.is_empty()
    }

    /// For a change that shows in no target, or may have been made unseen.
    pub fn note_change(&mut self) {
        self.last_change = Timestamp::now();
    }

    pub async fn cover(&mut self, namespaces: BTreeSet<&str>) -> anyhow::Result<()> {
        self.scopes.cover(&self.client, namespaces).await
    }

    pub async fn sleep(&mut self, pause: Duration) -> anyhow::Result<()> {
        self.scopes.tasks.sleep(pause).await
    }

    fn object(&self, target: &Target) -> Object {
        match &target.other {
            Some(kind) => kind.object(&self.client, &target.namespace, &target.name),
            None => Object::new(
                client::workloads(&self.client, target.kind, &target.namespace),
                &target.name,
            ),
        }
    }

    /// Takes the targets of a deploy that is under way, which need not exist yet.
    pub async fn take(&mut self, targets: Targets) -> anyhow::Result<()> {
        self.cover(
            targets
                .keys()
                .map(|target| target.namespace.as_str())
                .collect(),
        )
        .await?;
        self.awaited.retain(|target, awaited| {
            targets.contains_key(target) || awaited.role == TargetRole::Hook
        });
        for (target, role) in targets {
            if target.other.is_some()
                && !self.awaited.contains_key(&target)
                && let Ok(meta) = self.object(&target).metadata().await
            {
                self.scopes
                    .earlier
                    .insert(format!("{}/{}", meta.uid, meta.generation));
            }
            self.awaited
                .entry(target.clone())
                .or_insert_with(|| Awaited::new(target, role));
        }
        Ok(())
    }

    /// Takes the targets as they are once all is applied. The hooks are over by then.
    pub async fn take_final(
        &mut self,
        mut targets: Targets,
        follows_command: bool,
    ) -> anyhow::Result<()> {
        targets.retain(|_, role| *role != TargetRole::Hook);
        self.cover(
            targets
                .keys()
                .map(|target| target.namespace.as_str())
                .collect(),
        )
        .await?;
        let (mut earlier, deadline) = (
            std::mem::take(&mut self.awaited),
            Instant::now() + CATCHING_UP,
        );
        let is_up_to_date = !follows_command && earlier.is_empty();
        self.others.clear();
        for (target, role) in targets {
            let cache = self
                .scopes
                .of(&target.namespace)
                .context("its namespace is not watched")?;
            let awaited = earlier
                .remove(&target)
                .unwrap_or_else(|| Awaited::new(target.clone(), role));
            let exists = match target.group(cache) {
                Some(_) if is_up_to_date => Ok(true),
                _ => self.catch_up(&target, deadline).await,
            };
            match exists.map(|exists| exists || self.scopes.finished_job(&target).is_some()) {
                Ok(true) => drop(self.awaited.insert(target, awaited)),
                Ok(false) if role < TargetRole::Listed || awaited.state == WaitState::Done => {}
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

    /// Waits until the cache has what the API server has now. Tells whether the target exists.
    async fn catch_up(&self, target: &Target, deadline: Instant) -> kube::Result<bool> {
        let Some(object) = self.object(target).get_opt::<Value>().await? else {
            return Ok(false);
        };
        let meta = &object["metadata"];
        let is_seen = || {
            let group = self
                .scopes
                .of(&target.namespace)
                .and_then(|cache| target.group(cache));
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

    /// Looks at every target, and shows what is new. With `changes`, only what a deploy has changed is judged.
    pub async fn look(&mut self, changes: Option<Changes>) {
        let (is_connected, mut awaited) = (
            self.scopes.are_connected(),
            std::mem::take(&mut self.awaited),
        );
        let (mut others, mut ticker) = (std::mem::take(&mut self.others), self.ticker.take());
        let mut interject = |say: &dyn Fn()| {
            ticker.iter_mut().for_each(Ticker::clear);
            say();
        };
        if std::mem::replace(&mut self.was_connected, is_connected) != is_connected {
            let note = if is_connected {
                "connected again"
            } else {
                "the connection to the cluster is lost; still waiting"
            };
            interject(&|| output::note(note));
        }
        let is_hook_running = awaited.values().any(|each| {
            each.role == TargetRole::Hook && each.is_seen && each.state != WaitState::Done
        });
        if changes != self.last_step.1 {
            self.note_change();
        }
        if changes != self.last_step.1 || is_hook_running || !is_connected {
            self.last_step = (Instant::now(), changes);
        }
        let views: HashMap<&Str, View<'_>> = self
            .scopes
            .caches
            .iter()
            .map(|(scope, cache)| (scope, View::of(cache)))
            .collect();
        for each in awaited.values_mut() {
            let view = views
                .get(&each.target.namespace)
                .or(views.get(&Str::default()));
            if let Some(view) = view.filter(|_| is_connected) {
                let has_changed = self.advance(each, view, changes, &mut others).await;
                if has_changed && changes.is_some() {
                    self.last_change = Timestamp::now();
                }
                self.failures.note(&self.client, each).await;
                if let Some(streams) = &mut self.streams {
                    streams.follow(each, view.cache).await;
                }
            } else {
                each.lose_contact();
            }
            let line = each.line();
            if each.is_seen && line != each.shown && !each.has_failed() {
                interject(&|| each.show(self.format, None));
                each.shown = line;
            }
        }
        if let Some(ticker) = &mut ticker {
            let pending = awaited
                .values()
                .filter(|each| each.state != WaitState::Done);
            ticker.show(
                awaited.len(),
                &Vec::from_iter(pending.map(|each| each.target.to_string())),
            );
        }
        (self.awaited, self.others, self.ticker) = (awaited, others, ticker);
    }

    /// Tells whether the target has a new edition, or is a hook that has just finished.
    async fn advance(
        &self,
        each: &mut Awaited,
        view: &View<'_>,
        changes: Option<Changes>,
        others: &mut HashMap<String, (Option<Snapshot>, Instant)>,
    ) -> bool {
        let Ok(snapshot) = self.see(each, view, others).await else {
            each.lose_contact();
            return false;
        };
        let is_judged = |changes| {
            snapshot
                .as_ref()
                .is_some_and(|snapshot| self.is_part_of(changes, each.role, snapshot))
        };
        if !changes.is_none_or(is_judged) {
            each.set_aside();
            return false;
        }
        let (now, labels) = (
            view.cache.now(),
            view.cache.cluster.namespace_labels(&each.target.namespace),
        );
        let policy = view.policy.diagnose_in(&labels);
        let policy = view
            .cache
            .is_fresh(Health::is_forbidden)
            .then_some(&*policy);
        let (seen_revision, was_done) = (each.seen_revision.clone(), each.state == WaitState::Done);
        each.advance(snapshot, &self.limits, policy, self.last_change, now);
        (each.seen_revision != seen_revision && !self.scopes.earlier.contains(&each.seen_revision))
            || (each.role == TargetRole::Hook && each.state == WaitState::Done && !was_done)
    }

    /// What is broken already may be just what the deploy is about to mend. So it counts only once Helm has
    /// had nothing else to do for a while, and can only be waiting for it.
    fn is_part_of(&self, changes: Changes, role: TargetRole, snapshot: &Snapshot) -> bool {
        let is_changed = !self.scopes.earlier.contains(&snapshot.seen_revision)
            || changes.since.is_some_and(|since| snapshot.made > since);
        // Times are whole seconds, and Helm often applies a release within the second of its record.
        let is_as_old = changes.since == Some(snapshot.made);
        if role == TargetRole::Hook {
            return is_changed || changes.has_every_hook || is_as_old;
        }
        is_changed
            || (is_as_old && changes.is_joined_late)
            || (changes.since.is_some()
                && self.last_step.0.elapsed()
                    > self
                        .limits
                        .grace
                        .unwrap_or(USUAL_PATIENCE)
                        .std()
                        .max(BETWEEN_STEPS))
    }

    async fn see(
        &self,
        each: &Awaited,
        view: &View<'_>,
        others: &mut HashMap<String, (Option<Snapshot>, Instant)>,
    ) -> kube::Result<Option<Snapshot>> {
        let Some(kind) = &each.target.other else {
            let group = each.target.group(view.cache);
            return Ok(
                match group.or_else(|| self.scopes.finished_job(&each.target)) {
                    Some(group) => Some(snapshot::of_group(&self.client, view, &group).await),
                    None => None,
                },
            );
        };
        let object = self.object(&each.target);
        if let Some((snapshot, _)) = others
            .get(&object.path())
            .filter(|(_, at)| at.elapsed() < BETWEEN_READS)
        {
            return Ok(snapshot.clone());
        }
        let look = OtherKindSnapshot {
            client: &self.client,
            view,
            owners: &self.owners,
            started: self.started,
            may_be_silent: each.role != TargetRole::Named,
        };
        let snapshot = match object.get_opt().await? {
            Some(found) => Some(look.at(kind, &found).await),
            None => None,
        };
        others.insert(object.path(), (snapshot.clone(), Instant::now()));
        Ok(snapshot)
    }

    /// Shows why the wait ends as it does.
    pub async fn conclude(&mut self, exit: Exit) {
        for each in self.awaited.values_mut().filter(|each| each.is_seen) {
            if exit == Exit::TimedOut && each.state != WaitState::Done {
                each.state = WaitState::TimedOut;
            }
        }
        self.explain(|each| each.has_failed() || each.state == WaitState::TimedOut)
            .await;
        if self.all().any(|each| each.state == WaitState::Deleted) {
            self.failures.show_the_rest(self.format);
        }
    }

    /// Shows what is or was wrong, for a deploy that its own tool has given up on.
    pub async fn show_problems(&mut self) {
        self.explain(|each| {
            each.has_failed()
                || (each.state != WaitState::Done && each.assessment.problem.is_some())
        })
        .await;
        self.failures.show_the_rest(self.format);
    }

    async fn explain(&mut self, is_wanted: fn(&Awaited) -> bool) {
        self.ticker = None;
        if let Some(streams) = &mut self.streams {
            streams.drain().await;
        }
        for each in self
            .awaited
            .values()
            .filter(|each| each.is_seen && is_wanted(each))
        {
            self.failures.explain(&self.client, each, self.format).await;
        }
    }
}
