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
                ],
            )
            .stdout;
        assert_eq!(render(set, "plimsoll", &everything()).stdout, first);
        assert!(
            !first.contains("caBundle")
                && !first.contains("kind: Secret")
                && !first.contains("policy.yaml:")
        );
    }
}

#[test]
fn rights_over_nodes_come_only_when_a_value_asks() {
    let grants = |values: Value| {
        ["pods/eviction", "resources: [nodes], verbs: [delete]"].map(|rule| {
            render("kubernetes", "plimsoll", &values)
                .stdout
                .contains(rule)
        })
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
    .shows(1, &["the kubelet's"]);
    render("kubernetes", "default", &json!({})).shows(0, &["kube-public"]);
    render("kubernetes", "kube-system", &json!({})).shows(0, &[]);
}
