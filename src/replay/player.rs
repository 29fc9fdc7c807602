//! Plays one timeline to a watcher or to a `plimsoll wait`, and collects what it reports and decides.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testbed::timeline::{Step, Timeline};

use crate::cache::offline;
use crate::diagnose::ending::{Terms, Timer, Waiter, advance};
use crate::diagnose::log::Log;
use crate::diagnose::record::{self, Observation};
use crate::diagnose::revision::stored::StoredRevision;
use crate::diagnose::{Assessment, PodGroup, Problem};
use crate::model::api::diagnosis::DiagnosisStatus;
use crate::model::api::patience::Patience;
use crate::model::clock::Clock;
use crate::model::duration::Duration;
use crate::model::workload::Kind;
use crate::policy::Policy;
use crate::state::WorkloadCache;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Viewer {
    Watcher,
    /// With its `--grace`, in seconds.
    Wait(Option<i64>),
}

#[derive(Clone)]
pub struct Replay {
    pub timeline: Rc<Timeline>,
    /// The name of the workload that is assessed.
    pub workload: &'static str,
    pub viewer: Viewer,
    pub policy: Policy,
    /// The viewer is restarted at each of these seconds after the deploy.
    pub restarts: Vec<i64>,
    /// The viewer is not running before this second.
    pub starts_at: i64,
    pub may_read_logs: bool,
    /// The seconds between assessments while nothing changes and no ending is due. It is 1 with `FULL=1`.
    pub idle_interval: i64,
}

/// What the viewer reported and decided. Times are in seconds after the deploy.
#[derive(Debug, Default)]
pub struct Playback {
    /// When the deploy was first due to be ended, and its problem at that time.
    pub ended: Option<(i64, Problem)>,
    pub problems: Vec<(i64, Problem)>,
    pub is_complete: bool,
    /// The status of the Diagnosis after each write.
    pub written: Vec<DiagnosisStatus>,
    pub logs_read: usize,
}

/// The cluster as the API server has it.
#[derive(Default)]
struct StoredObjects {
    objects: HashMap<String, Value>,
    logs: HashMap<String, String>,
}

/// The state of a viewer, which a restart loses.
struct ViewerState {
    cache: WorkloadCache,
    timer: Option<Timer>,
    is_new: bool,
    started: Timestamp,
}

fn key(object: &Value) -> String {
    let meta = &object["metadata"];
    format!("{}/{}/{}", object["kind"], meta["namespace"], meta["name"])
}

/// Indexing the nodes' capacity is slow, and the most frequent kinds have no part in it.
fn may_change_capacity(step: &Step) -> bool {
    let (Step::Put(object) | Step::Delete(object)) = step else {
        return false;
    };
    let frequent = ["Pod", "Event", "ReplicaSet", "Deployment"];
    !frequent.iter().any(|kind| object["kind"] == *kind)
}

impl ViewerState {
    fn start(cluster: &StoredObjects, clock: Clock) -> Self {
        let cache = WorkloadCache::new("plimsoll", &[], clock);
        for object in cluster.objects.values() {
            offline::apply(cache.stores(), "plimsoll", object).unwrap();
        }
        offline::declare_complete(cache.stores(), |_| true);
        Self {
            started: cache.now(),
            cache,
            timer: None,
            is_new: true,
        }
    }
}

impl StoredObjects {
    fn apply(&mut self, step: &Step, process: Option<&ViewerState>) {
        let stores = process.map(|process| process.cache.stores());
        match step {
            Step::Put(object) => {
                self.objects.insert(key(object), object.clone());
                stores.inspect(|stores| offline::apply(stores, "plimsoll", object).unwrap());
            }
            Step::Delete(object) => {
                self.objects.remove(&key(object));
                stores.inspect(|stores| offline::delete(stores, object));
            }
            Step::Log { run, text } => drop(self.logs.insert(run.clone(), text.clone())),
            Step::Mark(_) => {}
        }
    }
}

impl Replay {
    pub fn of(name: &str) -> Self {
        Self::new(Timeline::load(name))
    }

    pub fn new(timeline: Timeline) -> Self {
        Self {
            timeline: Rc::new(timeline),
            workload: "app",
            viewer: Viewer::Watcher,
            policy: Policy::default(),
            restarts: Vec::new(),
            starts_at: i64::MIN,
            may_read_logs: true,
            idle_interval: testbed::times(5, 1) as i64,
        }
    }

    pub fn changing(mut self, change: impl FnOnce(Timeline) -> Timeline) -> Self {
        self.timeline = Rc::new(change(Rc::unwrap_or_clone(self.timeline)));
        self
    }

