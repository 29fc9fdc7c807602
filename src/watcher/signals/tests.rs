//! How signals change over time, with each patch applied as the API server would apply it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use testbed::objects::{Edit, deployment};

use super::plan::{DueDeploy, SignalPeriods, plan, withdraw};
use crate::diagnose::Problem;
use crate::diagnose::ending::conditions::{have_expired, is_left_behind};
use crate::model::api::cause::{Cause, Impact};
use crate::model::api::diagnosis::EndedRevision;
use crate::model::workload::{Kind, Workload};
use crate::policy::Diagnose;

const BY_HELM: &str = "metadata: {annotations: {meta.helm.sh/release-name: shop}}";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

struct Scene {
    object: Value,
    problem: Problem,
    periods: SignalPeriods,
    writes: usize,
    /// The seconds in which every write fails.
    refused: Range<i64>,
}

impl Scene {
    fn new(edit: &str) -> Self {
        let progress = "status: {conditions: [{type: Progressing, status: 'True', reason: ReplicaSetUpdated}]}";
        let fix = "read its log: kubectl logs api-1 -n shop -c app; or else".into();
        Self {
            object: deployment("api").with(progress).with(edit),
            problem: Problem::new(Impact::Blocked, Cause::CrashLoop, "it exits".into(), fix),
            periods: SignalPeriods::new(),
            writes: 0,
            refused: 0..0,
        }
    }

    fn workload(&self) -> Arc<Workload> {
        Arc::new(Workload::parse(Kind::Deployment, &self.object).unwrap())
    }

    fn due(&self) -> DueDeploy<'_> {
        DueDeploy {
            workload: self.workload(),
            problem: &self.problem,
            assessed_at: Default::default(),
            policy: Cow::Owned(Diagnose::default()),
            is_warn_mode: false,
        }
    }

    fn conditions(&mut self) -> &mut Vec<Value> {
        self.object["status"]["conditions"].as_array_mut().unwrap()
    }

    /// Runs one pass, and returns the first letter of each signal that is set afterwards.
    fn step(&mut self, second: i64, is_due: bool, has_other_rollouts: bool) -> String {
        self.problem.decision.is_due = is_due;
        let mut periods = std::mem::take(&mut self.periods);
        let mut due = vec![self.due()];
        due.retain(|due| due.is_live(&periods, at(second)));
        let signalled = vec![self.workload()];
        let has_others = &mut |_: &Workload| has_other_rollouts;
        let writes = plan(&due, signalled, &mut periods, has_others, at(second));
        self.periods = periods;
        for write in writes {
            if self.refused.contains(&second) {
                withdraw(&write.workload.meta.uid, &mut self.periods, at(second));
                continue;
            }
            self.writes += 1;
            for change in write.patch["status"]["conditions"].as_array().unwrap() {
                self.conditions().retain(|it| it["type"] != change["type"]);
                self.conditions()
                    .extend(change.get("status").map(|_| change.clone()));
            }
        }
        let conditions = &self.workload().status.conditions;
        let names = ["Stalled", "Progressing"].into_iter();
        names
            .filter(|it| conditions.set_by_plimsoll(it).is_some())
            .map(|it| &it[..1])
            .collect()
    }

    /// Lists each second at which the signals change, if other workloads are rolling out until second `settled`.
    fn changes(&mut self, settled: i64) -> String {
        let mut all = Vec::from_iter((0..900).map(|it| (it, self.step(it, true, it < settled))));
        all.dedup_by(|later, earlier| later.1 == earlier.1);
        let all = all
            .iter()
            .map(|(second, signals)| format!("{second}:{signals}"));
        Vec::from_iter(all).join(" ")
    }
}

#[test]
fn signals_are_set_once_until_15_s_after_the_rest_of_the_deploy_has_settled() {
    for (edit, settled, expected) in [
        ("{}", 0, "0:SP 15:"),
        (BY_HELM, 10, "0:SP 25:"),
        (BY_HELM, 100, "0:SP 15:S 100:SP 115:"),
        ("{}", 100, "0:SP 15: 100:SP 115:"),
        (BY_HELM, 9999, "0:SP 15:S 600:SP 615:"),
    ] {
        let changes = Scene::new(edit).changes(settled);
        assert_eq!(changes, expected, "{edit} {settled}");
    }
    let mut alone = Scene::new(BY_HELM);
    alone.changes(0);
    assert_eq!(
        (alone.step(901, true, true).as_str(), alone.writes),
        ("", 2)
    );
}

