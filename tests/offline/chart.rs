//! The Helm chart, as `helm template` renders it with different values.

use serde_json::{Value, json};
use testbed::{Outcome, Run, repository, tool};

fn render(set: &str, namespace: &str, values: &Value) -> Outcome {
    tool(set, "helm")
        .args([
            "template",
            "plimsoll",
            "--kube-version=1.30.0",
            "-n",
            namespace,
            "-f",
            "-",
        ])
        .arg(repository("charts/plimsoll"))
        .feed(values.to_string())
}

fn everything() -> Value {
    let on = json!({"enabled": true});
    json!({"monitoring": {"serviceMonitor": on, "prometheusRule": on, "grafanaDashboard": on}, "certificates": {"certManager": on}})
}

#[test]
fn rendering_twice_gives_the_same_bytes_and_no_field_that_the_replicas_write() {
    for set in ["kubernetes", "helm3"] {
        let first = render(set, "plimsoll", &everything())
            .shows(
                0,
                &[
                    "kind: ServiceMonitor",
                    "kind: PrometheusRule",
                    "kind: Certificate",
                    "--tls-secret=",
                    "--workload-metrics",
                ],
            )
            .stdout;
        assert_eq!(render(set, "plimsoll", &everything()).stdout, first);
        assert!(
            !first.contains("caBundle")
                && !first.contains("path: /validate")
                && !first.contains("kind: Secret")
                && !first.contains("policy.yaml:")
        );
    }
}

#[test]
fn rights_over_nodes_come_only_when_a_value_asks() {
    let grants = |values: Value| {
        let rendered = render("kubernetes", "plimsoll", &values)
            .shows(0, &[])
            .stdout;
        ["pods/eviction", "resources: [nodes], verbs: [delete]"].map(|rule| rendered.contains(rule))
    };
    assert_eq!(grants(json!({})), [false, false]);
    assert_eq!(
        grants(json!({"policy": {"nodes": {"retire": {"enabled": true}}}})),
        [true, false]
    );
    assert_eq!(
        grants(json!({"watcher": {"rights": {"deleteNodes": true}}})),
        [false, true]
    );
}

#[test]
fn the_priority_level_is_made_unless_it_has_no_shares() {
    let has_level = |shares: Value| {
        let values = json!({"webhook": {"concurrencyShares": shares}});
        let rendered = render("kubernetes", "plimsoll", &values).shows(0, &[]);
        rendered.stdout.contains("flowcontrol.apiserver.k8s.io")
    };
    // Null removes the value, which is also missing after an upgrade with --reuse-values.
    assert_eq!(
        [Value::Null, json!(20), json!(0)].map(has_level),
        [true, true, false]
    );
}

#[test]
fn wrong_values_are_refused_and_any_namespace_will_do() {
    render(
        "kubernetes",
        "plimsoll",
        &json!({"webhook": {"replica": 3}}),
    )
    .shows(1, &["replica"]);
    render(
        "kubernetes",
        "plimsoll",
        &json!({"policy": {"mode": "audit"}}),
    )
    .shows(1, &["mode"]);
    render(
        "kubernetes",
        "plimsoll",
        &json!({"webhook": {"hostNetwork": true, "port": 10250}}),
    )
    .shows(1, &["the kubelet uses that port"]);
    render("kubernetes", "default", &json!({})).shows(0, &["kube-public"]);
    render("kubernetes", "kube-system", &json!({})).shows(0, &[]);
}

#[test]
fn each_right_can_be_withdrawn_and_a_job_then_removes_what_was_set_with_it() {
    let rendered = |watcher: Value| {
        let text = render("kubernetes", "plimsoll", &json!({"watcher": watcher}))
            .shows(0, &[])
            .stdout;
        let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        let find = |kind: &str, name: &str| {
            let found = objects
                .iter()
                .find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
            found.cloned().unwrap_or_default()
        };
        let rules = find("ClusterRole", "plimsoll-watcher").to_string();
        let tidied =
            find("Job", "plimsoll-tidy")["spec"]["template"]["spec"]["containers"][0]["args"][2]
                .clone();
        (
            [
                "deployments/status",
                "jobs/status",
                "plimsoll-protected",
                "pods/log",
            ]
            .map(|right| rules.contains(right)),
            tidied,
        )
    };
    let without = |right: &str| rendered(json!({"rights": {right: false}}));
    assert_eq!(rendered(json!({})), ([true; 4], Value::Null));
    assert_eq!(
        without("endDeploys"),
        ([false, true, true, true], json!("stalls"))
    );
    assert_eq!(
        without("failJobs"),
        ([true, false, true, true], Value::Null)
    );
    assert_eq!(
        without("readLogs"),
        ([true, true, true, false], Value::Null)
    );
    assert_eq!(
        without("budgets"),
        ([true, true, false, true], json!("budgets"))
    );
    assert_eq!(
        rendered(json!({"enabled": false})),
        ([false; 4], json!("nodes,budgets,stalls"))
    );
}
