//! The metrics' values after a known amount of work, and the files that name them.

use std::collections::BTreeSet;

use testbed::objects::{Edit, deployment, workload};
use testbed::{eventually, repository};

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
    case.watch();
    case.put(deployment("doomed").requests("cpu: 64"));
    case.put(workload("Job", "crunch"));
    case.await_diagnosis("doomed", "Blocked", "Unschedulable");
    let (webhook, watcher) = (
        case.webhook.as_ref().unwrap(),
        case.watcher.as_ref().unwrap(),
    );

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
}

#[test]
fn the_alerts_the_dashboard_and_the_docs_name_only_metrics_that_are_served() {
    let mut case = Case::new();
    case.watch();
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
