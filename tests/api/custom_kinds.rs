//! Custom resources that the chart value `customKinds` names.

use serde_json::Value;
use testbed::objects::{Edit, deployment, object, quota};

use crate::case::Case;
use crate::case::Expect::{Allow, Deny};

#[test]
fn they_are_judged_like_a_deployment() {
    let mut case = Case::new();
    case.define("argoproj.io/v1alpha1", "Rollout", true);
    case.define("serving.knative.dev/v1", "Service", true);
    let rollout = || {
        deployment("api")
            .with("{apiVersion: argoproj.io/v1alpha1, kind: Rollout}")
            .requests("cpu: 1")
            .replicas(2)
    };
    case.given([quota("cpu: 4")]);
    case.expect(&rollout(), Allow);
    case.expect(
        &rollout().requests("cpu: 10M"),
        Deny(
            "node-size",
            &["Rollout \"api\"", "spec.template.spec.containers[0]"],
        ),
    );
    case.expect(&rollout().replicas(5), Deny("quota", &["spec.replicas"]));
    case.expect(
        &object("argoproj.io/v1alpha1", "Rollout", "borrower")
            .with("spec: {workloadRef: {name: api}}"),
        Allow,
    );
    let service = object("serving.knative.dev/v1", "Service", "fn")
        .with("spec: {template: {spec: {containers: [{image: x}]}}}");
    case.expect(
        &service.requests("cpu: 500"),
        Deny("node-size", &["container 0"]),
    );

    case.put(rollout());
    case.kubectl("scale rollouts.argoproj.io/api --replicas=5", &Value::Null)
        .shows(1, &["[quota]"]);

    let unreadable = case
        .api
        .dry_run(&case.place(rollout().requests("cpu: lots")));
    assert!(
        unreadable.is_ok() && unreadable.warnings[0].contains("\"lots\" is not a quantity"),
        "{unreadable:?}"
    );
}
