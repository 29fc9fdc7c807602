//! Plays one timeline to a watcher or to a `plimsoll wait`, and notes what it makes of each second.

use std::collections::HashMap;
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
    pub timeline: Timeline,
    /// The name of the workload that is looked at.
    pub workload: &'static str,
    pub viewer: Viewer,
    pub policy: Policy,
    /// The viewer is started anew at each of these seconds after the deploy.
    pub restarts: Vec<i64>,
    /// The viewer is not running before this second.
    pub starts_at: i64,
    pub may_read_logs: bool,
    /// The seconds between two looks.
    pub pace: usize,
}

/// What the viewer made of the deploy. Times are in seconds after the deploy.
#[derive(Debug, Default)]
pub struct Course {
    /// When it was first due to be ended, and its trouble then.
    pub ended: Option<(i64, Problem)>,
    pub problems: Vec<(i64, Problem)>,
    pub is_complete: bool,
    /// What the Diagnosis was, after each write.
    pub written: Vec<DiagnosisStatus>,
    pub logs_read: usize,
}

/// The cluster as the API server has it.
#[derive(Default)]
struct Cluster {
    objects: HashMap<String, Value>,
    logs: HashMap<String, String>,
}

struct Process {
    cache: WorkloadCache,
    timer: Option<Timer>,
    is_new: bool,
    started: Timestamp,
}

fn key(object: &Value) -> String {
    let meta = &object["metadata"];
    format!("{}/{}/{}", object["kind"], meta["namespace"], meta["name"])
}

impl Process {
    fn start(cluster: &Cluster, clock: Clock) -> Self {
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

impl Cluster {
    fn take(&mut self, step: &Step, process: Option<&Process>) {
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
            timeline,
            workload: "app",
            viewer: Viewer::Watcher,
            policy: Policy::default(),
            restarts: Vec::new(),
            starts_at: i64::MIN,
            may_read_logs: true,
            pace: 1,
        }
    }

    pub fn changing(mut self, change: impl FnOnce(Timeline) -> Timeline) -> Self {
        self.timeline = change(self.timeline);
        self
    }

    pub fn seen_by(&self, viewer: Viewer) -> Self {
        Self {
            viewer,
            ..self.clone()
        }
    }

    pub fn run(&self) -> Course {
        let (steps, deploy) = (&self.timeline.steps, self.timeline.time_of("deploy"));
        let seconds = |at: Timestamp| at.duration_since(deploy).as_secs();
        let (first, last) = (
            seconds(steps[0].0) - 1,
            seconds(self.timeline.time_of("end")),
        );
        let time = Arc::new(Mutex::new(steps[0].0));
        let hand = time.clone();
        let clock = Clock::new(move || *hand.lock());
        let (mut cluster, mut course) = (Cluster::default(), Course::default());
        let (mut process, mut steps) = (None, steps.iter().peekable());
        let mut restarts = self.restarts.clone();
        for second in (first..=last).step_by(self.pace) {
            let now = deploy + SignedDuration::from_secs(second);
            while let Some((at, step)) = steps.next_if(|(at, _)| *at <= now) {
                *time.lock() = *at;
                cluster.take(step, process.as_ref());
            }
            *time.lock() = now;
            if restarts.extract_if(.., |at| *at <= second).count() > 0 {
                process = None;
            }
            if second >= self.starts_at {
                let process =
                    process.get_or_insert_with(|| Process::start(&cluster, clock.clone()));
                self.look(process, &mut cluster, &mut course, second);
            }
        }
        course
    }

    fn look(&self, process: &mut Process, cluster: &mut Cluster, course: &mut Course, second: i64) {
        let cache = &process.cache;
        cache.cluster.index();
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
            let stored = stored.filter_map(|it| StoredRevision::of(it.clone(), &workload.meta.uid));
            cache.lookups.note_revisions(workload, stored.collect());
            assessment = self.assess(cache, &group);
        }
        process.timer = advance(
            process.timer,
            &mut assessment,
            Some(self.terms(process)),
            now,
        );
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
            if let Some(text) = text.map(|text| {
                if self.may_read_logs {
                    text.as_str()
                } else {
                    ""
                }
            }) {
                let kept = self.policy.diagnose.log_lines.0.into();
                cache
                    .lookups
                    .note_log(group.subject(), Log::new(source, text, text, kept, now));
                course.logs_read += 1;
                assessment = self.assess(cache, &group);
                process.timer = advance(
                    process.timer,
                    &mut assessment,
                    Some(self.terms(process)),
                    now,
                );
            }
        }
        if self.viewer == Viewer::Watcher {
            store_diagnosis(&group, &assessment, process, cluster, course);
        }
        course.is_complete = group
            .workload
            .as_deref()
            .is_some_and(|workload| workload.is_complete());
        if let Some(problem) = assessment.problem.filter(|_| second >= 0) {
            if problem.decision.is_due && !assessment.done {
                course.ended.get_or_insert((second, problem.clone()));
            }
            course.problems.push((second, problem));
        }
    }

    fn assess(&self, cache: &WorkloadCache, group: &PodGroup) -> Assessment {
        cache.assess(group, &cache.node_news(&self.policy), &self.policy)
    }

    fn terms(&self, process: &Process) -> Terms<'_> {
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
    process: &Process,
    cluster: &mut Cluster,
    course: &mut Course,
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
    cluster.take(&Step::Put(diagnosis), Some(process));
    course.written.push(status);
}

/// All that a user is told of a trouble.
pub fn told(problem: &Problem) -> String {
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

impl Course {
    /// Each change in what was told, for the message of a test that fails.
    pub fn story(&self) -> String {
        let mut lines: Vec<(i64, String)> = self
            .problems
            .iter()
            .map(|(at, it)| (*at, told(it)))
            .collect();
        lines.dedup_by(|later, earlier| later.1 == earlier.1);
        lines
            .iter()
            .map(|(at, line)| format!("{at} s: {line}\n"))
            .collect()
    }

    /// At some moment, the trouble was told with all these words.
    #[track_caller]
    pub fn tells(&self, words: &[&str]) -> &Self {
        let has_all = |text: String| words.iter().all(|word| text.contains(word));
        assert!(
            self.problems.iter().any(|(_, it)| has_all(told(it))),
            "never told {words:?}:\n{}",
            self.story()
        );
        self
    }

    #[track_caller]
    pub fn is_not_ended(&self) -> &Self {
        let at = self.ended.as_ref().map(|(at, _)| at);
        assert!(at.is_none(), "ended at {at:?}:\n{}", self.story());
        self
    }

    /// Gives the second at which it was ended, with all these words.
    #[track_caller]
    pub fn is_ended(&self, words: &[&str]) -> i64 {
        let Some((at, problem)) = &self.ended else {
            panic!("not ended:\n{}", self.story());
        };
        let text = told(problem);
        assert!(
            words.iter().all(|word| text.contains(word)),
            "{words:?} are not all in: {text}"
        );
        *at
    }
}
