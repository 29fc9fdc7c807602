//! Compares the verdict on an update with whether its rollout then completes. Each trial has a namespace,
//! nodes that only its pods select, and a revision that is running.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, limit_range, node, quota};
use testbed::{Api, eventually, holds_for, path_of, times};

use crate::case::Case;
use crate::case::placement::{
    IN_PLACE, RECREATE, ZONE, apart, claim_spec, ephemeral, mounting, spread, stateful,
    volume_and_claim, zoned,
};

const BATCH: u64 = 42;

struct Trial {
    namespace: String,
    cluster: Vec<Value>,
    old: Value,
    new: Value,
    /// Set for trials about claims. No provisioner runs, so their pods never start, and the trial counts
    /// as completed once this many claims exist.
    claims: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Completed,
    Stuck,
}

fn trial(seed: u64) -> Trial {
    let (mut rng, namespace) = (fastrand::Rng::with_seed(seed), format!("update-{seed}"));
    let (nodes, has_zones) = (rng.usize(1..4), seed % 7 != 3 || rng.bool());
    let one_node = |n: usize| {
        let name = format!("{namespace}-{n}");
        let node = if has_zones {
            zoned(&name, ["a", "b"][n % 2])
        } else {
            node(&name, 8, "32Gi")
        };
        node.with(&format!("metadata: {{labels: {{trial: {namespace}}}}}"))
    };
    let mut cluster: Vec<Value> = (0..nodes).map(one_node).collect();
    let strategy = rng.choice(["{}", "{}", "{}", RECREATE, IN_PLACE]).unwrap();
    let (app, host) = (deployment("w").with(strategy), "kubernetes.io/hostname");
    let (mut claims, more) = (None, rng.usize(2..5));
    let size = rng.choice(["1Gi", "2Gi", "3Gi"]).unwrap();
    let same = |old: Value| (old.clone(), old);
    let (old, new) = match seed % 7 {
        0 => same(
            app.replicas(rng.usize(1..=nodes))
                .container("ports: [{containerPort: 80, hostPort: 80}]"),
        ),
        1 if rng.bool() => same(apart(app.replicas(rng.usize(1..=nodes)), host, "")),
        1 => same(apart(app.replicas(rng.usize(1..=nodes.min(2))), ZONE, "")),
        2 => {
            cluster.extend(volume_and_claim(&namespace, "c", "ReadWriteOncePod"));
            let old = mounting(app, "c");
            (old.clone(), old.replicas(rng.choice([1, 1, 1, 2]).unwrap()))
        }
        3 => {
            let how = rng
                .choice(["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"])
                .unwrap();
            (
                app.clone(),
                spread(app, rng.choice([host, ZONE, ZONE, "rack"]).unwrap(), how),
            )
        }
        4 => {
            cluster.extend(volume_and_claim(&namespace, "c", "ReadWriteOnce"));
            let (old, zone) = (mounting(app, "c"), rng.choice(["a", "b"]).unwrap());
            (
                old.clone(),
                old.pod(&format!("nodeSelector: {{{ZONE}: {zone}}}")),
            )
        }
        kind => {
            let rules = [
                quota("requests.storage: 6Gi"),
                quota("persistentvolumeclaims: 3"),
                limit_range("type: PersistentVolumeClaim, max: {storage: 2Gi}"),
            ];
            cluster.push(rng.choice(rules).unwrap().within(&namespace));
            claims = Some(more);
            let set = stateful(0, &claim_spec(size)).with("spec: {podManagementPolicy: Parallel}");
            let old = if kind == 5 {
                set
            } else {
                ephemeral(deployment("w").replicas(0), size)
            };
            (old.clone(), old.replicas(more))
        }
    };
    let place = |object: Value| {
        object
            .pod(&format!(
                "{{terminationGracePeriodSeconds: 0, nodeSelector: {{trial: {namespace}}}}}"
            ))
            .within(&namespace)
    };
    let new = if claims.is_some() {
        new
    } else {
        new.container("image: new")
    };
    Trial {
        old: place(old),
        new: place(new),
        cluster,
        claims,
        namespace,
    }
}

impl Trial {
    fn list(&self, api: &Api, what: &str) -> Vec<Value> {
        api.list(&format!("/api/v1/namespaces/{}/{what}", self.namespace))
    }

