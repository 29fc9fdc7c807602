//! The Report, which records what Plimsoll denied and ended, or would have in warn mode.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node};
use testbed::{Run, eventually};

use crate::case::Case;

/// Waits until the namespace's Report has exactly these entries.
#[track_caller]
fn await_entries(case: &Case, expected: &[&str]) {
    let entries = || -> Vec<String> {
        let report = case.plimsoll("report -o json").run().shows(0, &[]).json();
        let summary = |entry: &Value| {
            let parts =
                ["verdict", "check", "name", "count", "outcome", "cause"].map(|key| &entry[key]);
            let parts = parts
                .iter()
                .filter(|part| !part.is_null())
                .map(|part| part.to_string().replace('"', ""));
            parts.collect::<Vec<_>>().join(" ")
        };
        report["entries"]
            .as_array()
            .unwrap()
            .iter()
            .map(summary)
            .collect()
    };
    eventually("the report has the entries", entries, |seen| {
        seen == expected
    });
}

#[test]
fn a_trial_shows_what_would_have_been_denied_and_whether_it_then_ran() {
    let mut case = Case::new();
    case.policy("mode: warn");
    case.start_watcher();
    case.api
        .dry_run(&case.place(deployment("only-tried").requests("cpu: 64")))
        .ok();
    for (name, cpu) in [("too-large", 64), ("lucky", 12), ("fine", 1)] {
        case.api
            .apply(&case.place(deployment(name).requests(&format!("cpu: {cpu}"))))
            .ok();
    }
    let would_end = || case.plimsoll("report").run().text();
    eventually("both would be ended", would_end, |text| {
        text.contains("Of 2 would-be endings, 0 then")
    });
    case.put(node("larger", 16, "32Gi"));
    case.start_pods("lucky", 1);
    let trial = [
        "would-deny node-size lucky 1 ran",
        "would-deny node-size too-large 1 did-not-run Unschedulable",
        "would-end Unschedulable lucky 1 completed",
        "would-end Unschedulable too-large 1 not-yet-completed",
    ];
    await_entries(&case, &trial);
    case.plimsoll("report").run().shows(
        0,
        &[
            "Of 2 would-be denials, 1 then ran",
            "Of 2 would-be endings, 1 then completed",
            "deployment/lucky",
        ],
    );

    case.api
        .delete(&case.path("apps/v1", "deployments/lucky"))
        .ok();
    case.policy("");
    for _ in 0..2 {
        assert_eq!(
            case.api
                .apply(&case.place(deployment("refused").requests("cpu: 64")))
                .code,
            400
        );
    }
    case.api
        .apply(
            &case.place(
                deployment("lost")
                    .replicas(0)
                    .pod("nodeSelector: {disk: tape}"),
            ),
        )
        .ok();
    let enforced = [
        "denied node-size refused 2",
        "ended Unschedulable too-large 1 not-yet-completed",
        "warned placement lost 1",
    ];
    await_entries(&case, &[&enforced[..], &trial].concat());

    let editor = case.tenant_flag("edit");
    let own = || case.plimsoll(&format!("report {editor}")).run();
    eventually("the roles are aggregated", own, |outcome| outcome.code == 0)
        .shows(0, &["deployment/refused"]);
    case.plimsoll(&format!("report -A {editor}"))
        .run()
        .shows(2, &["forbidden"]);
    case.kubectl(
        &format!("delete reports.plimsoll.dev plimsoll {editor}"),
        &Value::Null,
    )
    .shows(1, &["forbidden"]);
}

#[test]
fn a_deploy_that_completes_after_it_was_ended_is_counted_and_not_ended_for_that_cause_again() {
    let mut case = Case::new();
    case.policy("diagnose: {patience: {update: 1s}}");
    case.start_watcher();
    let selecting = |name: &str, disk: &str| {
        deployment(name).pod(&format!(
            "{{terminationGracePeriodSeconds: 0, nodeSelector: {{disk: {disk}}}}}"
        ))
    };
    let first = |name: &str| deployment(name).pod("terminationGracePeriodSeconds: 0");
    for (name, disk) in [("late", "ssd"), ("twin", "tape")] {
        case.put(first(name));
        case.start_pods(name, 1);
        case.put(selecting(name, disk));
    }
    let entries = |late: &str, twin: &str| {
        [
            format!("ended Unschedulable late {late}"),
            format!("ended Unschedulable twin {twin}"),
        ]
    };
    let await_both = |case: &Case, late, twin| {
        await_entries(case, &entries(late, twin).each_ref().map(String::as_str))
    };
    await_both(&case, "1 not-yet-completed", "1 not-yet-completed");

    let labelled = json!({"metadata": {"labels": {"disk": "ssd"}}});
    case.api.patch("/api/v1/nodes/worker-1", &labelled).ok();
    for pod in case.api.list(&case.path("", "pods?labelSelector=app=late")) {
        case.start_pod(&pod);
    }
    case.put(first("twin"));
    await_both(&case, "1 completed", "1 did-not-complete");
    let watcher = case.watcher();
    let completions = || watcher.metric(&["plimsoll_ended_deploys_completed_total{", "\"ended\""]);
    eventually("it is counted", completions, |count| *count == 1.0);

    for name in ["late", "twin"] {
        case.put(selecting(name, "floppy"));
    }
    await_both(&case, "1 completed", "2 not-yet-completed");
    let reason = || {
        case.await_diagnosis("late", "Blocked", "Unschedulable")["status"]["notEndedBecause"].take()
    };
    eventually("it says why", reason, |it| {
        it.to_string().contains("recovered by itself")
    });
}

#[test]
fn a_replica_stores_its_entries_before_it_exits_and_old_entries_are_deleted() {
    let mut case = Case::new();
    let old = json!({"verdict": "denied", "name": "old", "count": 1, "first": "2020-01-01T00:00:00Z", "last": "2020-01-01T00:00:00Z"});
    let report = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "Report", "metadata": {"name": "plimsoll"}, "status": {"entries": [old]}});
    case.put(report);
    case.plimsoll("report --since 90d")
        .run()
        .shows(0, &["Nothing was denied", "only the last 30d"]);
    case.start_watcher();
    let stored = || {
        case.api
            .get(&case.path("plimsoll.dev/v1alpha1", "reports/plimsoll"))
            .code
    };
    eventually("the watcher deletes it", stored, |code| *code == 404);

    case.webhook = None;
    let mut replica = case
        .chart
        .replica(case.plane, case.chart.port, "--drain 0s")
        .ready();
    let refused = case.place(deployment("refused").requests("cpu: 64"));
    eventually(
        "it is called",
        || case.api.apply(&refused).code,
        |code| *code == 400,
    );
    replica.process.signal("TERM");
    eventually("it leaves", || replica.process.exit(), Option::is_some);
    await_entries(&case, &["denied node-size refused 1"]);
}
