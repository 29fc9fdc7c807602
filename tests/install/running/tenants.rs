//! Huge objects stay within the chart's memory limits, and switching the watcher off leaves nothing behind.

use serde_json::json;
use testbed::objects::{Edit, deployment, workload};
use testbed::slowly::eventually;
use testbed::{Run, outsized};

use crate::site::Site;

#[test]
fn outsized_objects_restart_no_container_and_a_watcher_that_is_switched_off_strands_nothing() {
    let mut values = json!({
        "networkPolicy": {"enabled": true},
        "policy": {"protect": {"blockDrain": true}, "diagnose": {"stallFor": "1h"}},
    });
    let site = Site::with(&values);
    let kubectl = |arguments: &str| {
        site.node
            .plane
            .kubectl(&format!("-n tenant {arguments}"))
            .succeed()
    };
    site.api.namespace("tenant");
    for object in [
        workload("Job", "crunch"),
        deployment("stuck").container("command: [nope]"),
    ] {
        site.api.apply(&object.within("tenant")).ok();
    }
    site.under_steady_applies("outsized objects", |site| {
        for n in 0..14 {
            let set = outsized::daemon_set(&format!("large-{n}"), 50_000);
            site.api.create(&set.within("tenant")).ok();
        }
    });
    site.assert_no_restarts();
    site.api
        .delete("/apis/apps/v1/namespaces/tenant/daemonsets")
        .ok();

    let found = || {
        let everything = kubectl("get pods,deploy,pdb -o json");
        [
            "\"Stalled\"",
            "plimsoll-protected",
            "block-drain",
            "do-not-disrupt",
        ]
        .map(|word| everything.contains(word))
    };
    eventually(
        "the signal, the budget, the label and the annotation are there",
        found,
        |found| *found == [true; 4],
    );
    values["watcher"]["enabled"] = false.into();
    site.node.install(&values);
    assert_eq!(found(), [false, false, false, true]);
    kubectl("delete jobs,deployments --all");
}