    pub fn with_patience(mut self, seconds: i64) -> Self {
        self.policy.diagnose.patience.update = Patience::For(Duration::seconds(seconds));
        self
    }

    pub fn seen_by(&self, viewer: Viewer) -> Self {
        Self {
            viewer,
            ..self.clone()
        }
    }

    /// Plays the whole timeline.
    pub fn run(&self) -> Playback {
        self.play_until(|_| false)
    }

    /// Plays until the deploy is ended, asserts that the reason has all these words, and returns the second.
    #[track_caller]
    pub fn is_ended(&self, words: &[&str]) -> i64 {
        self.play_until(|it| it.ended.is_some()).is_ended(words)
    }

    fn play_until(&self, is_over: fn(&Playback) -> bool) -> Playback {
        let (steps, deploy) = (&self.timeline.steps, self.timeline.time_of("deploy"));
        let seconds = |at: Timestamp| at.duration_since(deploy).as_secs();
        let (first, last) = (
            seconds(steps[0].0) - 1,
            seconds(self.timeline.time_of("end")),
        );
        let time = Arc::new(Mutex::new(steps[0].0));
        let shared_time = time.clone();
        let clock = Clock::new(move || *shared_time.lock());
        let (mut cluster, mut playback) = (StoredObjects::default(), Playback::default());
        let (mut process, mut steps) = (None, steps.iter().peekable());
        let mut restarts = self.restarts.clone();
        for second in first..=last {
            let now = deploy + SignedDuration::from_secs(second);
            let (mut has_changed, mut needs_index) = (false, false);
            while let Some((at, step)) = steps.next_if(|(at, _)| *at <= now) {
                *time.lock() = *at;
                cluster.apply(step, process.as_ref());
                has_changed = true;
                needs_index |= may_change_capacity(step);
            }
            *time.lock() = now;
            if restarts.extract_if(.., |at| *at <= second).count() > 0 {
                process = None;
            }
            if second < self.starts_at {
                continue;
            }
            let process =
                process.get_or_insert_with(|| ViewerState::start(&cluster, clock.clone()));
            has_changed |= process.is_new;
            if needs_index || process.is_new || second % 60 == 0 {
                process.cache.cluster.index();
            }
            let ends_at = playback
                .problems
                .last()
                .and_then(|(_, it)| it.decision.ends_at);
            let may_end = playback.ended.is_none() && ends_at.is_some_and(|at| at <= now);
            if has_changed || may_end || second % self.idle_interval == 0 {
                self.look(process, &mut cluster, &mut playback, second);
            }
            if is_over(&playback) {
                break;
            }
        }
        playback
    }

    fn look(
        &self,
        process: &mut ViewerState,
        cluster: &mut StoredObjects,
        playback: &mut Playback,
        second: i64,
    ) {
        let cache = &process.cache;
        cache.take_changed();
        let mut groups = cache
            .group_uids()
            .into_iter()
            .filter_map(|uid| cache.group(&uid));
        let Some(group) =
            groups.find(|it| it.reference.name == self.workload && it.kind() != Kind::Pod)
        else {
            return;
        };
        let (mut assessment, now) = (self.assess(cache, &group), cache.now());
        let is_taking_over = std::mem::take(&mut process.is_new) && self.viewer == Viewer::Watcher;
        if is_taking_over {
            process.timer = cache.recall_timer(&group, &assessment);
        }
        if assessment
            .problem
            .as_ref()
            .is_some_and(|it| it.has_unread_revisions)
        {
            let workload = group.workload.as_deref().unwrap();
            let stored = cluster.objects.values().filter(|it| it["kind"] != "Pod");
            let stored = stored.filter_map(|it| StoredRevision::of(it.clone()));
            let stored =
                stored.filter_map(|(owner, it)| (owner == workload.meta.uid).then_some(it));
            cache.lookups.note_revisions(workload, stored.collect());
            assessment = self.assess(cache, &group);
        }
        let terms = Some(self.terms(process));
        process.timer = advance(process.timer, &mut assessment, terms, now);
        if let Some(problem) = assessment
            .problem
            .as_ref()
            .filter(|it| it.decision.needs_log)
        {
            let source = problem.log_source.as_ref().unwrap();
            let run = source.ended_runs - i32::from(!source.is_running);
            let text = cluster
                .logs
                .get(&format!("{}/{}/{run}", source.pod, source.container));
            // The recorder reads a log a moment after the run has ended.
            if let Some(text) = text {
                let text = if self.may_read_logs { text } else { "" };
                let kept = self.policy.diagnose.log_lines.0.into();
                cache
                    .lookups
                    .note_log(group.subject(), Log::new(source, text, text, kept, now));
                playback.logs_read += 1;
                assessment = self.assess(cache, &group);
                process.timer = advance(process.timer, &mut assessment, terms, now);
            }
        }
        if self.viewer == Viewer::Watcher {
            store_diagnosis(&group, &assessment, process, cluster, playback);
        }
        playback.is_complete = group
            .workload
            .as_deref()
            .is_some_and(|workload| workload.is_complete());
        if let Some(problem) = assessment.problem.filter(|_| second >= 0) {
            if problem.decision.is_due && !assessment.done {
                playback.ended.get_or_insert((second, problem.clone()));
            }
            playback.problems.push((second, problem));
        }
    }

