//! A pod that is not working is released, and is protected again when it starts to work.

use serde_json::{Value, json};
use testbed::failures::running;
use testbed::objects::{Edit, workload};
use testbed::slowly::eventually;
use testbed::{REGISTRY, Run};

use crate::stage::{CLUSTER, Stage};

#[track_caller]
fn await_protection(stage: &Stage, app: &str, wanted: bool) -> Value {
    let first = || stage.pods(app).into_iter().next().unwrap_or_default()["metadata"].take();
    eventually("protection comes or goes", first, |meta| {
        !meta.is_null() && (meta["labels"]["plimsoll.dev/protected"] == "true") == wanted
    })
}

fn await_event(stage: &Stage, words: &str) {
    eventually(
        words,
        || stage.events(),
        |all| {
            all.iter().any(|event| {
                event["message"]
                    .as_str()
                    .unwrap_or_default()
                    .contains(words)
            })
        },
    );
}

#[test]
fn a_pod_that_is_stuck_or_done_is_released_and_one_that_gets_going_is_protected_again() {
    let stage = Stage::shared("release");
    let image = format!("{REGISTRY}/eventually:1");
    let own = "spec: {template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}}";
    stage.apply(
        workload("Job", "unpulled")
            .container(&format!("image: '{image}'"))
            .with(own),
    );
    // These two work until they are told to stop, so that a slow start cannot be what releases them.
    let until_told = |name: &str, then: &str| {
        running(
            workload("Job", name),
            &format!("until [ -e /v/stop ]; do sleep 1; done; {then}"),
        )
        .pod("volumes: [{name: v, emptyDir: {}}]")
        .container("volumeMounts: [{name: v, mountPath: /v}]")
    };
    stage.apply(until_told("crashing", "exit 1").pod("restartPolicy: OnFailure"));
    let mut lingering = until_told("lingering", "true");
    let sidecar = json!({"name": "istio-proxy", "image": testbed::BUSYBOX});
    lingering["spec"]["template"]["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(sidecar);
    stage.apply(lingering);
    for name in ["crashing", "lingering"] {
        stage.await_ready(name, 1);
        await_protection(&stage, name, true);
        stage
            .kubectl(&format!("exec job/{name} -c app -- touch /v/stop"))
            .run();
    }

    await_event(&stage, "keeps crashing");
    await_event(&stage, "only the sidecar \"istio-proxy\" is left");
    await_event(&stage, "cannot start");
    let released = await_protection(&stage, "unpulled", false);
    assert_eq!(
        released["annotations"],
        json!({"karpenter.sh/do-not-disrupt": "true", "plimsoll.dev/released": "Stuck"})
    );
    CLUSTER.node.push(&image);
    let again = await_protection(&stage, "unpulled", true);
    assert_eq!(
        again["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"],
        "false"
    );
    await_event(&stage, "working again");
    await_protection(&stage, "lingering", false);
}

#[test]
fn a_pod_past_its_longest_duration_is_released() {
    let stage = Stage::shared("overdue");
    stage.apply(workload("Job", "endless"));
    await_event(&stage, "protect.maxDuration (5s)");
    await_protection(&stage, "endless", false);
}
