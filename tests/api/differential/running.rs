//! Makes a random change under each of many running workloads, and notes which are `AtRisk`. It then deletes their pods,
//! and compares that with whether the real controllers and scheduler bring them back.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object};
use testbed::{Api, Chart, ControlPlane, Run, eventually, holds_for, path_of, times, within};

use super::generate::{Dice, Trial, World};
use super::stage::{Fate, build, delete_trials, fate, settle, start};
use crate::case::placement::{mounting, volume_and_claim};
use crate::case::{BINARY, await_calls};

#[derive(Debug)]
enum Change {
    Create(Value),
    Delete(Value),
    PatchNodes(Vec<(String, Value)>),
}

/// A trial with no quota or LimitRange, and a change to make once its workload runs.
fn generate(seed: u64, world: World, turn: usize) -> Option<(Trial, Change)> {
    let (mut trial, mut dice) = (
        Trial::new(seed, world, turn),
        Dice(fastrand::Rng::with_seed(!seed)),
    );
    // A bare Pod is never replaced, and a Job waits longer for each pod that it loses.
    if matches!(trial.workload["kind"].as_str(), Some("Pod" | "Job")) {
        return None;
    }
    trial
        .cluster
        .retain(|it| it["kind"] != "ResourceQuota" && it["kind"] != "LimitRange");
    let name = trial.namespace.clone();
    let change = match dice.pick(&[0, 0, 0, 1, 1, 2, 2, 2, 3]) {
        0 => Change::Create(dice.quota("quota").within(&name)),
        1 => Change::Create(dice.limit_range("range").within(&name)),
        2 => Change::PatchNodes(node_patches(&trial, &mut dice)),
        _ => Change::Delete(something_to_use(&mut trial, &mut dice)),
    };
    Some((trial, change))
}

fn node_patches(trial: &Trial, dice: &mut Dice) -> Vec<(String, Value)> {
    let (subresource, patch) = dice.pick(&[
        ("", "metadata: {labels: {disk: hdd}}"),
        ("", "metadata: {labels: {zone: c, rank: '1'}}"),
        ("", "metadata: {labels: {trial: other}}"),
        (
            "",
            "spec: {taints: [{key: dedicated, value: a, effect: NoSchedule}]}",
        ),
        ("/status", "status: {allocatable: {cpu: '1'}}"),
        ("/status", "status: {allocatable: {memory: 1Gi}}"),
    ]);
    let nodes = trial.cluster.iter().filter(|it| it["kind"] == "Node");
    let patched = nodes.take(dice.pick(&[1, 3, 3]));
    patched
        .map(|node| (path_of(node) + subresource, json!({}).with(patch)))
        .collect()
}

/// Adds an object to the trial, and returns it. Two times in three, the workload uses it.
fn something_to_use(trial: &mut Trial, dice: &mut Dice) -> Value {
    let (name, workload) = (&trial.namespace, trial.workload.clone());
    let naming = |field: &str| workload.clone().pod(&format!("{field}: {name}"));
    let (used, user) = match dice.pick(&[0, 1, 2, 3]) {
        0 => (
            object("v1", "ServiceAccount", name).within(name),
            naming("serviceAccountName"),
        ),
        1 => (
            object("scheduling.k8s.io/v1", "PriorityClass", name).with("{value: 0}"),
            naming("priorityClassName"),
        ),
        2 => (
            object("node.k8s.io/v1", "RuntimeClass", name).with("{handler: x}"),
            naming("runtimeClassName"),
        ),
        _ => {
            let [mut volume, claim] = volume_and_claim(name, "data", "ReadWriteMany");
            volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"]
                [0] = json!({"key": "trial", "operator": "Exists"});
            trial.cluster.push(volume);
            (claim, mounting(workload, "data"))
        }
    };
    if !dice.one_in(3) {
        trial.workload = user;
    }
    trial.cluster.push(used.clone());
    used
}

