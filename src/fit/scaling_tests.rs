//! Judging takes work in proportion to a pod's size. Work is counted, as bytes allocated and as lookups
//! in maps, so no clock is involved.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, limit_range, merge, node, pod_spec, quota};

use super::judge;
use super::tests::{Cluster, cluster};
use super::{CheckInputs, Previous, Verdict};
use crate::model::k8s::pod::PodObject;
use crate::model::map::LOOKUPS;
use crate::model::workload::{Kind, Workload};
use crate::policy::Policy;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Each list and map of a pod spec that is read, with `n` entries in a random order.
fn grown(n: usize, rng: &mut fastrand::Rng) -> Vec<(&'static str, Value)> {
    let mut names: Vec<String> = (0..n).map(|i| format!("k{i:04}")).collect();
    rng.shuffle(&mut names);
    let list = |item: &dyn Fn(&str) -> Value| Value::from_iter(names.iter().map(|name| item(name)));
    let map =
        |prefix: &str| Value::from_iter(names.iter().map(|name| (format!("{prefix}{name}"), "1")));
    let app = |fields: Value| json!({"containers": [testbed::objects::merged(json!({"name": "app"}), fields)]});
    let needy = |name: &str| json!({"name": name, "image": "A", "resources": {"limits": {format!("a.b/{name}"): 1, "memory": 1}}});
    let sidecar =
        json!({"name": "s", "restartPolicy": "Always", "resources": {"limits": map("a.b/")}});
    let mut inits = list(&|name| json!({"name": name}));
    inits.as_array_mut().unwrap().insert(0, sidecar);
    let nodes = |terms: Value| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
    let rule = |key: &str| json!({"key": key, "operator": "Exists"});
    let term = |key: &str| json!({"labelSelector": {}, "topologyKey": key});
    let ephemeral =
        json!({"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}});
    vec![
        ("containers", json!({"containers": list(&needy)})),
        ("init containers", json!({"initContainers": list(&needy)})),
        (
            "init containers after a wide sidecar",
            json!({"initContainers": inits}),
        ),
        (
            "requests",
            app(json!({"resources": {"requests": map("a.b/")}})),
        ),
        ("limits", app(json!({"resources": {"limits": map("a.b/")}}))),
        (
            "pod-level amounts",
            json!({"resources": {"limits": map("hugepages-")}}),
        ),
        ("overhead", json!({"overhead": map("a.b/")})),
        (
            "ports",
            app(
                json!({"ports": list(&|name| json!({"name": name, "hostPort": name[1..].parse::<i32>().unwrap() + 1}))}),
            ),
        ),
        (
            "mounts",
            app(json!({"volumeMounts": list(&|name| json!({"name": name}))})),
        ),
        (
            "claims",
            json!({"volumes": list(&|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}))}),
        ),
        (
            "ephemeral volumes",
            json!({"volumes": list(&|name| json!({"name": name, "ephemeral": ephemeral}))}),
        ),
        (
            "device claims",
            json!({"resourceClaims": list(&|name| json!({"name": name, "resourceClaimTemplateName": name}))}),
        ),
        (
            "pull secrets",
            json!({"imagePullSecrets": list(&|name| json!({"name": name}))}),
        ),
        (
            "gates",
            json!({"schedulingGates": list(&|name| json!({"name": name}))}),
        ),
        (
            "tolerations",
            json!({"tolerations": list(&|name| json!({"key": name}))}),
        ),
        ("node selector", json!({"nodeSelector": map("")})),
        (
            "node terms",
            nodes(list(&|name| json!({"matchExpressions": [rule(name)]}))),
        ),
        (
            "node rules",
            nodes(json!([{"matchExpressions": list(&rule)}])),
        ),
        (
            "node values",
            nodes(json!([{"matchExpressions": [{"key": "a", "operator": "In", "values": names}]}])),
        ),
        (
            "affinity",
            json!({"affinity": {"podAffinity": {REQUIRED: list(&term)}}}),
        ),
        (
            "anti-affinity",
            json!({"affinity": {"podAntiAffinity": {REQUIRED: list(&|_| term("kubernetes.io/hostname"))}}}),
        ),
        (
            "spread",
            json!({"topologySpreadConstraints": list(&|name| json!({"topologyKey": name, "whenUnsatisfiable": "DoNotSchedule"}))}),
        ),
    ]
}

/// As an update of itself, with a running pod to learn from.
fn judged(part: &Value, cluster: &Cluster) -> (Verdict, [u64; 2]) {
    let mut object = deployment("a")
        .replicas(3)
        .with("status: {replicas: 3, updatedReplicas: 3}");
    merge(pod_spec(&mut object), part.clone());
    let sample_pod: PodObject =
        serde_json::from_value(json!({"spec": pod_spec(&mut object)})).unwrap();
    let (json, policy) = (object.to_string(), Policy::default());
    let (mut verdict, lookups) = (Verdict::default(), LOOKUPS.get());
    let allocated = allocation_counter::measure(|| {
        let workload = Workload::from_json(Kind::Deployment, &json).unwrap();
        let previous = Previous {
            workload: &workload,
            is_scaled: false,
            differs_otherwise: &|| true,
        };
        let inputs = CheckInputs {
            sample_pod: Some(&sample_pod),
            ..cluster.inputs()
        };
        verdict = judge(&workload, Some(previous), &inputs, &policy);
    });
    (verdict, [allocated.bytes_total, LOOKUPS.get() - lookups])
}

fn busy_cluster() -> Cluster {
    let nodes = ["a", "b", "c"].map(|name| node(name, 8, "32Gi"));
    let rules = [
        quota("cpu: 4, limits.memory: 1Gi, requests.storage: 1Gi"),
        limit_range("max: {cpu: 1}"),
    ];
    cluster(&[&nodes[..], &rules].concat())
}

fn is_passed(verdict: &Verdict) -> bool {
    verdict
        .rulings
        .iter()
        .any(|ruling| ruling.found.check.name == "limits")
}

#[test]
fn ten_times_any_list_or_map_is_about_ten_times_the_work_at_most() {
    let cluster = busy_cluster();
    for seed in 0..3 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let n = rng.usize(50..100);
        for ((what, few), (_, many)) in grown(n, &mut rng).iter().zip(grown(10 * n, &mut rng)) {
            let ((_, before), (verdict, after)) = (judged(few, &cluster), judged(&many, &cluster));
            assert!(!is_passed(&verdict), "{what}");
            // A list's room doubles, so it can be up to twice what is used.
            assert!(
                after[0] <= 20 * before[0] && after[1] <= 11 * before[1],
                "{what}: {before:?}, then {after:?}"
            );
        }
    }
}

#[test]
fn past_a_limit_it_is_passed_with_a_warning_that_names_the_limit() {
    let (cluster, parts) = (
        busy_cluster(),
        grown(4000, &mut fastrand::Rng::with_seed(1)),
    );
    for (what, limit) in [
        ("containers", "10000 containers"),
        ("node rules", "1000 rules"),
        ("init containers after a wide sidecar", "20000 pairs"),
    ] {
        let (_, part) = parts.iter().find(|(name, _)| *name == what).unwrap();
        let (verdict, _) = judged(part, &cluster);
        assert!(
            verdict.denial().is_none() && verdict.warnings()[0].contains(limit),
            "{verdict:?}"
        );
    }
}
