use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node, object};

use crate::cache::Stores;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::offline;
use crate::fit::nodes::growth;
use crate::fit::{self, CheckInputs, Severity};
use crate::model::workload::{Kind, Workload};
use crate::policy::Policy;

const DRA: &str = "resource.k8s.io/v1";
const DENY: Option<Severity> = Some(Severity::Deny);
const WARN: Option<Severity> = Some(Severity::Warn);

fn slice(name: &str, devices: usize) -> Value {
    let mut slice = object(DRA, "ResourceSlice", name).with(&format!(
        "spec: {{driver: gpu.io, nodeName: big, pool: {{name: {name}, generation: 1, resourceSliceCount: 1}}}}"
    ));
    slice["spec"]["devices"] = vec![json!({}); devices].into();
    slice
}

fn template(requests: &str) -> Value {
    object(DRA, "ResourceClaimTemplate", "t").with(&format!(
        "spec: {{spec: {{devices: {{requests: [{requests}]}}}}}}"
    ))
}

fn gpus(count: u32) -> Value {
    template(&format!(
        "{{exactly: {{deviceClassName: gpu, count: {count}}}}}"
    ))
}

fn claiming() -> Value {
    deployment("a").pod("resourceClaims: [{name: a, resourceClaimTemplateName: t}]")
}

/// On a node of eight GPUs, unless `more` replaces them.
fn worst(workload: &Value, more: &[Value]) -> Option<Severity> {
    let class = object(DRA, "DeviceClass", "gpu")
        .with("spec: {extendedResourceName: a.io/gpu, selectors: [{cel: {expression: device.driver == 'gpu.io'}}]}");
    let stores = Stores::new(fit::needs());
    for object in [node("big", 8, "32Gi"), class, slice("own", 8)]
        .iter()
        .chain(more)
    {
        offline::apply(&stores, "plimsoll", object).unwrap();
    }
    offline::declare_complete(&stores, |_| true);
    let capacity = growth::capacity(
        &stores,
        &stores.get::<Nodes>().all(),
        Vec::new(),
        &Default::default(),
    );
    let inputs = CheckInputs::new(&stores, Some(Arc::new(capacity)), Instant::now());
    let workload = Workload::parse(Kind::Deployment, workload).unwrap();
    let verdict = fit::judge(&workload, None, &inputs, &Policy::default());
    assert!(
        verdict
            .rulings
            .iter()
            .all(|ruling| ruling.found.check.name == "devices"),
        "{verdict:?}"
    );
    verdict.worst()
}

#[test]
fn nine_of_eight_are_denied_however_they_are_asked_for() {
    for (count, expected) in [(8, None), (9, DENY)] {
        let rest = count - 5;
        let ask = |count: u32| format!("deviceClassName: gpu, count: {count}");
        for requests in [
            format!("{{exactly: {{{}}}}}", ask(count)),
            format!("{{{}}}", ask(count)),
            format!(
                "{{exactly: {{{}}}}}, {{exactly: {{{}}}}}",
                ask(5),
                ask(rest)
            ),
            format!("{{firstAvailable: [{{{}}}, {{{}}}]}}", ask(16), ask(count)),
        ] {
            assert_eq!(
                worst(&claiming(), &[template(&requests)]),
                expected,
                "{requests}"
            );
        }
        for resource in ["a.io/gpu", "deviceclass.resource.kubernetes.io/gpu"] {
            let limits = |count: u32| format!("{resource}: {count}");
            assert_eq!(
                worst(&deployment("a").limits(&limits(count)), &[]),
                expected
            );
            assert_eq!(
                worst(&claiming().limits(&limits(rest)), &[gpus(5)]),
                expected
            );
        }
    }
}

#[test]
fn what_voids_the_count_is_never_a_denial() {
    let in_cloud = node("big", 8, "32Gi").with("spec: {providerID: 'aws:///i-1'}");
    for (change, expected) in [
        (
            slice("own", 8).with("spec: {pool: {resourceSliceCount: 2}}"),
            None,
        ),
        (
            slice("own", 1).with("spec: {devices: [{allowMultipleAllocations: true}]}"),
            None,
        ),
        (
            slice("fabric", 1).with("spec: {nodeName: null, allNodes: true}"),
            None,
        ),
        (slice("own", 0), WARN),
        (in_cloud, WARN),
        (slice("nics", 8).with("spec: {driver: nic.io}"), DENY),
    ] {
        assert_eq!(
            worst(&claiming(), &[gpus(9), change.clone()]),
            expected,
            "{change}"
        );
    }
    let by_plugin = node("big", 8, "32Gi").with("status: {allocatable: {a.io/gpu: 9}}");
    assert_eq!(
        worst(&deployment("a").limits("a.io/gpu: 9"), &[by_plugin]),
        None
    );
    let mark = "metadata: {labels: {app.kubernetes.io/instance: a}}";
    assert_eq!(worst(&claiming().with(mark), &[gpus(9).with(mark)]), WARN);
    assert_eq!(worst(&claiming(), &[]), None);
}

#[test]
fn one_claim_holds_at_most_32_devices() {
    assert_eq!(worst(&claiming(), &[slice("own", 64), gpus(32)]), None);
    assert_eq!(worst(&claiming(), &[slice("own", 64), gpus(33)]), DENY);
}
