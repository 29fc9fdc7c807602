//! The most expensive reviews that a tenant can cause.

use std::time::Instant;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, limit_range, merged, owned, pod_spec, quota};
use testbed::tls::Connection;
use testbed::{Api, Server, eventually, outsized, path_of};

use crate::fixtures::{Cluster, in_parallel, review, service};
use crate::load::Endpoint;
use crate::table::{Samples, Table, Target};

pub fn measure(table: &mut Table) {
    let cluster = Cluster::with_nodes(50);
    let api = &cluster.plane.api;
    api.namespace("ruled");
    for rule in [
        quota("cpu: 4, limits.memory: 1Gi"),
        limit_range("min: {cpu: 1}"),
    ] {
        api.create(&rule.within("ruled")).ok();
    }
    fill_a_quota(api);
    let webhook = Endpoint::plimsoll(&cluster);
    costliest(table, &webhook);
    crowded_quota(table, api, &webhook);
}

/// Objects that are just within Plimsoll's limits, padded to the most values and bytes that it accepts.
fn candidates() -> Vec<(&'static str, &'static str, Value)> {
    let with = |field: &str, value: Value| {
        let mut object = deployment("large");
        pod_spec(&mut object)[field] = value;
        object
    };
    let containers = |n: usize| {
        let each = |i| json!({"name": format!("c{i}"), "image": "A", "resources": {"limits": {format!("a.b/r{}", n - i): "1"}}});
        with("initContainers", (0..n).map(each).collect())
    };
    let selector = (0..999).map(|n| (format!("k{n}"), "v")).collect();
    vec![
        (
            "4,990 containers with a resource each",
            "default",
            containers(4990),
        ),
        (
            "3,300 of them under a quota and a LimitRange",
            "ruled",
            containers(3300),
        ),
        (
            "a sidecar of 4,990 resources, and as many init containers",
            "default",
            outsized::inits(4990),
        ),
        (
            "9,900 anti-affinity terms",
            "default",
            outsized::anti_affinity(9900),
        ),
        (
            "999 node selectors",
            "default",
            with("nodeSelector", selector),
        ),
        (
            "49,000 tolerations",
            "default",
            with("tolerations", vec![json!({"key": "a"}); 49_000].into()),
        ),
        (
            "3 MiB of text",
            "default",
            with("hostname", "\"".repeat(1_500_000).into()),
        ),
    ]
}

/// Sends each candidate as an update that is denied, because such an object is read and judged twice.
fn costliest(table: &mut Table, webhook: &Endpoint) {
    let address = format!("127.0.0.1:{}", webhook.port);
    let mut connection = Connection::open(&address, "127.0.0.1", &webhook.bundle);
    for (what, namespace, old) in candidates() {
        let new = old.clone().requests("cpu: 10M");
        let update = json!({"request": {"operation": "UPDATE", "oldObject": old}});
        let body = merged(
            serde_json::from_str(&review(&new, namespace)).unwrap(),
            update,
        )
        .to_string();
        let mut round = || {
            let before = webhook.process.cpu();
            for _ in 0..10 {
                let (code, answer) = connection.post(&webhook.path, &body);
                assert!(
                    code == 200 && (answer.contains("[node-size]") || answer.contains("[limits]")),
                    "{answer}"
                );
            }
            (webhook.process.cpu() - before) * 100.0
        };
        let cpu = Samples((0..5).map(|_| round()).collect());
        table.add(
            &format!("CPU for an update with {what}"),
            &cpu,
            " ms",
            Target::AtMost(50.0),
        );
    }
    let peak = webhook.process.memory("VmHWM").into();
    table.add(
        "peak memory after those",
        &peak,
        " MiB",
        Target::AtMost(192.0),
    );
}

/// 1,500 pods of one Deployment, with the quota's status that its controller would write.
fn fill_a_quota(api: &Api) {
    api.namespace("full");
    let make = |object: Value| api.create(&object.within("full")).ok();
    let holder = make(service("Deployment", "shop", 3000).replicas(1500));
    let set = make(owned(
        service("ReplicaSet", "shop", 3000).replicas(1500),
        &holder,
    ));
    let pod = owned(service("Pod", "p", 3000), &set);
    in_parallel(0..1500, |n| {
        drop(make(merged(
            pod.clone(),
            json!({"metadata": {"name": format!("p-{n}")}}),
        )))
    });
    let status = json!({"status": {"hard": {"cpu": "451"}, "used": {"cpu": "450"}}});
    api.patch(&(path_of(&make(quota("cpu: 451"))) + "/status"), &status)
        .ok();
}

fn crowded_quota(table: &mut Table, api: &Api, webhook: &Endpoint) {
    let body = review(&deployment("late").requests("cpu: 2"), "full");
    let address = format!("127.0.0.1:{}", webhook.port);
    let open = || Connection::open(&address, "127.0.0.1", &webhook.bundle);
    let is_denied = |connection: &mut Connection| {
        connection
            .post(&webhook.path, &body)
            .1
            .contains("\"allowed\":false")
    };
    let mut connection = open();
    eventually("it is denied", || is_denied(&mut connection), |is| *is);
    let one = |_| {
        let started = Instant::now();
        assert!(is_denied(&mut connection));
        started.elapsed().as_secs_f64() * 1e3
    };
    table.add(
        "quota-remaining at 1,500 pods: time to deny",
        &Samples((0..50).map(one).collect()),
        " ms",
        Target::None,
    );

    let lists = || {
        Server::sum(
            api.get("/metrics").ok().as_str().unwrap(),
            &["apiserver_request_total{", "verb=\"LIST\""],
        )
    };
    let (before, connections) = (lists(), (0..40).map(|_| open()).collect::<Vec<_>>());
    let denied = std::thread::scope(|scope| {
        let each = connections
            .into_iter()
            .map(|mut connection| scope.spawn(move || is_denied(&mut connection)));
        each.collect::<Vec<_>>()
            .into_iter()
            .map(|asking| f64::from(asking.join().unwrap()))
            .sum::<f64>()
    });
    table.add(
        "of 40 at once, denied",
        &denied.into(),
        "",
        Target::AtLeast(40.0),
    );
    table.add(
        "LISTs for those 40",
        &(lists() - before).into(),
        "",
        Target::None,
    );
}
