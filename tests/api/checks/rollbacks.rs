//! Updates under a LimitRange or quota that was added after the pods started. A rollback is never denied.
//! An update is denied if it would stop working pods that could not be replaced.

use serde_json::Value;
use testbed::objects::{Edit, deployment, limit_range, node, quota, workload};
use testbed::{eventually, path_of};

use crate::case::Case;
use crate::case::Expect::{Deny, Warn};

fn sized(kind: &str, name: &str, memory: &str) -> Value {
    workload(kind, name).limits(&format!("memory: {memory}"))
}

#[test]
fn a_return_to_an_earlier_template_only_warns_and_a_new_one_of_that_size_is_denied() {
    let mut case = Case::new();
    let kinds = ["Deployment", "StatefulSet", "DaemonSet", "CronJob"];
    let of = |kind: &str, memory: &str| sized(kind, &kind.to_lowercase(), memory);
    for memory in ["128Mi", "64Mi"] {
        for kind in kinds {
            let path = path_of(&case.put(of(kind, memory)));
            let is_seen =
                |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
            eventually(
                "its revision is made",
                || case.api.get(&path).body,
                |it| kind == "CronJob" || is_seen(it),
            );
        }
        let run = format!(
            "create job run-{} --from cronjob/cronjob",
            memory.to_lowercase()
        );
        case.kubectl(&run, &Value::Null).shows(0, &[]);
    }
    case.given([limit_range("max: {memory: 100Mi}")]);
    for kind in kinds {
        case.expect(
            &of(kind, "128Mi"),
            Warn("limit-range", &["it is a rollback"]),
        );
        case.expect(
            &of(kind, "128Mi").container("image: new"),
            Deny("limit-range", &[]),
        );
    }
    let reverted = "spec: {template: {metadata: {labels: {version: '3'}}}}";
    case.expect(
        &of("Deployment", "128Mi").with(reverted),
        Warn("limit-range", &["it is a rollback"]),
    );
    case.expect(
        &sized("Deployment", "another", "128Mi"),
        Deny("limit-range", &[]),
    );
}

impl Case {
    /// Puts a workload and starts its pods as they appear, since a StatefulSet creates them one at a time.
    fn serve(&mut self, workload: Value) {
        let path = path_of(&self.put(workload));
        let start_all = || {
            let pods = self
                .api
                .list(&self.path("", "pods?fieldSelector=status.phase=Pending"));
            for pod in pods
                .iter()
                .filter(|pod| pod["spec"]["nodeName"].is_string())
            {
                self.start_pod(pod);
            }
            self.api.get(&path).body
        };
        eventually("its pods work", start_all, |it| {
            it["status"]["numberAvailable"] == 1
                || (it["spec"]["replicas"].is_number()
                    && it["status"]["availableReplicas"] == it["spec"]["replicas"])
        });
    }
}

#[test]
fn an_update_that_stops_working_pods_which_cannot_be_replaced_is_denied() {
    let mut case = Case::with_nodes([node("only", 8, "32Gi")]);
    let rows = [
        ("Deployment", "strategy: {type: Recreate}", true),
        (
            "Deployment",
            "strategy: {rollingUpdate: {maxUnavailable: 100%}}",
            true,
        ),
        (
            "Deployment",
            "strategy: {rollingUpdate: {maxUnavailable: 1, maxSurge: 0}}",
            true,
        ),
        (
            "Deployment",
            "replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}}",
            false,
        ),
        ("Deployment", "", false),
        ("StatefulSet", "replicas: 2", true),
        ("StatefulSet", "updateStrategy: {type: OnDelete}", false),
        (
            "StatefulSet",
            "updateStrategy: {rollingUpdate: {partition: 1}}",
            false,
        ),
        ("DaemonSet", "", true),
        (
            "DaemonSet",
            "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}",
            false,
        ),
    ];
    let all = rows
        .iter()
        .enumerate()
        .map(|(index, (kind, spec, is_denied))| {
            let object = sized(kind, &format!("app-{index}"), "128Mi");
            (object.with(&format!("spec: {{{spec}}}")), *is_denied)
        });
    let all: Vec<(Value, bool)> = all.collect();
    for (object, _) in &all {
        case.serve(object.clone());
    }
    let idle =
        sized("Deployment", "never-worked", "128Mi").with("spec: {strategy: {type: Recreate}}");
    case.put(idle.clone());
    case.given([limit_range("max: {memory: 100Mi}")]);
    for (object, is_denied) in all.into_iter().chain([(idle, false)]) {
        let expected = if is_denied {
            Deny(
                "limit-range",
                &["stops working pods before it replaces them"],
            )
        } else {
            Warn("limit-range", &["no better before"])
        };
        case.expect(&object.container("image: new"), expected);
    }
    case.kubectl("rollout restart statefulset/app-5", &Value::Null)
        .shows(1, &["stops working pods"]);
    case.kubectl(
        "set resources deploy/app-0 --limits memory=64Mi",
        &Value::Null,
    )
    .shows(0, &[]);
}

#[test]
fn under_a_lowered_quota_recreating_is_denied_only_if_fewer_pods_would_work() {
    let mut case = Case::new();
    let app = |replicas: usize| {
        deployment("api")
            .replicas(replicas)
            .with("spec: {strategy: {type: Recreate}}")
    };
    case.serve(app(3));
    case.given([quota("pods: 2")]);
    case.expect(
        &app(3).container("image: new"),
        Deny("quota", &["stops working pods"]),
    );

    case.serve(app(2));
    case.given([app(3)]);
    let is_seen = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
    eventually("it has seen that", || case.deployment("api"), is_seen);
    case.expect(
        &app(3).container("image: new"),
        Warn("quota", &["no better before"]),
    );
}
