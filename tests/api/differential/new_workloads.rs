//! Compares the verdict on a new workload with whether its pods are then created and scheduled.
//!
//! Trials run in batches. Each trial has a namespace, and nodes that only its pods select.

use std::collections::BTreeMap;

use serde_json::Value;
use testbed::{Chart, ControlPlane, Reply, eventually, times, within};

use super::generate::{Trial, World};
use super::stage::{Fate, build, delete_trials, fate, settle, start};

/// The seeds of each batch. Without `FULL=1`, only the first 20 of them run.
const BATCH: usize = 50;

#[test]
fn nothing_that_runs_is_denied_and_all_that_cannot_is_flagged() {
    let (plane, chart, _mutators) = start();
    let (mut tally, mut wrong) = (BTreeMap::new(), Vec::new());
    for batch in 0..times(9, 99) {
        let world = [World::Fixed, World::Growing, World::Mutated][batch % 3];
        let seeds = batch * BATCH..batch * BATCH + times(20, BATCH);
        let trials: Vec<Trial> = seeds
            .map(|seed| Trial::new(seed as u64, world, batch / 3))
            .collect();
        for (trial, (reply, fate)) in trials.iter().zip(play(&plane, &chart, &trials)) {
            let answer = match (reply.code, reply.warnings.is_empty()) {
                (400, _) => "denied",
                (403 | 422, _) if trial.workload["kind"] == "Pod" => "refused by Kubernetes",
                (200 | 201, false) => "warned",
                (200 | 201, true) => "allowed",
                _ => panic!("{reply:?} for {}", trial.workload),
            };
            *tally.entry((world, fate, answer)).or_insert(0) += 1;
            // Only a fixed cluster must flag every shortfall: Plimsoll cannot know what a webhook will add,
            // or which node will come.
            let is_short = world == World::Fixed
                && (fate == Fate::NeverRan
                    || (fate == Fate::RanInPart && trial.workload["kind"] != "Job"));
            if (fate == Fate::RanInFull && answer == "denied") || (is_short && answer == "allowed")
            {
                let cluster = Value::from([&trial.cluster[..], &trial.late].concat());
                wrong.push(format!(
                    "{fate:?} but {answer} ({}): {}\n{cluster}",
                    reply.message(),
                    trial.workload
                ));
            }
        }
    }
    println!("{tally:#?}");
    assert!(
        wrong.is_empty(),
        "{} wrong:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(5)].join("\n\n")
    );
    for common in [
        (World::Fixed, Fate::RanInFull, "allowed"),
        (World::Fixed, Fate::NeverRan, "denied"),
        (World::Fixed, Fate::NeverRan, "warned"),
        (World::Fixed, Fate::RanInPart, "warned"),
        (World::Growing, Fate::RanInFull, "warned"),
        (World::Growing, Fate::NeverRan, "denied"),
        (World::Mutated, Fate::RanInFull, "warned"),
        (World::Mutated, Fate::NeverRan, "denied"),
    ] {
        assert!(
            tally
                .get(&common)
                .is_some_and(|count| *count >= times(2, 5)),
            "the generator has stopped making {common:?}"
        );
    }
}

/// Returns Plimsoll's answer for each trial, and what happened when the workload was created anyway.
fn play(plane: &ControlPlane, chart: &Chart, trials: &[Trial]) -> Vec<(Reply, Fate)> {
    let api = plane.api.unjudged();
    let cluster = build(plane, trials);
    let webhook = chart.webhook(plane);
    // The API server may refuse a bare Pod before it calls the webhook. That counts as an answer too.
    let ask = |trial: &Trial| {
        eventually(
            "the webhook is called",
            || plane.api.dry_run(&trial.workload),
            |reply| reply.code != 500,
        )
    };
    let replies: Vec<Reply> = trials.iter().map(ask).collect();
    drop(webhook);

    for node in trials.iter().flat_map(|trial| &trial.late) {
        api.create(node).ok();
    }
    settle(
        plane,
        &cluster,
        &format!("late-sentinel-{}", trials[0].namespace),
    );
    let created: Vec<bool> = trials
        .iter()
        .map(|trial| api.create(&trial.workload).is_ok())
        .collect();
    let fates = trials.iter().zip(created).map(|(trial, is_created)| {
        if is_created {
            within(150, &trial.namespace, || fate(plane, trial))
        } else {
            Fate::NeverRan
        }
    });
    let outcomes = replies.into_iter().zip(fates).collect();
    delete_trials(plane, trials);
    outcomes
}
