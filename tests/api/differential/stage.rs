//! A control plane for batches of trials, and what its controllers and scheduler make of each.

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, node, workload};
use testbed::{Chart, ControlPlane, Mutator, eventually, path_of};

use super::generate::{self, Trial};
use crate::case::BINARY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    RanInFull,
    RanInPart,
    NeverRan,
}

pub fn start() -> (ControlPlane, Chart, [Mutator; 2]) {
    let plane = ControlPlane::start();
    let chart = Chart::install(
        &plane,
        BINARY,
        &json!({"webhook": {"failurePolicy": "Fail", "timeoutSeconds": 20, "deletionTimeoutSeconds": 20}}),
    );
    for class in generate::classes().iter() {
        plane.api.create(class).ok();
    }
    plane.api.define("karpenter.sh/v1", "NodePool", false);
    let mutators = [
        Mutator::start(&plane.api, "filling", generate::fill_in),
        Mutator::start(&plane.api, "lowering", generate::lower),
    ];
    (plane, chart, mutators)
}

/// Creates everything but the workloads, and returns it.
pub fn build<'a>(plane: &ControlPlane, trials: &'a [Trial]) -> Vec<&'a Value> {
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

    cluster
}

/// Waits until the controllers and the scheduler have seen the objects. `name` must differ in each call.
pub fn settle(plane: &ControlPlane, cluster: &[&Value], name: &str) {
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

pub fn delete_trials(plane: &ControlPlane, trials: &[Trial]) {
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
pub fn fate(plane: &ControlPlane, trial: &Trial) -> Result<Fate, String> {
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
            "no PriorityClass",
            "not found",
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