    fn assess(&self, cache: &WorkloadCache, group: &PodGroup) -> Assessment {
        cache.assess(group, &cache.node_news(&self.policy), &self.policy)
    }

    fn terms(&self, process: &ViewerState) -> Terms<'_> {
        match self.viewer {
            Viewer::Watcher => Terms::Watcher(&self.policy.diagnose),
            Viewer::Wait(grace) => {
                let (grace, since) = (grace.map(Duration::seconds), process.started);
                Terms::Wait(&self.policy.diagnose, Waiter { grace, since })
            }
        }
    }
}

fn store_diagnosis(
    group: &PodGroup,
    assessment: &Assessment,
    process: &ViewerState,
    cluster: &mut StoredObjects,
    playback: &mut Playback,
) {
    let (mut seen, now) = (Observation::default(), process.cache.now());
    seen.include(
        assessment.problem.as_ref(),
        (!assessment.serving).then_some(now),
    );
    let stored = process.cache.recorded(&group.namespace, &group.reference);
    let (record::RecordStep::Change(status)
    | record::RecordStep::Evidence(status)
    | record::RecordStep::Refresh(status)) = record::next(stored.as_ref(), &seen, now)
    else {
        return;
    };
    let metadata = json!({
        "name": record::object_name(&group.reference),
        "namespace": group.namespace,
        "ownerReferences": [{"uid": group.reference.uid}],
    });
    let diagnosis = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "Diagnosis", "metadata": metadata, "status": status});
    cluster.apply(&Step::Put(diagnosis), Some(process));
    playback.written.push(status);
}

/// Everything that a user is told about a problem, on one line.
pub fn describe(problem: &Problem) -> String {
    let (decision, outlook) = (&problem.decision, problem.outlook());
    format!(
        "{} {} {} {}: {}. Not ended because {}",
        problem.impact,
        problem.cause,
        outlook
            .map(|outlook| outlook.to_string())
            .unwrap_or_default(),
        problem.awaiting().unwrap_or_default(),
        problem.advice(),
        decision.not_ended_because.as_deref().unwrap_or_default(),
    )
}

impl Playback {
    /// Each change in what was reported, for the message of a test that fails.
    pub fn history(&self) -> String {
        let mut lines: Vec<(i64, String)> = self
            .problems
            .iter()
            .map(|(at, it)| (*at, describe(it)))
            .collect();
        lines.dedup_by(|later, earlier| later.1 == earlier.1);
        lines
            .iter()
            .map(|(at, line)| format!("{at} s: {line}\n"))
            .collect()
    }

    /// Asserts that a problem was reported with all these words at some moment.
    #[track_caller]
    pub fn reports(&self, words: &[&str]) -> &Self {
        let has_all = |text: String| words.iter().all(|word| text.contains(word));
        assert!(
            self.problems.iter().any(|(_, it)| has_all(describe(it))),
            "never reported {words:?}:\n{}",
            self.history()
        );
        self
    }

    #[track_caller]
    pub fn is_not_ended(&self) -> &Self {
        let at = self.ended.as_ref().map(|(at, _)| at);
        assert!(at.is_none(), "ended at {at:?}:\n{}", self.history());
        self
    }

    /// Asserts that the deploy was ended with all these words, and returns the second.
    #[track_caller]
    pub fn is_ended(&self, words: &[&str]) -> i64 {
        let Some((at, problem)) = &self.ended else {
            panic!("not ended:\n{}", self.history());
        };
        let text = describe(problem);
        assert!(
            words.iter().all(|word| text.contains(word)),
            "{words:?} are not all in: {text}"
        );
        *at
    }
}
