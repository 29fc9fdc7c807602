//! The cost of a review, against the floor and the peer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use base64::Engine;
use serde_json::{Value, json};
use testbed::Run;
use testbed::objects::{Edit, owned};

use crate::fixtures::{Cluster, node_name, review, service};
use crate::load::Endpoint;
use crate::table::{Samples, Table, Target};
use crate::{floor, peer};

const ROUNDS: usize = 7;
/// A shared machine's speed drifts within seconds, so CPU is compared over many short turns.
const TURNS: usize = 31;

pub fn direct(table: &mut Table, large: &Cluster) {
    let small = Cluster::with_nodes(50);
    let (floor, ours) = (
        floor::start(&small.plane.scratch),
        [&small, large].map(Endpoint::plimsoll),
    );
    let peers = [&small, large].map(|cluster| peer::start(&cluster.plane.scratch, &cluster.nodes));
    let body = |size: &str, verdict: &str, selector: &str| {
        let object = service(
            "Deployment",
            "shop",
            if size == "3 KB" { 3000 } else { 50_000 },
        );
        let object = if verdict == "denied" {
            object.requests("cpu: '500'")
        } else {
            object
        };
        review(
            &if selector.is_empty() {
                object
            } else {
                object.pod("nodeSelector: {pool: pool-7, kubernetes.io/os: linux}")
            },
            "default",
        )
    };
    let shapes = [("3 KB", ""), ("3 KB", ", selector"), ("50 KB", "")];
    let cases = || {
        shapes.into_iter().flat_map(|(size, selector)| {
            ["allowed", "denied"].map(|verdict| {
                (
                    format!("{size}, {verdict}{selector}"),
                    body(size, verdict, selector),
                )
            })
        })
    };

    let mut cpu: BTreeMap<(String, &str), Samples> = BTreeMap::new();
    for _ in 0..TURNS {
        for (case, body) in cases() {
            let (allowed, count) = (
                case.contains("allowed"),
                if case.starts_with("3 KB") { 3200 } else { 800 },
            );
            let mut runs = vec![
                ("floor", &floor, true, count),
                ("50", &ours[0], allowed, count),
                ("5,000", &ours[1], allowed, count),
            ];
            if case == "3 KB, denied" {
                runs.extend([
                    ("peer 50", &peers[0], false, 400),
                    ("peer 5,000", &peers[1], false, 32),
                ]);
            }
            for (who, endpoint, allowed, count) in runs {
                cpu.entry((case.clone(), who))
                    .or_default()
                    .0
                    .push(endpoint.load(&body, allowed, count).cpu);
            }
        }
    }
    for peer in peers.iter() {
        peer.load(&body("3 KB", "allowed", ", selector"), true, 16);
    }
    for (case, _) in cases() {
        let of = |who| &cpu[&(case.clone(), who)];
        table.add(
            &format!("{case}: CPU of the floor"),
            of("floor"),
            " us",
            Target::None,
        );
        table.add(
            &format!("{case}: CPU at 50 nodes, to the floor"),
            &of("50").over(of("floor")),
            "x",
            Target::None,
        );
        table.add(
            &format!("{case}: CPU at 5,000 nodes, to 50"),
            &of("5,000").over(of("50")),
            "x",
            Target::AtMost(1.3),
        );
        for (nodes, peer, least) in [("50", "peer 50", 10.0), ("5,000", "peer 5,000", 100.0)]
            .into_iter()
            .filter(|_| case == "3 KB, denied")
        {
            table.add(
                &format!("{case}: OPA's CPU at {nodes} nodes, to Plimsoll's"),
                &of(peer).over(of(nodes)),
                "x",
                Target::AtLeast(least),
            );
        }
    }

    let (body, mut tails) = (
        body("3 KB", "allowed", ""),
        [Samples::default(), Samples::default()],
    );
    let rate = while_nodes_report(large, || {
        for _ in 0..ROUNDS {
            for (endpoint, tail) in [&floor, &ours[1]].iter().zip(&mut tails) {
                tail.0
                    .push(endpoint.load(&body, true, 20_000).latencies.quantile(0.99));
            }
        }
    });
    table.add(
        &format!("p99 of the floor, while {rate:.0} nodes a second report"),
        &tails[0],
        " us",
        Target::None,
    );
    table.add(
        "p99 at 5,000 nodes meanwhile, to the floor",
        &tails[1].over(&tails[0]),
        "x",
        Target::AtMost(2.0),
    );
}

