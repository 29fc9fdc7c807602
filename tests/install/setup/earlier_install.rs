//! An upgrade from a running install of an earlier commit, with that commit's chart and binary.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object};
use testbed::slowly::eventually;
use testbed::{RealNode, Run};

use crate::site::{SECRET, Site, strict};

const SHAPES: &str = "/api/v1/namespaces/plimsoll/configmaps/plimsoll-shapes";
const RECORDS: &str = "/apis/plimsoll.dev/v1alpha1/namespaces/earlier";

fn admits_a_good_deploy(site: &Site) -> Result<(), String> {
    let reply = site.api.dry_run(&deployment("good").within("default"));
    reply
        .is_ok()
        .then_some(())
        .ok_or_else(|| reply.message().to_owned())
}

/// The certificate, the remembered shapes and autoscalers, the first entry of the Report, and the Diagnosis.
fn stored(site: &Site) -> [Value; 5] {
    let get = |path: &str| site.api.get(path).body;
    let keys = |text: &Value| {
        let map: Value = serde_json::from_str(text.as_str()?).ok()?;
        Some(Value::from_iter(map.as_object()?.keys().cloned()))
    };
    let (memory, report) = (
        get(SHAPES)["data"].take(),
        get(&format!("{RECORDS}/reports/plimsoll")),
    );
    let mut entries = report["status"]["entries"].as_array().into_iter().flatten();
    [
        get(SECRET)["data"].take(),
        memory["shapes.v1.json"]
            .as_str()
            .map(|it| it.contains("real-node"))
            .into(),
        keys(&memory["autoscalers.v1.json"]).into(),
        entries.find(|it| it["verdict"] == "denied").cloned().into(),
        get(&format!("{RECORDS}/diagnoses/deployment-broken"))["status"]["since"].clone(),
    ]
}

#[test]
#[ignore = "scripts/test-upgrade runs it, after it has built the earlier commit"]
fn an_upgrade_and_its_rollback_refuse_no_good_deploy_and_lose_nothing() {
    let (earlier, site) = (
        std::env::var("PLIMSOLL_EARLIER").unwrap(),
        Site::without_plimsoll(),
    );
    let (plane, values) = (&site.node.plane, strict(json!({})));
    site.node
        .load_binary(&format!("{earlier}/plimsoll"), "earlier");
    let chart = format!("{earlier}/charts/plimsoll");
    RealNode::run_helm(
        plane.helm("install --set-string image.tag=earlier"),
        chart.as_ref(),
        &values,
    )
    .shows(0, &[]);

    site.api.set_policy("checks: {placement: deny}").ok();
    site.api.namespace("earlier");
    site.api
        .apply(
            &deployment("broken")
                .container("command: [nope]")
                .within("earlier"),
        )
        .ok();
    assert_eq!(
        site.api
            .apply(&deployment("huge").requests("cpu: 10M").within("earlier"))
            .code,
        400
    );
    site.api
        .apply(&object("v1", "ConfigMap", "cluster-autoscaler-status").within("kube-system"))
        .ok();
    let before = eventually(
        "everything is stored",
        || stored(&site),
        |all| !all.contains(&Value::Null),
    );
    for path in [
        SHAPES,
        &format!("{RECORDS}/reports/plimsoll"),
        &format!("{RECORDS}/diagnoses/deployment-broken"),
    ] {
        println!("stored: {}", site.api.get(path).body);
    }

    let is_whole = |site: &Site| {
        site.await_rollout();
        site.await_drained();
        assert_eq!(stored(site), before);
        let huge = deployment("huge").requests("cpu: 10M").within("default");
        eventually(
            "it judges",
            || site.api.dry_run(&huge),
            |reply| reply.code == 400,
        );
    };
    site.under_steady_calls(
        "an upgrade, a second one, and a rollback to the earlier commit",
        admits_a_good_deploy,
        |site| {
            for _ in 0..2 {
                site.node.install(&values);
                is_whole(site);
                assert_ne!(site.api.secret_path("/validate"), "/validate/validate");
                site.plimsoll("policy")
                    .run()
                    .shows(0, &["checks.placement"]);
            }
            plane.helm("rollback plimsoll 1 -n plimsoll").succeed();
            is_whole(site);
        },
    );
    site.uninstall();
}
