//! Peak memory and time to ready, in a large cluster.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::objects::owned;
use testbed::{Api, Process, eventually, path_of};

use crate::fixtures::{Cluster, NAMESPACES, in_parallel, node_name, review, service};
use crate::generated::{GeneratedCluster, PODS_EACH, StoredService};
use crate::load::Endpoint;
use crate::table::{Samples, Table, Target};

const STARTS: usize = 3;
const STORED_PODS: usize = 5000;

pub fn measure(table: &mut Table, cluster: &Cluster) {
    let api = &cluster.plane.api;

    let (mut ready, mut peak) = (Samples::default(), Samples::default());
    for _ in 0..STARTS {
        let started = Instant::now();
        let webhook = Endpoint::plimsoll(cluster);
        ready.0.push(started.elapsed().as_secs_f64());
        wait_until_idle(&webhook.process);
        webhook.load(
            &review(&service("Deployment", "shop", 50_000), "team-7"),
            true,
            2000,
        );
        peak.0.push(webhook.process.memory("VmHWM"));
    }
    table.add(
        "webhook at 5,000 nodes, 5,000 namespaces and 20,000 claims: ready",
        &ready,
        " s",
        Target::AtMost(5.0),
    );
    table.add("the same: peak memory", &peak, " MiB", Target::AtMost(48.0));

    for kind in ["validating", "mutating"] {
        api.delete(&format!(
            "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/plimsoll"
        ))
        .ok();
    }
    let templates = ["Deployment", "ReplicaSet", "Pod"].map(|kind| service(kind, "shop", 2500));
    let original = running_service(api, &templates, 0);
    in_parallel(1..STORED_PODS / PODS_EACH, |n| {
        drop(running_service(api, &templates, n))
    });
    let peaks = |flags: &str| {
        Samples(
            (0..STARTS)
                .map(|_| peak_of_a_watcher(cluster, flags))
                .collect(),
        )
    };
    table.add(
        "watcher there, with 5,000 pods: peak memory",
        &peaks(""),
        " MiB",
        Target::None,
    );
    for (pods, target) in [
        (STORED_PODS, Target::None),
        (50_000, Target::None),
        (150_000, Target::AtMost(200.0)),
    ] {
        let generated = GeneratedCluster::start(&cluster.plane, &original, pods);
        let peak = peaks(&format!("--server http://127.0.0.1:{}", generated.port));
        table.add(
            &format!("the same with {pods} generated pods"),
            &peak,
            " MiB",
            target,
        );
    }
}

/// A server may be ready before it has listed its optional kinds, and those count toward its memory.
fn wait_until_idle(process: &Process) {
    let cpu_in_a_second = || {
        let before = process.cpu();
        std::thread::sleep(Duration::from_secs(1));
        process.cpu() - before
    };
    eventually("it has listed everything", cpu_in_a_second, |cpu| {
        *cpu < 0.05
    });
}

fn peak_of_a_watcher(cluster: &Cluster, flags: &str) -> f64 {
    // The last watcher was killed, and this one would wait for its Lease to expire.
    cluster
        .plane
        .api
        .delete("/apis/coordination.k8s.io/v1/namespaces/plimsoll/leases");
    let watcher = cluster
        .chart
        .watcher_with(&cluster.plane, flags)
        .ready_within(600);
    watcher.wait_to_lead();
    wait_until_idle(&watcher.process);
    testbed::holds_for(5, || {
        assert_eq!(
            watcher.metric(&["plimsoll_writes_total"]),
            0.0,
            "a healthy cluster causes no writes"
        )
    });
    watcher.process.memory("VmHWM")
}

/// A Deployment, its ReplicaSet and its pods, with the statuses that their controllers and kubelets would give.
fn running_service(api: &Api, [deployment, set, pod]: &[Value; 3], n: usize) -> StoredService {
    let make = |mut object: Value, name: String, status: &Value| {
        (object["metadata"]["name"], object["metadata"]["namespace"]) =
            (name.into(), format!("team-{}", n % NAMESPACES).into());
        object["metadata"]["annotations"]["deployment.kubernetes.io/revision"] = "1".into();
        let mut stored = api.create(&object).ok();
        stored["status"] = testbed::objects::merged(stored["status"].take(), status.clone());
        api.send(
            "PUT",
            &(path_of(&stored) + "/status"),
            "application/json",
            &stored,
        )
        .ok()
    };
    let (time, hash) = ("2026-01-01T00:00:00Z", format!("{:010x}", n * 7919));
    let condition = |name: &str, reason: &str| json!({"type": name, "status": "True", "reason": reason, "message": "as its controller usually words it", "lastTransitionTime": time});
    let counts = json!({"observedGeneration": 1, "replicas": PODS_EACH, "readyReplicas": PODS_EACH, "availableReplicas": PODS_EACH});
    let conditions = [
        condition("Available", "MinimumReplicasAvailable"),
        condition("Progressing", "NewReplicaSetAvailable"),
    ];
    let rolled_out = testbed::objects::merged(
        counts.clone(),
        json!({"updatedReplicas": PODS_EACH, "conditions": conditions}),
    );
    let sized = |template: &Value| {
        testbed::objects::merged(template.clone(), json!({"spec": {"replicas": PODS_EACH}}))
    };
    let deployment = make(
        sized(deployment),
        format!("checkout-service-{n}"),
        &rolled_out,
    );
    let set = make(
        owned(sized(set), &deployment),
        format!("checkout-service-{n}-{hash}"),
        &counts,
    );
    let mut pods = Vec::new();
    for index in 0..PODS_EACH {
        // One pod in twenty has been restarted, and so is kept in full.
        let restarts = usize::from((n * PODS_EACH + index).is_multiple_of(20));
        let last = if restarts > 0 {
            json!({"terminated": {"exitCode": 1, "startedAt": "2025-12-01T00:00:00Z", "finishedAt": time}})
        } else {
            json!({})
        };
        let container = |name: &str| json!({"name": name, "ready": true, "restartCount": restarts, "image": "x", "imageID": "x", "state": {"running": {"startedAt": time}}, "lastState": last});
        let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
            .map(|name| json!({"type": name, "status": "True", "lastTransitionTime": time}));
        let status = json!({"phase": "Running", "startTime": time, "conditions": conditions, "containerStatuses": [container("app"), container("proxy")]});
        let mut pod = owned(pod.clone(), &set);
        (
            pod["metadata"]["labels"]["pod-template-hash"],
            pod["spec"]["nodeName"],
        ) = (
            hash.as_str().into(),
            node_name((n * PODS_EACH + index) % 5000).into(),
        );
        pods.push(make(
            pod,
            format!("checkout-service-{n}-{hash}-{index:05}"),
            &status,
        ));
    }
    StoredService {
        deployment,
        set,
        pods,
    }
}