/// Sends about 100 node status updates a second during `work`, and returns the rate that it reached.
fn while_nodes_report(cluster: &Cluster, work: impl FnOnce()) -> f64 {
    let (done, sent, started) = (AtomicBool::new(false), AtomicUsize::new(0), Instant::now());
    let report = || {
        while !done.load(Ordering::Relaxed) && started.elapsed().as_secs() < 600 {
            let n = sent.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(
                (Duration::from_millis(10) * n as u32).saturating_sub(started.elapsed()),
            );
            let beat = json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": format!("{:.0}", jiff::Timestamp::now())}]}});
            let path = format!(
                "/api/v1/nodes/{}/status",
                node_name(n % cluster.nodes.len())
            );
            cluster
                .plane
                .api
                .send(
                    "PATCH",
                    &path,
                    "application/strategic-merge-patch+json",
                    &beat,
                )
                .ok();
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(report);
        }
        work();
        done.store(true, Ordering::Relaxed);
    });
    sent.into_inner() as f64 / started.elapsed().as_secs_f64()
}

/// Measures through the API server. A copy of the webhook configurations sends another namespace to the floor.
pub fn through_the_api_server(table: &mut Table) {
    let cluster = Cluster::with_nodes(50);
    let (api, floor, ours) = (
        &cluster.plane.api,
        floor::start(&cluster.plane.scratch),
        cluster.chart.webhook(&cluster.plane),
    );
    for (namespace, mutation) in [("floor", "validate"), ("patching", "patch")] {
        api.namespace(namespace);
        for (kind, route) in [("validating", "validate"), ("mutating", mutation)] {
            let mut copy = api
                .get(&format!(
                    "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/plimsoll"
                ))
                .ok();
            let only = format!(
                "{{key: kubernetes.io/metadata.name, operator: In, values: [{namespace}]}}"
            );
            let mut webhook = copy["webhooks"][0].take().with(&format!(
                "{{failurePolicy: Fail, namespaceSelector: {{matchExpressions: [{only}]}}}}"
            ));
            let bundle = base64::engine::general_purpose::STANDARD.encode(&floor.bundle);
            webhook["clientConfig"] = json!({"url": format!("https://127.0.0.1:{}/{route}", floor.port), "caBundle": bundle});
            (copy["metadata"], copy["webhooks"]) = (json!({"name": namespace}), json!([webhook]));
            api.create(&copy).ok();
        }
    }
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job", "uid": "job"}});
    let mut made = 0;
    for (what, pod) in [
        ("a pod", service("Pod", "p", 3000)),
        ("a Job's pod", owned(service("Pod", "p", 3000), &job)),
    ] {
        let mut create = |namespace: &str| {
            made += 1;
            let mut pod: Value = pod.clone().within(namespace);
            pod["metadata"]["name"] = format!("pod-{made}").into();
            let started = Instant::now();
            api.create(&pod).ok();
            started.elapsed().as_secs_f64() * 1e6
        };
        let mut medians =
            ["floor", "patching", "default"].map(|namespace| (namespace, Samples::default()));
        for round in 0..=ROUNDS {
            let times: Vec<[f64; 3]> = (0..150)
                .map(|_| medians.each_ref().map(|(namespace, _)| create(namespace)))
                .collect();
            for (column, (_, all)) in medians.iter_mut().enumerate().filter(|_| round > 0) {
                all.0
                    .push(Samples(times.iter().map(|row| row[column]).collect()).median());
            }
        }
        let [floor, patching, ours] = medians.map(|(_, samples)| samples);
        table.add(
            &format!("CREATE of {what} with the floor registered"),
            &floor,
            " us",
            Target::None,
        );
        table.add(
            &format!("CREATE of {what} with Plimsoll, to that"),
            &ours.over(&floor),
            "x",
            Target::AtMost(1.1),
        );
        if what.contains("Job") {
            table.add(
                "the same, to a floor that adds one label",
                &ours.over(&patching),
                "x",
                Target::None,
            );
        }
    }
    kubectl_apply(table, &cluster);
    let answered = |words: &[&str]| ours.metric(&[&["plimsoll_reviews_total"], words].concat());
    assert!(
        answered(&["/validate", "allowed"]) >= (ROUNDS * 300) as f64
            && answered(&["patched"]) >= (ROUNDS * 150) as f64
    );
}

/// Times the whole `kubectl apply`, as a person experiences it.
fn kubectl_apply(table: &mut Table, cluster: &Cluster) {
    let mut times = ["floor", "default"].map(|namespace| (namespace, Samples::default()));
    for n in 0..100 {
        let object = service("Deployment", &format!("shop-{n}"), 3000).to_string();
        for (namespace, samples) in &mut times {
            let started = Instant::now();
            cluster
                .plane
                .kubectl(&format!("apply -n {namespace} -f -"))
                .feed(&object)
                .shows(0, &["created"]);
            samples.0.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    let [floor, ours] = times.map(|(_, samples)| samples);
    table.add(
        "kubectl apply of a Deployment with the floor registered",
        &floor,
        " ms",
        Target::None,
    );
    table.add(
        "the same with Plimsoll, to that",
        &ours.over(&floor),
        "x",
        Target::AtMost(1.05),
    );
}
