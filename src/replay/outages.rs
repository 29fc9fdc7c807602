//! A property test: a temporary outage never ends a good rollout, whatever else that rollout changes.

use std::fs;

use fastrand::Rng;
use serde_json::Value;
use testbed::objects::Edit;
use testbed::timeline::Timeline;

use super::player::{Replay, Viewer};

const OUTAGES: [&str; 5] = ["registry", "network", "node", "webhook", "dependency"];

/// Ways in which the revision before may have differed. Each makes the deploy look more suspect.
const EARLIER_CONTAINERS: [&str; 7] = [
    "image: 'localhost/other:0'",
    "env: [{name: REMOVED_SINCE, value: x}]",
    "command: [serve]",
    "resources: {requests: {cpu: 1m}, limits: {memory: 4Gi}}",
    "readinessProbe: {httpGet: {path: /old, port: 80}}",
    "readinessProbe: null",
    "envFrom: [{secretRef: {name: old}}]",
];

/// What real programs printed while a dependency was down.
fn waiting_logs() -> Vec<String> {
    let files = fs::read_dir(testbed::repository("tests/fixtures/logs/waiting")).unwrap();
    let files = files.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    let logs = paths.iter().map(|path| fs::read_to_string(path).unwrap());
    logs.chain([String::new()]).collect()
}

fn with_other_last_good_revision(timeline: Timeline, rng: &mut Rng) -> Timeline {
    let new = timeline.last("Deployment", "app")["spec"]["template"]["spec"].clone();
    let edits: Vec<&str> = EARLIER_CONTAINERS
        .into_iter()
        .filter(|_| rng.bool())
        .collect();
    timeline.editing(|object| {
        if object
            .pointer("/spec/template/spec")
            .is_some_and(|spec| *spec != new)
        {
            let old: Value = object.take();
            *object = edits.iter().fold(old, |old, edit| old.container(edit));
        }
    })
}

#[test]
fn no_passing_outage_of_up_to_ten_minutes_ends_a_good_rollout() {
    let (timelines, logs) = (
        OUTAGES.map(|it| Timeline::load(&format!("{it}-outage"))),
        waiting_logs(),
    );
    for seed in 0..testbed::times(25, 1000) {
        let mut rng = Rng::with_seed(seed as u64);
        let seconds = if seed < OUTAGES.len() {
            600
        } else {
            rng.i64(10..=600)
        };
        let timeline = timelines[seed % OUTAGES.len()]
            .clone()
            .with_outage_of(seconds);
        let timeline = with_other_last_good_revision(timeline, &mut rng)
            .logging(&logs[rng.usize(..logs.len())]);
        let mut replay = Replay::new(timeline).with_patience(rng.i64(10..=90));
        replay.viewer = if rng.bool() {
            Viewer::Watcher
        } else {
            Viewer::Wait(None)
        };
        replay.restarts = (0..rng.usize(..3)).map(|_| rng.i64(0..seconds)).collect();

        replay.may_read_logs = rng.u8(..5) > 0;
        replay.idle_interval *= rng.i64(2..5);
        let playback = replay.run();
        assert!(
            playback.ended.is_none() && playback.is_complete,
            "seed {seed}:\n{}",
            playback.history()
        );
        assert!(
            seconds < 60 || !playback.problems.is_empty(),
            "seed {seed} met no outage"
        );
    }
}