    /// Starts the pods that have a node, as a kubelet would. Returns `None` while the outcome is open.
    fn fate(&self, api: &Api) -> Option<Fate> {
        if let Some(claims) = self.claims {
            let is_refused = || {
                self.list(api, "events")
                    .iter()
                    .any(|event| event["message"].to_string().contains("forbidden"))
            };
            let is_done = self.list(api, "persistentvolumeclaims").len() == claims;
            return if is_done {
                Some(Fate::Completed)
            } else {
                is_refused().then_some(Fate::Stuck)
            };
        }
        let live = api.get(&path_of(&self.new)).ok();
        let counts = ["replicas", "updatedReplicas", "availableReplicas"];
        if live["status"]["observedGeneration"] == live["metadata"]["generation"]
            && counts
                .iter()
                .all(|count| live["status"][count] == live["spec"]["replicas"])
        {
            return Some(Fate::Completed);
        }
        let pods = self.list(api, "pods");
        for pod in pods.iter().filter(|pod| {
            pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending"
        }) {
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}/status",
                self.namespace,
                pod["metadata"]["name"].as_str().unwrap()
            );
            api.patch(&path, &json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}));
        }
        pods.iter()
            .any(|pod| condition(pod, "PodScheduled")["reason"] == "Unschedulable")
            .then_some(Fate::Stuck)
    }
}

fn await_all(what: &str, trials: &[&Trial], is_over: impl Fn(&Trial) -> bool) {
    let mut open = trials.to_vec();
    let left = || {
        open.retain(|trial| !is_over(trial));
        open.iter()
            .map(|trial| trial.new.to_string())
            .collect::<Vec<_>>()
    };
    eventually(what, left, Vec::is_empty);
}

fn play(seeds: std::ops::Range<u64>, tally: &mut BTreeMap<(Fate, &'static str), usize>) {
    let (mut case, trials) = (Case::with_nodes([]), seeds.map(trial).collect::<Vec<_>>());
    let (api, all) = (case.api, trials.iter().collect::<Vec<_>>());
    for trial in &trials {
        api.namespace(&trial.namespace);
        for object in trial.cluster.iter().chain([&trial.old]) {
            case.put(object.clone());
        }
    }
    let is_complete = |trial: &Trial| trial.fate(api) == Some(Fate::Completed);
    await_all("the old revisions run", &all, |trial| {
        trial.claims.is_some() || is_complete(trial)
    });
    case.restart_webhook();
    let answer = |trial: &Trial| match api.dry_run(&trial.new) {
        reply if reply.code == 400 => "denied",
        reply if !reply.is_ok() => panic!("{reply:?}"),
        reply if reply.warnings.is_empty() => "allowed",
        _ => "warned",
    };
    let answers: Vec<&str> = trials.iter().map(answer).collect();
    for trial in &trials {
        api.unjudged().apply(&trial.new).ok();
    }
    let allowed = trials
        .iter()
        .zip(&answers)
        .filter(|(_, answer)| **answer == "allowed");
    await_all(
        "what was allowed in silence completes",
        &allowed.map(|(trial, _)| trial).collect::<Vec<_>>(),
        is_complete,
    );
    await_all("the rest complete or are stuck", &all, |trial| {
        trial.fate(api).is_some()
    });
    let denied = || {
        trials
            .iter()
            .zip(&answers)
            .filter(|(_, answer)| **answer == "denied")
    };
    holds_for(3, || {
        assert_eq!(
            denied()
                .find(|(trial, _)| is_complete(trial))
                .map(|(trial, _)| &trial.new),
            None
        )
    });
    for (trial, answer) in trials.iter().zip(&answers) {
        *tally
            .entry((trial.fate(api).unwrap_or(Fate::Stuck), answer))
            .or_default() += 1;
        api.delete(&path_of(&trial.new));
        for left in ["pods", "persistentvolumeclaims"] {
            api.delete(&format!("/api/v1/namespaces/{}/{left}", trial.namespace));
        }
    }
}

#[test]
fn no_update_that_completes_is_denied_and_none_that_is_stuck_passes_in_silence() {
    let mut tally = BTreeMap::new();
    for batch in 0..times(1, 12) as u64 {
        play(batch * BATCH..(batch + 1) * BATCH, &mut tally);
    }
    println!("{tally:#?}");
    for common in [
        (Fate::Completed, "allowed"),
        (Fate::Stuck, "warned"),
        (Fate::Stuck, "denied"),
    ] {
        assert!(
            tally.get(&common).is_some_and(|count| *count >= 3),
            "the generator has stopped making {common:?}"
        );
    }
}