#[test]
fn writes_that_fail_delay_a_signal_and_never_cost_it_or_give_a_second_one() {
    for (refused, expected) in [(0..40, "0: 40:SP 55:"), (1..40, "0:SP 40:")] {
        let mut scene = Scene {
            refused,
            ..Scene::new("{}")
        };
        assert_eq!(scene.changes(0), expected);
    }
}

#[test]
fn a_further_attempt_sets_no_signal_and_removes_none_that_was_just_set() {
    let mut scene = Scene::new(BY_HELM);
    let steps = [(0, false), (1, true), (2, false), (20, false), (21, true)];
    assert_eq!(
        steps.map(|(second, is_due)| scene.step(second, is_due, true)),
        ["", "SP", "SP", "", "S"]
    );
}

#[test]
fn another_tools_condition_is_left_as_it_is() {
    let mut scene = Scene::new("status: {conditions: [{type: Stalled, status: 'True'}]}");
    assert_eq!((scene.changes(0).as_str(), scene.writes), ("0:", 0));
}

#[test]
fn a_signal_says_when_it_expires_and_is_never_valid_for_over_15_s() {
    let mut scene = Scene::new(BY_HELM);
    for second in 0..100 {
        scene.step(second, true, true);
        let expired = [1, 16].map(|later| have_expired(scene.conditions(), at(second + later)));
        assert_eq!(expired, [false, true], "{second}");
    }
    let conditions = &scene.workload().status.conditions;
    assert_eq!(
        [115, 116].map(|it| is_left_behind(conditions, at(it))),
        [false, true]
    );
    assert_eq!(
        conditions.set_by_plimsoll("Stalled").unwrap().message,
        "Plimsoll: it exits. Fix: read its log: a rollback removes the pod, so to keep the log, deploy under \
         plimsoll wait or set diagnose.logLines; or else. This signal lapses at 2027-01-15T08:01:51Z; \
         if it stays longer, run: plimsoll cleanup --only stalls"
    );
}

#[test]
fn a_log_neither_outgrows_a_signal_nor_sets_its_expiry() {
    let mut scene = Scene::new("{}");
    scene.problem.log = vec!["x".repeat(500); 49];
    scene
        .problem
        .log
        .push(". This signal lapses at 2999-01-01T00:00:00Z".into());
    scene.step(0, true, false);
    let conditions = &scene.workload().status.conditions;
    let message = &conditions.set_by_plimsoll("Stalled").unwrap().message;
    assert!(
        message.len() < 2500 && message.contains("x | . This"),
        "{message}"
    );
    assert!(have_expired(scene.conditions(), at(16)));
}

#[test]
fn scaling_is_no_new_revision_and_a_stored_signal_without_one_uses_its_generation() {
    let workload = |generation: i64, revision: i64| {
        let annotations = format!("{{deployment.kubernetes.io/revision: '{revision}'}}");
        Scene::new(&format!(
            "metadata: {{generation: {generation}, annotations: {annotations}}}"
        ))
        .workload()
    };
    let stored = r#"{"uid": "u", "generation": 4, "at": "2026-01-01T00:00:00Z"}"#;
    let signals = [
        EndedRevision::new(&workload(4, 2), at(0)),
        serde_json::from_str(stored).unwrap(),
    ];
    assert_eq!(
        signals.map(|signal| [(4, 2), (5, 2), (5, 3)].map(|(a, b)| signal.is_of(&workload(a, b)))),
        [[true, true, false], [true, false, false]]
    );
}

#[test]
fn a_signal_that_has_to_wait_for_its_turn_loses_none_of_its_time() {
    let scenes = Vec::from_iter((0..30).map(|it| Scene::new(&format!("metadata: {{uid: u{it}}}"))));
    let due = Vec::from_iter(scenes.iter().map(Scene::due));
    let periods = &mut SignalPeriods::new();
    for second in [0, 1] {
        plan(&due, Vec::new(), periods, &mut |_| false, at(second));
    }
    let late = periods.values().filter(|period| period.stall.at == at(1));
    assert_eq!((periods.len(), late.count()), (30, 5));
}