fn pods_of(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

/// Reports the workload's pods as ready, as a kubelet would, and waits until its controller has counted them.
fn start_pods(api: &Api, workload: &Value) {
    let path = pods_of(workload["metadata"]["namespace"].as_str().unwrap());
    let pods = eventually("it has pods", || api.list(&path), |pods| !pods.is_empty());
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    for pod in &pods {
        api.patch(
            &format!(
                "{path}/{}/status",
                pod["metadata"]["name"].as_str().unwrap()
            ),
            &ready,
        )
        .ok();
    }
    let is_counted = |status: &Value| {
        status["availableReplicas"] == pods.len() || status["numberAvailable"] == pods.len()
    };
    eventually(
        "they are counted",
        || api.get(&path_of(workload)).body["status"].take(),
        is_counted,
    );
}

/// Returns whether the webhook warned, if it is told of such changes.
fn make(api: &Api, change: &Change) -> Option<bool> {
    let (reply, object) = match change {
        Change::Create(object) => (api.create(object), object),
        Change::Delete(object) => (api.delete(&path_of(object)), object),
        Change::PatchNodes(patches) => {
            for (path, patch) in patches {
                api.patch(path, patch).ok();
            }
            return None;
        }
    };
    assert!(reply.is_ok(), "{reply:?}");
    (!object["metadata"]["namespace"].is_null()).then_some(!reply.warnings.is_empty())
}

/// The namespaces that have a workload at risk.
fn at_risk(api: &Api) -> BTreeSet<String> {
    let all = api
        .list("/apis/plimsoll.dev/v1alpha1/diagnoses")
        .into_iter();
    let risks = all.filter(|it| it["status"]["impact"] == "AtRisk");
    risks
        .map(|it| it["metadata"]["namespace"].as_str().unwrap().into())
        .collect()
}

/// Puts one more workload at risk, and waits until that is reported. Every earlier change has been judged by then.
fn await_watcher(api: &Api, namespace: &str, node: &str) {
    api.namespace(namespace);
    let workload = deployment("last")
        .within(namespace)
        .pod(&format!("nodeName: {node}"))
        .container("envFrom: [{configMapRef: {name: gone}}]");
    api.unjudged().create(&workload).ok();
    start_pods(api, &workload);
    eventually(
        "the last change is reported",
        || at_risk(api),
        |all| all.contains(namespace),
    );
    api.delete(&path_of(&workload)).ok();
}

struct Outcome {
    is_at_risk: bool,
    was_warned: Option<bool>,
    is_explained: bool,
}

/// Returns the trials whose workloads ran in full, each with what Plimsoll said after the change.
fn change_under<'a>(
    plane: &ControlPlane,
    chart: &Chart,
    trials: &'a [Trial],
    changes: &'a [Change],
) -> Vec<(&'a Trial, &'a Change, Outcome)> {
    let (api, first) = (&plane.api, &trials[0].namespace);
    let cluster = build(plane, trials);
    for claim in cluster
        .iter()
        .filter(|it| it["kind"] == "PersistentVolumeClaim")
    {
        eventually(
            "it is bound",
            || api.get(&path_of(claim)).body,
            |it| it["status"]["phase"] == "Bound",
        );
    }
    for trial in trials {
        api.unjudged().create(&trial.workload).ok();
    }
    let runs = |(trial, _): &(&Trial, &Change)| {
        within(150, &trial.namespace, || fate(plane, trial)) == Fate::RanInFull
            && !api.list(&pods_of(&trial.namespace)).is_empty()
    };
    let (running, stuck): (Vec<_>, Vec<_>) = trials.iter().zip(changes).partition(runs);
    for (trial, _) in &stuck {
        api.delete(&path_of(&trial.workload));
    }
    for (trial, _) in &running {
        start_pods(api, &trial.workload);
    }

    let _servers = [chart.webhook(plane), chart.watcher(plane)];
    await_calls(api);
    let warnings = Vec::from_iter(running.iter().map(|(_, change)| make(api, change)));
    let made = running.iter().filter_map(|(_, change)| match change {
        Change::Create(object) => Some(object),
        _ => None,
    });
    let node = format!("changed-{first}");
    settle(plane, &Vec::from_iter(made), &node);
    await_watcher(api, &format!("after-{first}"), &node);
    await_watcher(api, &format!("well-after-{first}"), &node);
    let why = plane
        .aim(Command::new(BINARY), "why -A -o json")
        .run()
        .json();
    let (risks, explained) = (at_risk(api), why["workloads"].as_array().unwrap());
    let outcome = |((trial, change), was_warned): ((&'a Trial, &'a Change), _)| {
        let is_explained = explained
            .iter()
            .any(|it| it["namespace"] == trial.namespace && it["impact"] == "AtRisk");
        (
            trial,
            change,
            Outcome {
                is_at_risk: risks.contains(&trial.namespace),
                was_warned,
                is_explained,
            },
        )
    };
    running.into_iter().zip(warnings).map(outcome).collect()
}

