//! The risks that the watcher can learn of only from a kubelet's Events.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object};
use testbed::slowly::eventually;
use testbed::{REGISTRY, Run};

use crate::stage::{CLUSTER, Stage};

fn server(name: &str) -> Value {
    deployment(name).container("command: [sleep, '9999']")
}

/// Each Diagnosis as `NAME IMPACT CAUSE`.
fn diagnosed(stage: &Stage) -> Vec<String> {
    let line = |it: &Value| {
        format!(
            "{} {} {}",
            it["spec"]["workload"]["name"], it["status"]["impact"], it["status"]["cause"]
        )
    };
    stage
        .diagnoses()
        .iter()
        .map(|it| line(it).replace('"', ""))
        .collect()
}

#[test]
fn a_secret_that_goes_is_a_risk_and_a_pull_secret_that_never_was_is_not() {
    let stage = Stage::shared("lost-secret");
    let registry = object("v1", "Secret", "registry")
        .with("{type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{}'}}");
    stage.apply(object("v1", "Secret", "tls"));
    stage.apply(registry.clone());
    let mounting = server("mounting")
        .pod("volumes: [{name: tls, secret: {secretName: tls}}]")
        .container("volumeMounts: [{name: tls, mountPath: /tls}]");
    stage.deploy(mounting);
    stage.deploy(server("pulling").pod("imagePullSecrets: [{name: registry}]"));
    stage.deploy(server("public").pod("imagePullSecrets: [{name: never}]"));
    // Times in Events have whole seconds, and the Secrets must go in a later one than the pods became ready in.
    stage.assert_no_signal_for(2);
    stage.kubectl("delete secret tls registry").succeed();
    let look = || {
        // A kubelet looks at a pod's Secrets every minute or so, and whenever the pod changes.
        let nudge = format!(
            "annotate pods --all --overwrite nudged={}",
            jiff::Timestamp::now().as_second() / 10
        );
        stage.kubectl(&nudge).succeed();
        diagnosed(&stage)
    };
    let expected = ["mounting AtRisk ConfigMissing", "pulling AtRisk ImagePull"];
    eventually("both are at risk", look, |all| *all == expected);

    // The user may see that a Secret is back, which the watcher learns only when the kubelet falls silent.
    stage
        .plimsoll("why deploy/pulling")
        .run()
        .shows(0, &["AtRisk (ImagePull)", "registry"]);
    stage.apply(registry);
    stage
        .plimsoll("why deploy/pulling")
        .run()
        .shows(0, &["nothing is wrong"]);
    stage.assert_never_signalled();
}

#[test]
fn an_image_that_can_no_longer_be_pulled_is_a_risk_to_those_that_run_it() {
    let stage = Stage::shared("lost-image");
    // The node has this image, but the registry does not, as after its tag has been deleted.
    let image = format!("{REGISTRY}/pruned:1");
    CLUSTER.node.tag_on_node(&image);
    stage.deploy(server("running").container(&format!("image: '{image}'")));
    stage.deploy(server("other"));
    stage.assert_no_signal_for(2);
    let newcomer =
        server("newcomer").container(&format!("{{image: '{image}', imagePullPolicy: Always}}"));
    stage.apply(newcomer);
    let expected = ["newcomer Blocked ImagePull", "running AtRisk ImagePull"];
    eventually(
        "the running one is at risk",
        || diagnosed(&stage),
        |all| *all == expected,
    );
    let audit = stage
        .plimsoll("check -o json")
        .run()
        .shows(0, &["can no longer be pulled"])
        .json();
    assert_eq!(
        (&audit["findings"][0]["name"], &audit["findings"][1]),
        (&json!("running"), &Value::Null)
    );

    CLUSTER.node.push(&image);
    stage.kubectl("delete pod -l app=newcomer").succeed();
    let is_cured = |all: &Vec<String>| !all.iter().any(|it| it.starts_with("running"));
    eventually("a pull has worked again", || diagnosed(&stage), is_cured);
}
