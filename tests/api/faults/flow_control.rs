//! An API server whose priority and fairness limits leave no seats to spare.

use serde_json::Value;
use testbed::objects::{Edit, deployment, object, quota};
use testbed::{Server, eventually, path_of};

use crate::case::Expect::{Allow, Deny};
use crate::case::{Case, at_once, repeat_if_slow, verify};

/// Sends a subject's requests to a priority level that cannot borrow seats, and returns the FlowSchema.
fn confine(case: &mut Case, name: &str, subject: &str, limits: &str) -> Value {
    let version = "flowcontrol.apiserver.k8s.io/v1";
    case.put(
        object(version, "PriorityLevelConfiguration", name).with(&format!(
            "spec: {{type: Limited, limited: {{borrowingLimitPercent: 0, {limits}}}}}"
        )),
    );
    // Kubernetes' own schema for service accounts is at 9000.
    case.put(object(version, "FlowSchema", name).with(&format!(
        "spec: {{priorityLevelConfiguration: {{name: {name}}}, matchingPrecedence: 8999, rules: [{{subjects: [{subject}], \
         resourceRules: [{{verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true}}]}}]}}"
    )))
}

fn count(case: &Case, outcome: &str, schema: &str) -> f64 {
    let metrics = case.api.get("/metrics").ok();
    let series = format!("flowcontrol_{outcome}_requests_total{{flow_schema=\"{schema}\"");
    Server::sum(metrics.as_str().unwrap(), &[&series])
}

#[test]
fn denials_are_rechecked_while_the_requests_being_judged_hold_every_seat_for_service_accounts() {
    let mut case = Case::with([quota("cpu: 2")]);
    case.tenant_kubeconfig("edit");
    let pipeline = case.plane.api_of(&case.namespace, "edit");
    // One share is three seats.
    confine(
        &mut case,
        "crowded",
        "{kind: Group, group: {name: 'system:serviceaccounts'}}",
        "nominalConcurrencyShares: 1, limitResponse: {type: Queue, queuing: {}}",
    );
    let ask = |replicas| {
        pipeline.dry_run(&case.place(deployment("api").requests("cpu: 1").replicas(replicas)))
    };
    let confined = || {
        verify(&ask(2), Allow);
        count(&case, "dispatched", "crowded")
    };
    eventually("the level is in force", confined, |count| *count > 0.0);
    for reply in repeat_if_slow(|| at_once(12, |_| ask(4))) {
        verify(&reply, Deny("quota", &["allows 2 in all"]));
    }
}

#[test]
fn a_command_that_the_api_server_throttles_tries_again() {
    let mut case = Case::new();
    case.put(object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "throttled").with(
        "{roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: throttled}]}",
    ));
    let schema = confine(
        &mut case,
        "throttled",
        "{kind: User, user: {name: throttled}}",
        "nominalConcurrencyShares: 0, limitResponse: {type: Reject}",
    );
    let file = case.plane.scratch.write(
        "throttled.json",
        deployment("large").requests("cpu: 64").to_string(),
    );
    let start = || {
        case.plane
            .scratch
            .spawn(&mut case.plimsoll(&format!("check -f {file} --as throttled")))
    };
    let mut check = start();
    let rejections = || {
        if check.exit().is_some() {
            check = start();
        }
        count(&case, "rejected", "throttled")
    };
    eventually("it is throttled", rejections, |count| *count > 0.0);
    case.api.delete(&path_of(&schema)).ok();
    let (exit, log) = eventually(
        "it ends",
        || (check.exit(), check.log()),
        |(exit, _)| exit.is_some(),
    );
    assert!(
        exit == Some(1) && log.contains("denied [node-size]") && !log.contains("note:"),
        "{log}"
    );
}
