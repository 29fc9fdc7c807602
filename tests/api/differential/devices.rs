//! Compares the `devices` check with the DRA devices that the real scheduler allocates.

use fastrand::Rng;
use serde_json::{Value, json};
use testbed::objects::{Edit, condition, node, object, workload};
use testbed::{Reply, eventually, path_of, times};

use crate::case::Case;

const DRA: &str = "resource.k8s.io/v1";
const DRIVERS: [&str; 2] = ["gpu", "nic"];

/// One pod, with nodes that no other selects.
struct Trial {
    cluster: Vec<Value>,
    pod: Value,
    /// Whether every request is one that Plimsoll counts exactly. If so, a pod that never runs must be flagged.
    is_plain: bool,
}

/// A DeviceClass for each driver, and one with a selector that Plimsoll does not understand.
fn classes() -> Vec<Value> {
    let plain = DRIVERS.map(|name| (name, format!("device.driver == '{name}.example.com'")));
    let all = plain
        .into_iter()
        .chain([("opaque", "device.driver.startsWith('gpu')".into())]);
    all.map(|(name, expression)| {
        let mut class = object(DRA, "DeviceClass", name);
        class["spec"] = json!({"selectors": [{"cel": {"expression": expression}}]});
        class
    })
    .collect()
}

/// A node's pool of one driver: in one or two slices, sometimes beside one of an earlier generation.
fn pool(rng: &mut Rng, node: &str, driver: &str) -> Vec<Value> {
    let parts = rng.usize(1..=2);
    let current = (0..parts)
        .map(|_| (2, parts, rng.usize(1..=2)))
        .collect::<Vec<_>>();
    let outdated = rng.bool().then_some((1, 1, 4));
    let slices = current.into_iter().chain(outdated).enumerate();
    slices
        .map(|(index, (generation, count, devices))| {
            let devices: Vec<Value> = (0..devices)
                .map(|n| json!({"name": format!("d-{index}-{n}")}))
                .collect();
            let mut slice = object(DRA, "ResourceSlice", &format!("{node}-{driver}-{index}"));
            slice["spec"] = json!({
                "driver": format!("{driver}.example.com"),
                "nodeName": node,
                "pool": {"name": node, "generation": generation, "resourceSliceCount": count},
                "devices": devices,
            });
            slice
        })
        .collect()
}

impl Trial {
    fn new(seed: u64) -> Self {
        let (mut rng, name) = (Rng::with_seed(seed), format!("dra-{seed}"));
        let mut trial = Self {
            cluster: Vec::new(),
            pod: workload("Pod", &name).pod(&format!("nodeSelector: {{trial: {name}}}")),
            is_plain: true,
        };
        for index in 0..rng.usize(1..=2) {
            let host = format!("{name}-{index}");
            trial.cluster.push(
                node(&host, 8, "32Gi").with(&format!("metadata: {{labels: {{trial: {name}}}}}")),
            );
            for driver in &DRIVERS[..rng.usize(1..=2)] {
                trial.cluster.extend(pool(&mut rng, &host, driver));
            }
        }
        let claims =
            (0..rng.usize(1..=2)).map(|index| trial.claim(&mut rng, &format!("{name}-{index}")));
        trial.pod["spec"]["resourceClaims"] = claims.collect();
        trial
    }

    /// Adds a claim or a template, and gives the pod's entry for it.
    fn claim(&mut self, rng: &mut Rng, name: &str) -> Value {
        let requests: Vec<Value> = (0..rng.choice([1, 1, 2]).unwrap())
            .map(|index| self.request(rng, index))
            .collect();
        let spec = json!({"devices": {"requests": requests}});
        let (kind, field, spec) = match rng.usize(..3) {
            0 => ("ResourceClaim", "resourceClaimName", spec),
            _ => (
                "ResourceClaimTemplate",
                "resourceClaimTemplateName",
                json!({"spec": spec}),
            ),
        };
        let mut claim = object(DRA, kind, name);
        claim["spec"] = spec;
        self.cluster.push(claim);
        json!({"name": name, field: name})
    }

