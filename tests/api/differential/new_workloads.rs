//! Compares the verdict on a new workload with whether its pods are then created and scheduled.
//!
//! Trials run in batches. Each trial has a namespace, and nodes that only its pods select.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, node, workload};
use testbed::{Chart, ControlPlane, Mutator, Reply, eventually, path_of, times, within};

use super::generate::{self, Trial, World};
use crate::case::BINARY;

/// The seeds of each batch. Without `FULL=1`, only the first 20 of them run.
const BATCH: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    RanInFull,
    RanInPart,
    NeverRan,
}

#[test]
fn nothing_that_runs_is_denied_and_all_that_cannot_is_flagged() {
    let plane = ControlPlane::start();
    let chart = Chart::install(
        &plane,
        BINARY,
        &json!({"webhook": {"failurePolicy": "Fail", "timeoutSeconds": 20}}),
    );
    for class in generate::classes().iter() {
        plane.api.create(class).ok();
    }
    plane.api.define("karpenter.sh/v1", "NodePool", false);
    let _mutators = [
        Mutator::start(&plane.api, "filling", generate::fill_in),
        Mutator::start(&plane.api, "lowering", generate::lower),
    ];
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
    let cluster: Vec<&Value> = trials.iter().flat_map(|trial| &trial.cluster).collect();
    for trial in trials {
        api.namespace(&trial.namespace);
    }
    for object in &cluster {
        if object["kind"] == "Namespace" {
            api.apply(object)
        } else {
            api.create(object)
        }
        .ok();
    }
    settle(
        plane,
        &cluster,
        &format!("sentinel-{}", trials[0].namespace),
    );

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

/// Waits until the controllers and the scheduler have seen the objects. `name` must differ in each call.
fn settle(plane: &ControlPlane, cluster: &[&Value], name: &str) {
    let api = plane.api.unjudged();
    for object in cluster {
        let is_settled = |found: &Value| match object["kind"].as_str().unwrap() {
            "ResourceQuota" => found["status"]["used"].is_object(),
            "DaemonSet" => {
                found["status"]["observedGeneration"] == 1
                    && found["status"]["currentNumberScheduled"]
                        == found["status"]["desiredNumberScheduled"]
            }
            _ => true,
        };
        if object["kind"] != "Node" {
            eventually(
                "the controllers have seen the object",
                || api.get(&path_of(object)).body,
                is_settled,
            );
        }
    }
    // The scheduler sees nodes in order, so once it binds this pod to this node, it knows all earlier nodes.
    api.create(&node(name, "1m", "1Mi")).ok();
    let pod = workload("Pod", name)
        .within("default")
        .pod(&format!("nodeSelector: {{kubernetes.io/hostname: {name}}}"));
    api.create(&pod).ok();
    let is_settled = |pod: &Value| {
        !condition(pod, "PodScheduled").is_null()
            && (pod["metadata"]["name"] != name || pod["spec"]["nodeName"].is_string())
    };
    eventually(
        "the scheduler has caught up",
        || {
            api.list("/api/v1/namespaces/default/pods")
                .into_iter()
                .find(|pod| !is_settled(pod))
        },
        Option::is_none,
    );
}

fn delete_trials(plane: &ControlPlane, trials: &[Trial]) {
    for trial in trials {
        plane.api.delete(&path_of(&trial.workload));
        for kind in [
            "pods",
            "events",
            "resourcequotas",
            "limitranges",
            "configmaps",
        ] {
            plane
                .api
                .delete(&format!("/api/v1/namespaces/{}/{kind}", trial.namespace));
        }
    }
    for path in [
        "/apis/apps/v1/namespaces/default/daemonsets",
        "/api/v1/nodes",
        "/apis/karpenter.sh/v1/nodepools",
        "/api/v1/namespaces/default/pods",
        "/api/v1/namespaces/plimsoll/configmaps/plimsoll-shapes",
    ] {
        plane.api.delete(path);
    }
}

/// `Err` until every pod that is wanted has been placed, found unschedulable, or refused.
fn fate(plane: &ControlPlane, trial: &Trial) -> Result<Fate, String> {
    let api = &plane.api;
    let found = api.get(&path_of(&trial.workload)).ok();
    let wanted = match found["kind"].as_str().unwrap() {
        "DaemonSet" if found["status"]["observedGeneration"].is_null() => {
            return Err(found.to_string());
        }
        "DaemonSet" => found["status"]["desiredNumberScheduled"].as_u64(),
        _ => found["spec"]["replicas"]
            .as_u64()
            .or(found["spec"]["parallelism"].as_u64()),
    };
    let wanted = wanted.unwrap_or(1) as usize;
    let refusals = api.list(&format!(
        "/api/v1/namespaces/{}/events?fieldSelector=reason=FailedCreate",
        trial.namespace
    ));
    let is_refused = refusals.iter().any(|event| {
        [
            "exceeded quota",
            "must specify",
            "usage per",
            "ratio",
            "is invalid",
        ]
        .iter()
        .any(|words| event["message"].as_str().unwrap().contains(words))
    });
    let pods = api.list(&format!("/api/v1/namespaces/{}/pods", trial.namespace));
    let placed = pods
        .iter()
        .filter(|pod| pod["spec"]["nodeName"].is_string())
        .count();
    let unschedulable = pods
        .iter()
        .filter(|pod| condition(pod, "PodScheduled")["reason"] == "Unschedulable")
        .count();
    match placed {
        _ if placed + unschedulable < pods.len() || (pods.len() < wanted && !is_refused) => {
            Err(format!(
                "{placed} placed, {} made, {refusals:?}\n{found}",
                pods.len()
            ))
        }
        // A DaemonSet that has no node to run on has all that it wants.
        _ if placed == wanted => Ok(Fate::RanInFull),
        0 => Ok(Fate::NeverRan),
        _ => Ok(Fate::RanInPart),
    }
}
