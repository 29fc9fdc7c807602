//! The metrics' values after a known amount of work, and the alerts, dashboard and docs that use the metrics.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, workload};
use testbed::{Server, eventually, free_port, repository, tool};

use crate::case::Case;

fn names_in(text: &str) -> BTreeSet<&str> {
    let is_part = |c: char| c.is_ascii_lowercase() || c == '_';
    let words = text.split(|c| !is_part(c));
    words
        .filter(|word| word.starts_with("plimsoll_"))
        .map(|name| {
            ["_total", "_bucket", "_sum", "_count"]
                .iter()
                .fold(name, |name, end| name.trim_end_matches(end))
        })
        .collect()
}

#[test]
fn each_review_finding_and_diagnosis_is_counted_once() {
    let mut case = Case::new();
    case.start_watcher();
    case.put(deployment("doomed").requests("cpu: 64"));
    case.put(workload("Job", "crunch"));
    case.await_diagnosis("doomed", "Blocked", "Unschedulable");
    let (webhook, watcher) = (case.webhook.as_ref().unwrap(), case.watcher());

    let counts = || {
        [
            &["reviews_total", "\"/validate\"", "\"allowed\""][..],
            &["reviews_total", "\"warned\""],
            &["reviews_total", "\"denied\""],
            &["findings_total", "\"node-size\"", "\"denied\""],
            &["findings_total", "\"placement\"", "\"warned\""],
            &["review_duration_seconds_count", "\"/validate\""],
        ]
        .map(|words| webhook.metric(words))
    };
    let before = counts();
    let large = deployment("api").requests("cpu: 64");
    let misplaced = deployment("api").pod("nodeSelector: {a: b}");
    for workload in [deployment("api"), misplaced, large.clone(), large] {
        case.api.dry_run(&case.place(workload));
    }
    let after = counts();
    let added: Vec<f64> = after.iter().zip(before).map(|(a, b)| a - b).collect();
    assert_eq!(added, [1.0, 1.0, 2.0, 2.0, 1.0, 4.0]);
    assert_eq!(webhook.metric(&["plimsoll_policy_invalid"]), 0.0);

    let of_watcher = || {
        [
            &["plimsoll_leader"][..],
            &["plimsoll_diagnoses{", "Blocked", "Unschedulable"],
            &["plimsoll_diagnosis_changes_total", "Blocked"],
            &["plimsoll_actions_total", "\"stall\""],
            &["plimsoll_protected_pods"],
        ]
        .map(|words| watcher.metric(words))
    };
    eventually("the watcher has counted", of_watcher, |all| {
        *all == [1.0; 5]
    });
    assert!(!watcher.metrics().contains("workload_problem"));
}

#[test]
fn the_alerts_the_dashboard_and_the_docs_name_only_metrics_that_are_served() {
    let mut case = Case::new();
    case.watcher = Some(
        case.chart
            .watcher_with(case.plane, "--workload-metrics")
            .ready(),
    );
    let partly = deployment("partly").requests("cpu: 5");
    case.put(partly.clone().replicas(3));
    case.start_pods("partly", 3);
    case.put(partly.replicas(4));
    let labels = [
        "plimsoll_workload_problem",
        "workload=\"partly\"",
        "Degraded",
        "Unschedulable",
        &case.namespace,
    ];
    eventually(
        "it has a series",
        || case.watcher().metric(&labels),
        |it| *it == 1.0,
    );
    case.put(deployment("doomed").requests("cpu: 64"));
    case.api
        .dry_run(&case.place(deployment("api").requests("cpu: 64")));
    let read = |path: &str| std::fs::read_to_string(repository(path)).unwrap();
    let docs = read("docs/monitoring.md");
    let documented = names_in(&docs);
    let scrape = || {
        let servers = case.webhook.iter().chain(&case.watcher);
        servers.map(|server| server.metrics()).collect::<String>()
    };
    eventually("all that is documented is served", scrape, |served| {
        names_in(served) == documented
    });
    for file in ["alerts.yaml", "dashboard.json"] {
        let text = read(&format!("charts/plimsoll/files/{file}"));
        assert!(names_in(&text).is_subset(&documented), "{file}");
    }
}

#[test]
fn a_real_prometheus_loads_the_alerts_and_answers_each_query_of_the_dashboard() {
    let mut case = Case::new();
    case.start_watcher();
    case.put(deployment("doomed").requests("cpu: 64"));
    let targets: Vec<&str> = case
        .webhook
        .iter()
        .chain(&case.watcher)
        .map(|server| server.admin.as_str())
        .collect();
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [repository("charts/plimsoll/files/alerts.yaml")],
        "scrape_configs": [{"job_name": "plimsoll", "static_configs": [{"targets": targets}]}],
    });
    let (scratch, address) = (&case.plane.scratch, format!("127.0.0.1:{}", free_port()));
    let _prometheus = scratch.spawn(tool("prometheus", "prometheus").args([
        format!(
            "--config.file={}",
            scratch.write("prometheus.yaml", config.to_string())
        ),
        format!("--web.listen-address={address}"),
    ]));
    let ask = |path: &str| -> Value {
        let answer = Server::fetch(&address, &format!("/api/v1/{path}"));
        answer.map_or_else(Value::from, |json| serde_json::from_str(&json).unwrap())
    };

    let dashboard =
        std::fs::read_to_string(repository("charts/plimsoll/files/dashboard.json")).unwrap();
    let dashboard: Value =
        serde_json::from_str(&dashboard.replace("$__rate_interval", "1m")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    for target in panels.flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap();
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = || {
            case.api
                .dry_run(&case.place(deployment("api").requests("cpu: 64")));
            ask(&format!("query?query={encoded}"))
        };
        eventually(query, answer, |answer| {
            let series = answer["data"]["result"].as_array();
            series.is_some_and(|all| all.iter().any(|one| one["value"][1] != "NaN"))
        });
    }

    let raised = || -> Vec<Value> {
        let answer = ask("rules");
        let rules = answer["data"]["groups"][0]["rules"].as_array();
        let firing_or_broken = rules
            .into_iter()
            .flatten()
            .filter(|rule| rule["health"] != "ok" || rule["state"] != "inactive");
        firing_or_broken
            .map(|rule| json!([rule["name"], rule["state"]]))
            .collect()
    };
    let blocked = json!(["PlimsollWorkloadBlocked", "pending"]);
    eventually("only the doomed workload is raised", raised, |all| {
        *all == [blocked.clone()]
    });
    case.webhook = None;
    eventually("the alert for a missing webhook is raised", raised, |all| {
        all.contains(&json!(["PlimsollWebhookDown", "pending"]))
    });
}
