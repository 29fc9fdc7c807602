//! The `rollout` check: updates whose new pod needs something that the old pod holds.

use testbed::eventually;
use testbed::objects::{Edit, deployment, workload};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::placement::{IN_PLACE, ZONE, apart, mounting, zoned};
use crate::case::{Case, verify};

#[test]
fn an_update_that_needs_what_the_old_pod_holds() {
    let mut case = Case::with_nodes([zoned("a-1", "a"), zoned("a-2", "a")]);
    case.bind_claim("single", "ReadWriteOncePod");
    case.bind_claim("local", "ReadWriteOnce");
    let port = |name: &str, number: u16| {
        deployment(name).container(&format!(
            "ports: [{{containerPort: 80, hostPort: {number}}}]"
        ))
    };
    let host = "kubernetes.io/hostname";
    let all = [
        mounting(deployment("single"), "single"),
        port("everywhere", 80).replicas(2),
        apart(deployment("zonal"), ZONE, ""),
        apart(mounting(deployment("attached"), "local"), host, ""),
        port("roomy", 81),
        apart(
            deployment("by-revision"),
            ZONE,
            "matchLabelKeys: [pod-template-hash]",
        ),
        mounting(deployment("beside"), "local"),
    ];
    case.restart_webhook();
    for object in &all {
        verify(&case.api.dry_run(&case.place(object.clone())), Allow);
        case.put(object.clone());
        let name = object["metadata"]["name"].as_str().unwrap();
        let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1);
        case.start_pods(name, replicas as usize);
    }
    let changed = |n: usize| all[n].clone().container("image: new");
    let expected = [
        Deny(
            "rollout",
            &[
                "ReadWriteOncePod claim \"single\"",
                "maxSurge: 0",
                "Recreate",
            ],
        ),
        Warn("rollout", &["host port 80"]),
        Warn("rollout", &["one pod for each topology"]),
        Warn("rollout", &["ReadWriteOnce claim"]),
        Allow,
        Allow,
        Allow,
    ];
    for (n, expected) in expected.into_iter().enumerate() {
        case.expect(&changed(n), expected);
    }
    for n in 0..4 {
        case.expect(&changed(n).with(IN_PLACE), Allow);
    }
    case.expect(&all[0], Allow);
    case.expect(&changed(1).replicas(1), Allow);
    case.expect(
        &changed(1).container("ports: [{containerPort: 80, hostPort: 82}]"),
        Allow,
    );
    case.expect(
        &all[0].clone().replicas(2),
        Deny("rollout", &["only 1 of 2"]),
    );
    case.expect(
        &mounting(
            workload("Job", "turns").with("spec: {parallelism: 2}"),
            "single",
        ),
        Allow,
    );

    // Undoing an update that is stuck needs no new pod.
    case.put(changed(0));
    eventually(
        "it has both pods",
        || case.deployment("single"),
        |live| live["status"]["replicas"] == 2,
    );
    case.expect(&all[0], Allow);
}
