//! Half an hour in which workloads, pods, nodes and quotas keep coming and going under new names.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::json;
use testbed::objects::{Edit, deployment, node, quota, workload};
use testbed::{Chart, ControlPlane, path_of};

use crate::table::{Samples, Table, Target};

const MINUTES: u64 = 30;
/// How many rounds' objects exist at once.
const ALIVE: usize = 20;

pub fn measure(table: &mut Table) {
    let plane = ControlPlane::start();
    let chart = Chart::install(
        &plane,
        crate::BINARY,
        &json!({"policy": {"protect": {"blockDrain": true}}}),
    );
    let (api, servers) = (&plane.api, [chart.webhook(&plane), chart.watcher(&plane)]);
    let (started, mut alive, mut sizes) =
        (Instant::now(), VecDeque::new(), [Vec::new(), Vec::new()]);
    for round in 0..MINUTES * 60 {
        let name = format!("churn-{round}");
        let stuck = deployment(&name).requests("cpu: 64").within("default");
        let objects = [
            node(&name, 8, &format!("{}Ki", 32_000_000 + round)),
            quota("pods: 999").with(&format!(
                "metadata: {{name: {name}, namespace: kube-public}}"
            )),
            workload("Job", &name).within("default"),
            stuck.clone(),
        ];
        for object in objects.iter() {
            api.unjudged().create(object).ok();
        }
        let denied = api.dry_run(&stuck.with("metadata: {name: other}").requests("cpu: 10M"));
        assert!(round < 3 || denied.code == 400, "{denied:?}");
        alive.push_back(objects);
        for object in alive
            .pop_front_if(|_| round as usize >= ALIVE)
            .iter()
            .flatten()
        {
            api.delete(&path_of(object)).ok();
        }
        // Count only anonymous memory. The kernel drops and loads the program's code pages, which could hide a leak.
        servers
            .iter()
            .zip(&mut sizes)
            .for_each(|(server, sizes)| sizes.push(server.process.memory("RssAnon")));
        std::thread::sleep(Duration::from_secs(round + 1).saturating_sub(started.elapsed()));
    }
    assert!(servers[1].metric(&["plimsoll_diagnosis_changes_total"]) >= (MINUTES * 50) as f64);
    for (name, sizes) in ["webhook", "watcher"].iter().zip(sizes) {
        let during = |minutes: std::ops::Range<usize>| {
            Samples(sizes[minutes.start * 60..minutes.end * 60].to_vec())
        };
        let late = during(25..30);
        table.add(
            &format!("{name} under churn: heap and stacks in minutes 25 to 30"),
            &late,
            " MiB",
            Target::None,
        );
        // A connection to the API server allocates its last buffer at its 32nd request, which at one watch every 25 s
        // is in minute 14. After that, memory must grow by less than half a percent a minute.
        for (from, target) in [(5, Target::None), (15, Target::AtMost(1.05))] {
            let growth = late.median() / during(from..from + 5).median();
            table.add(
                &format!("{name}: that, to minutes {from} to {}", from + 5),
                &growth.into(),
                "x",
                target,
            );
        }
    }
}
