//! What it costs the watcher to find the workloads that a change puts at risk, in a cluster and in a tenth of it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::objects::{Edit, merged, quota};
use testbed::{Api, Server, path_of, within};

use crate::fixtures::{Cluster, in_parallel, service};
use crate::table::{Samples, Table, Target};

const SIZES: [usize; 2] = [500, 5000];
const PER_NAMESPACE: usize = 50;
const PER_NODE: usize = 10;
const POOLS: usize = 10;
const ROUNDS: usize = 3;

#[derive(Default)]
struct Costs {
    /// The watcher's CPU in milliseconds, from the change until every risk has its Diagnosis.
    cpu: Samples,
    seconds: Samples,
    judged: Samples,
}

pub fn measure(table: &mut Table) {
    let [small, large] = SIZES.map(costs_at);
    let changes = [
        "a quota edit that strands 50 workloads",
        "a lost node pool, which strands a tenth",
    ];
    for ((change, small), large) in changes.iter().zip(small).zip(large) {
        for (size, costs) in SIZES.iter().zip([&small, &large]) {
            table.add(
                &format!("{change}, of {size}: the watcher's CPU"),
                &costs.cpu,
                " ms",
                Target::None,
            );
            table.add(
                "the same: workloads judged",
                &costs.judged,
                "",
                Target::None,
            );
            table.add(
                "the same: all are AtRisk after",
                &costs.seconds,
                " s",
                Target::AtMost(60.0),
            );
        }
        table.add(
            "CPU at ten times the workloads",
            &large.cpu.over(&small.cpu),
            "x",
            Target::AtMost(10.0),
        );
    }
}

/// The costs of a quota edit, and of a lost pool.
fn costs_at(workloads: usize) -> [Costs; 2] {
    let cluster = Cluster::with_nodes(workloads / PER_NODE);
    let api = &cluster.plane.api;
    for kind in ["validating", "mutating"] {
        api.delete(&format!(
            "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/plimsoll"
        ))
        .ok();
    }
    in_parallel(0..workloads / PER_NAMESPACE, |n| {
        api.namespace(&format!("team-{n}"))
    });
    let template = service("Deployment", "shop", 2500);
    in_parallel(0..workloads, |n| running_deployment(api, &template, n));
    let watcher = cluster
        .chart
        .start_watcher(&cluster.plane)
        .ready_within(600);
    await_metric(&watcher, &["plimsoll_risk_judgements_total"], workloads);

    let [mut of_quota, mut of_pool] = [Costs::default(), Costs::default()];
    let limit = |amount: &str| {
        let quota = quota(&format!("requests.cpu: {amount}")).within("team-0");
        api.apply(&quota).ok();
    };
    limit("100");
    let pool = Vec::from_iter(cluster.nodes.iter().step_by(POOLS));
    for _ in 0..ROUNDS {
        of_quota.add(&watcher, PER_NAMESPACE, || limit("100m"), || limit("100"));
        of_pool.add(
            &watcher,
            workloads / POOLS,
            || {
                for node in &pool {
                    api.delete(&path_of(node)).ok();
                }
            },
            || {
                for node in &pool {
                    api.create(node).ok();
                }
            },
        );
    }
    [of_quota, of_pool]
}

impl Costs {
    fn add(
        &mut self,
        watcher: &Server,
        stranded: usize,
        change: impl FnOnce(),
        undo: impl FnOnce(),
    ) {
        const AT_RISK: [&str; 2] = ["plimsoll_diagnoses{", "AtRisk"];
        let judged = || watcher.metric(&["plimsoll_risk_judgements_total"]);
        std::thread::sleep(Duration::from_secs(2));
        let (before, cpu, started) = (judged(), watcher.process.cpu(), Instant::now());
        change();
        await_metric(watcher, &AT_RISK, stranded);
        self.seconds.0.push(started.elapsed().as_secs_f64());
        self.cpu.0.push((watcher.process.cpu() - cpu) * 1000.0);
        self.judged.0.push(judged() - before);
        undo();
        await_metric(watcher, &AT_RISK, 0);
    }
}

fn await_metric(watcher: &Server, words: &[&str], expected: usize) {
    within(300, &format!("{words:?} is {expected}"), || {
        let value = watcher.metric(words);
        (value == expected as f64).then_some(()).ok_or(value)
    });
}

/// A Deployment with the status that its controller would give. It selects one of the pools.
fn running_deployment(api: &Api, template: &Value, n: usize) {
    let object = merged(
        template.clone(),
        json!({"metadata": {"name": format!("service-{n}")}}),
    )
    .within(&format!("team-{}", n / PER_NAMESPACE))
    .pod(&format!("nodeSelector: {{pool: pool-{}}}", n % POOLS));
    let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    api.create(&object).ok();
    api.patch(&(path_of(&object) + "/status"), &json!({"status": status}))
        .ok();
}
