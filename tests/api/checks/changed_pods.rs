//! Workloads whose pods are changed by another mutating webhook, so that the template is not what runs.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, quota, workload};
use testbed::{Mutator, eventually};

use crate::case::Case;
use crate::case::Expect::{Allow, Deny, Warn};

fn set_requests(spec: &mut Value) {
    for container in spec["containers"].as_array_mut().unwrap() {
        container["resources"]["requests"] = json!({"cpu": "100m", "memory": "16Mi"});
    }
}

fn add_sidecar(spec: &mut Value) {
    let sidecar = json!({"name": "mesh", "image": "mesh", "resources": {"requests": {"cpu": "1"}}});
    spec["containers"].as_array_mut().unwrap().push(sidecar);
}

#[test]
fn a_quotas_demand_for_requests_only_warns_where_a_webhook_may_set_them() {
    let mut case = Case::new();
    let _engine = Mutator::start(case.api, "engine", set_requests);
    case.given([quota("requests.cpu: 1")]);
    let web = || deployment("web").replicas(2);
    case.expect(&web(), Deny("quota", &["has no cpu request"]));

    case.label_namespace("mutator: engine");
    case.restart_webhook();
    case.expect(
        &web(),
        Warn("quota", &["a webhook may set it", "checks.quota: strict"]),
    );
    case.expect(&web().requests("cpu: 2"), Deny("quota", &["one pod needs"]));
    case.policy("checks: {quota: strict}");
    case.expect(&web(), Deny("quota", &["has no cpu request"]));
    case.policy("");

    // Once the Deployment has pods, a sample pod shows what the other webhook changes.
    case.api.apply(&case.place(web())).ok();
    case.start_pods("web", 2);
    case.await_used("requests.cpu", "200m");
    case.expect(&web().replicas(10), Allow);
    case.expect(
        &web().replicas(11),
        Warn("quota", &["11 pods need requests.cpu 1100m"]),
    );
}

#[test]
fn running_pods_show_that_a_webhook_lowers_what_the_template_asks() {
    let mut case = Case::new();
    let _engine = Mutator::start(case.api, "engine", set_requests);
    let app = |name: &str| deployment(name).requests("cpu: 2");
    case.given([quota("requests.cpu: 5"), app("plain")]);
    case.start_pods("plain", 1);
    case.label_namespace("mutator: engine");
    let lowered =
        |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "100m";
    let probe = case.place(workload("Pod", "p"));
    eventually(
        "the label is seen",
        || case.api.unjudged().dry_run(&probe).body,
        lowered,
    );
    case.put(app("lowered"));
    case.start_pods("lowered", 1);
    case.await_used("requests.cpu", "2100m");

    case.expect(&app("lowered").replicas(6), Allow);
    case.expect(&app("plain").replicas(6), Deny("quota", &["6 pods need"]));
    case.expect(&app("lowered").requests("cpu: 500"), Deny("node-size", &[]));
    let scale = |name: &str| {
        case.kubectl(
            &format!("scale deploy/{name} --replicas=6 --dry-run=server"),
            &Value::Null,
        )
        .code
    };
    assert_eq!([scale("lowered"), scale("plain")], [0, 1]);
}

#[test]
fn a_sidecar_that_is_injected_counts_in_the_numbers() {
    let mut case = Case::new();
    let _mesh = Mutator::start(case.api, "mesh", add_sidecar);
    case.label_namespace("mutator: mesh");
    let app = || deployment("api").requests("cpu: 1");
    case.given([quota("requests.cpu: 4")]);
    case.put(app());
    case.start_pods("api", 1);
    case.await_used("requests.cpu", "2");
    case.expect(
        &app().replicas(5),
        Deny("quota", &["requests.cpu 10 (2 each)"]),
    );
}
