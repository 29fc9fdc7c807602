//! A signal is short, and only new attempts are judged, so the same deploy can be run again.

use serde_json::Value;
use testbed::objects::{Edit, condition, deployment, object};
use testbed::slowly::{eventually, holds_for};
use testbed::{REGISTRY, Run};

use super::{Pipeline, app, await_words, ends, raise_flag, spawn, with_both_helms};
use crate::stage::CLUSTER;

#[test]
fn the_same_release_passes_when_it_runs_again_and_brings_the_secret() {
    with_both_helms("back-secret", |pipeline| {
        let needy = app("true").container("envFrom: [{secretRef: {name: keys}}]");
        pipeline.upgrade(&[app("true")], "").succeed();
        let without = pipeline.upgrade(std::slice::from_ref(&needy), "");
        pipeline
            .under_wait("", &without)
            .run()
            .shows(1, &["secret \"keys\" not found"]);
        pipeline.stage.await_signal_expiry();
        let with = pipeline.upgrade(&[needy, object("v1", "Secret", "keys")], "");
        pipeline.under_wait("", &with).succeed();
    });
}

#[test]
fn after_the_tag_is_pushed_wait_waits_for_the_next_pull() {
    let pipeline = Pipeline::with_helm_4("back-tag");
    let (stage, image) = (&pipeline.stage, format!("{REGISTRY}/back:1"));
    stage.apply(app("true").container(&format!("image: '{image}'")));
    stage
        .plimsoll("wait deploy/app")
        .run()
        .shows(1, &["does not exist"]);
    let wait = spawn(stage.plimsoll("wait deploy/app --settle 0s"));
    await_words(&wait, "awaiting its next attempt");
    CLUSTER.node.push(&image);
    ends(wait, 0, &["deployment/app: ready"]);
}

#[test]
fn a_signal_stays_until_helm_has_seen_the_slowest_workload_of_its_release_and_no_other() {
    let pipeline = Pipeline::with_helm_4("back-several");
    let stage = &pipeline.stage;
    let slow = |name: &str| {
        let labels = format!("{{app: {name}}}");
        app(&format!("until [ -e /flags/several-{name} ]; do sleep 1; done")).with(&format!(
            "{{metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}}}}}}}"
        ))
    };
    stage.apply(slow("stranger"));
    let mut helm = spawn(pipeline.upgrade(
        &[deployment("app").container("command: [nope]"), slow("slow")],
        "",
    ));
    stage.await_signal(&[]);
    let live = || stage.get("apps/v1", "deployments/app");
    let is_plimsolls =
        |live: &Value, name: &str| condition(live, name).to_string().contains("Plimsoll");
    eventually("the signal for kubectl has expired", live, |it| {
        !is_plimsolls(it, "Progressing")
    });
    holds_for(5, || {
        assert!(
            is_plimsolls(&live(), "Stalled") && helm.exit().is_none(),
            "{}",
            live()
        )
    });
    raise_flag("several-slow");
    ends(
        helm,
        1,
        &["\"nope\" does not exist", "This signal lapses at"],
    );
    eventually("it has expired", || stage.signal(), Value::is_null);
    assert_eq!(
        stage.plimsoll("report -o json").run().json()["entries"][0]["count"],
        1
    );
}