#[test]
fn what_is_at_risk_does_not_come_back_and_in_a_fixed_cluster_all_else_does() {
    let (plane, chart, _mutators) = start();
    let mut tally = BTreeMap::new();
    for batch in 0..times(3, 18) as u64 {
        let world = [World::Fixed, World::Mutated, World::Growing][batch as usize % 3];
        let seeds = batch * 1000..batch * 1000 + if world == World::Fixed { 100 } else { 30 };
        // The cluster grows by cluster-autoscaler or from a NodePool.
        let turn = 1 + batch as usize / 3 % 2;
        let (trials, changes): (Vec<_>, Vec<_>) =
            seeds.filter_map(|seed| generate(seed, world, turn)).unzip();
        let outcomes = change_under(&plane, &chart, &trials, &changes);

        for node in trials.iter().flat_map(|trial| &trial.late) {
            plane.api.create(node).ok();
        }
        settle(&plane, &[], &format!("grown-{batch}"));
        for (trial, ..) in &outcomes {
            plane.api.delete(&pods_of(&trial.namespace)).ok();
        }
        let about = |trial: &Trial, change: &Change| {
            format!("{change:?}\n{}\n{}", trial.workload, json!(trial.cluster))
        };
        for (trial, change, outcome) in &outcomes {
            let Outcome {
                is_at_risk,
                was_warned,
                is_explained,
            } = *outcome;
            *tally.entry((world, is_at_risk)).or_insert(0) += 1;
            assert_eq!(
                is_explained,
                is_at_risk,
                "why disagrees: {}",
                about(trial, change)
            );
            assert!(
                was_warned.is_none_or(|it| it == is_at_risk),
                "the webhook disagrees: {}",
                about(trial, change)
            );
            // A quota refuses new pods until it has noticed that the old ones are gone, so a refusal is not final.
            if world == World::Fixed && !is_at_risk {
                let what = format!(
                    "it was not at risk, so it comes back: {}",
                    about(trial, change)
                );
                eventually(
                    &what,
                    || fate(&plane, trial).ok(),
                    |fate| *fate == Some(Fate::RanInFull),
                );
            }
        }
        holds_for(3, || {
            for (trial, change, _) in outcomes.iter().filter(|(.., it)| it.is_at_risk) {
                let fate = within(150, &trial.namespace, || fate(&plane, trial));
                assert_ne!(
                    fate,
                    Fate::RanInFull,
                    "it was at risk: {}",
                    about(trial, change)
                );
            }
        });
        delete_trials(&plane, &trials);
        plane
            .api
            .delete("/apis/coordination.k8s.io/v1/namespaces/plimsoll/leases");
    }
    println!("{tally:#?}");
    for is_at_risk in [true, false] {
        assert!(
            tally[&(World::Fixed, is_at_risk)] >= 10,
            "the generator has become one-sided"
        );
    }
}
