//! Plimsoll's answer against what the real controllers and scheduler then do, on seeded random cases.
//!
//! Cases run many at a time. Each has its own namespace, and its own nodes, which its pods select.

mod devices;
mod generate;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, node, workload};
use testbed::{Chart, ControlPlane, Mutator, Reply, eventually, path_of, times, within};

use self::generate::{Trial, World};
use crate::case::BINARY;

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
        let seeds = batch * BATCH..(batch + 1) * BATCH;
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
            // What a webhook adds, and which node comes, cannot be foreseen.
            let is_short = world == World::Fixed
                && (fate == Fate::NeverRan
                    || (fate == Fate::RanInPart && trial.workload["kind"] != "Job"));
            if (fate == Fate::RanInFull && answer == "denied") || (is_short && answer == "allowed")
            {
                let stage = Value::from([&trial.stage[..], &trial.late].concat());
                wrong.push(format!(
                    "{fate:?} but {answer} ({}): {}\n{stage}",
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
            tally.get(&common).is_some_and(|count| *count >= 5),
            "the generator has stopped making {common:?}"
        );
    }
}

/// Plimsoll's answer to each trial, and what then became of it.
fn play(plane: &ControlPlane, chart: &Chart, trials: &[Trial]) -> Vec<(Reply, Fate)> {
    let api = plane.api.unjudged();
    let stage: Vec<&Value> = trials.iter().flat_map(|trial| &trial.stage).collect();
    for trial in trials {
        api.namespace(&trial.namespace);
    }
    for object in &stage {
        if object["kind"] == "Namespace" {
            api.apply(object)
        } else {
            api.create(object)
        }
        .ok();
    }
    settle(plane, &stage, &format!("sentinel-{}", trials[0].namespace));

    let webhook = chart.webhook(plane);
    // A bare Pod meets the API server's own checks on the way, and their refusal is an answer too.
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
        &stage,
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
    strike_the_stage(plane, trials);
    outcomes
}

/// Waits for the controllers and the scheduler to have seen the stage. `name` is new each time.
fn settle(plane: &ControlPlane, stage: &[&Value], name: &str) {
    let api = plane.api.unjudged();
    for object in stage {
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
                "the stage is set",
                || api.get(&path_of(object)).body,
                is_settled,
            );
        }
    }
    // The scheduler works in order, so once this pod has this node, it knows all that came before.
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

fn strike_the_stage(plane: &ControlPlane, trials: &[Trial]) {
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