    fn request(&mut self, rng: &mut Rng, index: usize) -> Value {
        let (name, form) = (format!("r{index}"), rng.usize(..10));
        self.is_plain &= form > 3;
        let mut ask = || json!({"deviceClassName": rng.choice(["gpu", "gpu", "gpu", "nic"]), "count": rng.choice([1, 1, 2, 3])});
        match form {
            0 | 1 => {
                json!({"name": name, "firstAvailable": [ask().with("{name: a, count: 4}"), ask().with("name: b")]})
            }
            2 => json!({"name": name, "exactly": ask().with("deviceClassName: opaque")}),
            3 => {
                json!({"name": name, "exactly": {"deviceClassName": "gpu", "allocationMode": "All"}})
            }
            _ => json!({"name": name, "exactly": ask()}),
        }
    }
}

/// Whether the scheduler binds the pod. `Unschedulable` alone is not final, because the scheduler also
/// reports it while a claim is still being created.
fn is_bound(case: &Case, pod: &Value) -> bool {
    let is_decided = |pod: &Value| {
        let message = condition(pod, "PodScheduled")["message"].take();
        pod["spec"]["nodeName"].is_string()
            || message
                .as_str()
                .is_some_and(|text| text.contains("cannot allocate all claims"))
    };
    let path = path_of(&case.place(pod.clone()));
    eventually(
        "the scheduler decides",
        || case.api.get(&path).body,
        is_decided,
    )["spec"]["nodeName"]
        .is_string()
}

#[test]
fn the_count_of_devices_agrees_with_the_scheduler() {
    let trials: Vec<Trial> = (0..times(40, 400) as u64).map(Trial::new).collect();
    // The scheduler sees each kind in order, so once it has bound this last pod, it knows all earlier objects.
    let mut sentinel = Trial::new(u64::MAX);
    sentinel.cluster.retain(|object| {
        !object["kind"]
            .as_str()
            .unwrap()
            .starts_with("ResourceClaim")
    });
    let one = "spec: {devices: {requests: [{name: a, exactly: {deviceClassName: opaque}}]}}";
    sentinel
        .cluster
        .push(object(DRA, "ResourceClaim", "sentinel").with(one));
    let cluster = trials
        .iter()
        .chain([&sentinel])
        .flat_map(|trial| trial.cluster.clone());
    let mut case = Case::with_nodes(classes().into_iter().chain(cluster));
    let first = case.put(
        sentinel
            .pod
            .pod("resourceClaims: [{name: a, resourceClaimName: sentinel}]"),
    );
    eventually(
        "the scheduler has caught up",
        || case.api.get(&path_of(&first)).body,
        |pod| pod["spec"]["nodeName"].is_string(),
    );

    let replies: Vec<Reply> = trials
        .iter()
        .map(|trial| case.api.dry_run(&case.place(trial.pod.clone())))
        .collect();
    for trial in &trials {
        case.put(trial.pod.clone());
    }
    let (mut ran, mut denied) = (0, 0);
    for (trial, reply) in trials.iter().zip(replies) {
        let is_flagged = reply.message().contains("[devices]") || !reply.warnings.is_empty();
        let what = format!(
            "{:?} {:?} for {}",
            reply.message(),
            reply.warnings,
            json!(trial.cluster)
        );
        if is_bound(&case, &trial.pod) {
            assert!(reply.is_ok() && !is_flagged, "it ran, but {what}");
            ran += 1;
        } else {
            assert!(is_flagged || !trial.is_plain, "it never ran, but {what}");
            denied += usize::from(reply.code == 400);
        }
    }
    println!(
        "of {} pods {ran} ran, and {denied} of the others were denied",
        trials.len()
    );
    assert!(
        ran >= 5 && denied >= 5,
        "the generator has become one-sided"
    );
}
