//! Under the chart's own memory limits, and with the chart's own switches.

use serde_json::json;
use testbed::objects::{Edit, deployment, workload};
use testbed::{Run, eventually, outsized};

use crate::site::Site;

#[test]
fn outsized_objects_restart_no_container_and_a_watcher_that_is_switched_off_strands_nothing() {
    let mut values = json!({
        "webhook": {"timeoutSeconds": 30}, "networkPolicy": {"enabled": true},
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
    site.assert_steady();
    site.api
        .delete("/apis/apps/v1/namespaces/tenant/daemonsets")
        .ok();

    let marks = || {
        let everything = kubectl("get pods,deploy,pdb -o json");
        [
            "\"Stalled\"",
            "plimsoll-protected",
            "block-drain",
            "do-not-disrupt",
        ]
        .map(|mark| everything.contains(mark))
    };
    eventually("every mark is there", marks, |marks| *marks == [true; 4]);
    values["watcher"]["enabled"] = false.into();
    site.node.install(&values);
    assert_eq!(marks(), [false, false, false, true]);
    kubectl("delete jobs,deployments --all");
}
