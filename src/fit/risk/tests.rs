use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, limit_range, node, object, quota, workload};

use super::nodes::NodeLosses;
use super::*;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::workloads::running;
use crate::cache::{Stores, offline};
use crate::fit::nodes::growth;
use crate::fit::{self, CheckInputs};
use crate::model::k8s::node::{Node, Shape};
use crate::policy::Policy;

fn stores_of(objects: &[Value]) -> Stores {
    let stores = Stores::new(fit::needs().chain(running::KINDS));
    for object in objects {
        offline::apply(&stores, "plimsoll", &object.clone().within("shop")).unwrap();
    }
    offline::declare_complete(&stores, |_| true);
    stores
}

/// The messages of all risks in a cluster of these objects and one node.
fn risks_with(objects: &[Value], sample_pod: Option<&Value>) -> Vec<String> {
    let stores = stores_of(&[&[node("n", 8, "32Gi")], objects].concat());
    let capacity = growth::capacity(
        &stores,
        &stores.get::<Nodes>().all(),
        Vec::new(),
        &Default::default(),
    );
    let inputs = RiskInputs {
        checks: CheckInputs::new(&stores, Some(Arc::new(capacity)), Instant::now()),
        policy: &Policy::default(),
        is_missing: &|_, used| used.name == "gone",
    };
    let sample_pod = sample_pod.map(|pod| serde_json::from_value(pod.clone()).unwrap());
    let of = |workload: &Arc<Workload>| {
        let risks = find(workload, &inputs, sample_pod.as_ref()).all;
        Vec::from_iter(
            risks
                .iter()
                .map(|risk| risk.ruling(workload, "").found.finding.message),
        )
    };
    running::all(&stores).iter().flat_map(of).collect()
}

fn risks(objects: &[Value]) -> Vec<String> {
    risks_with(objects, None)
}

#[test]
fn a_job_needs_quota_for_one_pod_and_a_deployment_for_all() {
    let job = workload("Job", "a").with("{spec: {parallelism: 3}, status: {active: 3}}");
    let limit = |pods: u8| quota(&format!("pods: {pods}")).with("status: {used: {pods: 3}}");
    assert_eq!(risks(&[limit(1), job.clone()]), [""; 0]);
    assert_eq!(risks(&[limit(0), job.clone()]).len(), 1);
    assert_eq!(
        risks(&[
            limit(0),
            job.with("status: {conditions: [{type: Complete, status: 'True'}]}")
        ]),
        [""; 0]
    );
    assert_eq!(risks(&[limit(3), deployment("a").replicas(3)]), [""; 0]);
    assert_eq!(
        risks(&[limit(2), deployment("a").replicas(3)]),
        [r#"it runs 3 pods; not all could be replaced: ResourceQuota "team" allows pods 2"#]
    );
}

#[test]
fn a_value_that_a_webhook_may_supply_counts_only_if_a_pod_lacks_it_too() {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
    let mut injector = object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "injector",
    );
    injector["webhooks"] = json!([{"name": "a.example.com", "rules": [rule]}]);
    let plain = [quota("requests.cpu: 9"), deployment("a")];
    let mutated = [&plain[..], &[injector]].concat();
    let pod = workload("Pod", "a-1-x");
    assert_eq!((risks(&plain).len(), risks(&mutated).len()), (1, 0));
    assert_eq!(risks_with(&mutated, Some(&pod)).len(), 1);
    assert_eq!(risks_with(&mutated, Some(&pod.requests("cpu: 1"))).len(), 0);
}

#[test]
fn what_kubernetes_does_not_enforce_on_a_replacement_is_no_risk() {
    let gpu = "{example.com/gpu: 1}";
    let tainted = node("gpu", 8, "32Gi").with(&format!("{{spec: {{taints: [{{key: example.com/gpu, effect: NoSchedule}}]}}, status: {{allocatable: {gpu}}}}}"));
    assert_eq!(
        risks(&[
            tainted,
            workload("CronJob", "a").limits("example.com/gpu: 1")
        ]),
        [""; 0]
    );
    let defaulted = workload("Pod", "a-1-x").pod("priorityClassName: former-default");
    assert_eq!(risks_with(&[deployment("a")], Some(&defaulted)), [""; 0]);
    let named = deployment("a").pod("priorityClassName: former-default");
    assert_eq!(risks_with(&[named], Some(&defaulted)).len(), 1);
    // Which of two conflicting defaults a pod gets is not defined.
    let range = |name: &str, cpu: u8| {
        limit_range(&format!("default: {{cpu: {cpu}}}"))
            .with(&format!("metadata: {{name: {name}}}"))
    };
    assert_eq!(
        risks(&[quota("cpu: 2"), range("a", 4), deployment("a")]).len(),
        1
    );
    assert_eq!(
        risks(&[
            quota("cpu: 2"),
            range("a", 4),
            range("b", 1),
            deployment("a")
        ]),
        [""; 0]
    );
}

#[test]
fn a_missing_object_is_reported_once_and_a_claim_of_a_stateful_set_never() {
    let key = |name: &str| {
        format!("{{name: {name}, valueFrom: {{configMapKeyRef: {{name: gone, key: {name}}}}}}}")
    };
    let reader = deployment("a").container(&format!("env: [{}, {}]", key("x"), key("y")));
    assert_eq!(
        risks(&[reader]),
        [r#"it runs 1 pod; it could not be replaced: ConfigMap "gone" is missing"#]
    );
    let mounting = workload("StatefulSet", "a")
        .pod("volumes: [{name: data, persistentVolumeClaim: {claimName: gone}}]");
    assert_eq!(risks(std::slice::from_ref(&mounting)).len(), 1);
    assert_eq!(
        risks(&[mounting.with("spec: {volumeClaimTemplates: [{metadata: {name: data}}]}")]),
        [""; 0]
    );
}

#[test]
fn a_node_that_leaves_affects_only_the_workloads_for_which_no_other_stands_in() {
    let shape = |name: &str, cpu: u8, pool: &str| -> Arc<Shape> {
        let object =
            node(name, cpu, "32Gi").with(&format!("metadata: {{labels: {{pool: {pool}}}}}"));
        serde_json::from_value::<Node>(object).unwrap().shape
    };
    let selecting =
        |name: &str, selector: &str| deployment(name).pod(&format!("nodeSelector: {{{selector}}}"));
    let avoiding = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: NotIn, values: [a]}]}]}}}";
    let all = [
        selecting("a", "pool: a"),
        deployment("avoiding").pod(avoiding),
        selecting("b", "pool: b"),
        selecting("pinned", "kubernetes.io/hostname: old"),
    ];
    let affected = |shapes: Vec<Arc<Shape>>, has_new_labels| {
        let mut workloads = running::all(&stores_of(&all));
        NodeLosses {
            shapes,
            has_new_labels,
        }
        .keep_affected(&[shape("left", 8, "a")], &mut workloads);
        Vec::from_iter(workloads.iter().map(|it| it.meta.name.to_string()))
    };
    assert_eq!(affected(vec![shape("old", 8, "a")], false), ["pinned"]);
    assert_eq!(
        affected(vec![shape("old", 16, "a")], false),
        ["a", "pinned"]
    );
    assert_eq!(
        affected(vec![shape("old", 8, "b")], false),
        ["avoiding", "b", "pinned"]
    );
    assert_eq!(affected(Vec::new(), true), ["avoiding"]);
}
