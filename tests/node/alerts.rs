//! The alert rules, under promtool. It is in this tier because it comes from Debian.

use serde_json::{Value, json};
use testbed::objects::yaml;
use testbed::{Run, Scratch, repository, tool};

/// An alert, a series, its values each minute when all is well and when not, and the labels that the alert keeps.
const CASES: [[&str; 5]; 13] = [
    [
        "WebhookDown",
        "certificate_expiry_timestamp_seconds",
        "99999x30",
        "99999x9",
        "{}",
    ],
    ["ViewsStale", "view_age_seconds", "25x30", "0+60x30", "{}"],
    [
        "WatchFailing",
        "watch_failing{resource='nodes'}",
        "0x25 1x5",
        "1x30",
        "{resource: nodes}",
    ],
    [
        "CertificateExpiring",
        "certificate_expiry_timestamp_seconds",
        "99999x30",
        "3000x30",
        "{}",
    ],
    ["PolicyInvalid", "policy_invalid", "0x30", "1x30", "{}"],
    [
        "SlowReviews",
        "review_duration_seconds_bucket{le='1'}",
        "0+60x30",
        "0+30x30",
        "{}",
    ],
    ["NoLeader", "leader", "1x27 0x3", "0x30", "{}"],
    ["NoLeader", "leader", "_x30", "1x9", "{}"],
    ["MissingRights", "missing_rights", "0x30", "1x30", "{}"],
    [
        "WorkloadBlocked",
        "diagnoses{impact='Blocked',cause='ImagePull',workload_namespace='shop'}",
        "1x9",
        "1x30",
        "{cause: ImagePull, namespace: shop, workload_namespace: shop}",
    ],
    [
        "WorkloadDegraded",
        "workload_problem{impact='Degraded',cause='QuotaExceeded',workload_namespace='shop',workload_kind='Deployment',workload='api',pod='watcher'}",
        "_x20 1x10",
        "1x30",
        "{cause: QuotaExceeded, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: api}",
    ],
    [
        "WorkloadKeepsFailing",
        "workload_problem{impact='Intermittent',cause='OOMKilled',workload_namespace='shop',workload_kind='Deployment',workload='api',pod='watcher'}",
        "1x9 2x20",
        "2x5 3x9",
        "{cause: OOMKilled, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: api}",
    ],
    [
        "WorkloadAtRisk",
        "workload_problem{impact='AtRisk',cause='ConfigMissing',workload_namespace='shop',workload_kind='Deployment',workload='api',pod='watcher'}",
        "_x20 1x10",
        "1x30",
        "{cause: ConfigMissing, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: api}",
    ],
];

fn firing(rule: &Value, labels: &str) -> Value {
    let mut summary = rule["annotations"]["summary"].as_str().unwrap().to_owned();
    let mut labels = yaml(labels);
    for (key, value) in labels.as_object().unwrap() {
        summary = summary.replace(&format!("{{{{ $labels.{key} }}}}"), value.as_str().unwrap());
    }
    labels["severity"] = rule["labels"]["severity"].clone();
    json!({"exp_labels": labels, "exp_annotations": {"summary": summary}})
}

#[test]
fn each_alert_fires_when_it_should_and_not_for_its_harmless_twin() {
    let file = repository("charts/plimsoll/files/alerts.yaml");
    let rules = yaml(&std::fs::read_to_string(&file).unwrap())["groups"][0]["rules"].take();
    let mut tests = Vec::new();
    for rule in rules.as_array().unwrap() {
        let cases: Vec<_> = CASES
            .iter()
            .filter(|[name, ..]| rule["alert"] == format!("Plimsoll{name}"))
            .collect();
        assert!(!cases.is_empty(), "no case for {rule}");
        for [_, series, well, unwell, labels] in cases {
            for (values, alerts) in [(well, json!([])), (unwell, json!([firing(rule, labels)]))] {
                let all_reviews = ["2.5", "+Inf"].map(|bound| {
                    json!({"series": format!("plimsoll_review_duration_seconds_bucket{{le='{bound}'}}"), "values": "0+60x30"})
                });
                tests.push(json!({
                    "name": format!("{series} {values}"),
                    "interval": "1m",
                    "input_series": [{"series": format!("plimsoll_{series}"), "values": values}, all_reviews[0], all_reviews[1]],
                    "alert_rule_test": [{"eval_time": "30m", "alertname": rule["alert"], "exp_alerts": alerts}],
                }));
            }
        }
    }
    let scratch = Scratch::default();
    let suite = scratch.write(
        "alerts.yaml",
        json!({"rule_files": [file], "tests": tests}).to_string(),
    );
    tool("promtool", "promtool")
        .args(["test", "rules", &suite])
        .run()
        .shows(0, &["SUCCESS"]);
}
