//! GitLab's Code Quality report.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::cli::check::report::{CheckReport, ReportRow};
use crate::model::text::stable_hash;

struct Issue {
    check: String,
    severity: &'static str,
    description: String,
    path: String,
    line: Option<usize>,
    /// Identifies the issue across commits, in which its line and its numbers may change.
    identity: String,
}

impl From<&ReportRow> for Issue {
    fn from(
        row @ ReportRow {
            subject, remark, ..
        }: &ReportRow,
    ) -> Self {
        let object = format!("{}/{}/{}", subject.namespace, subject.kind, subject.name);
        Self {
            check: remark.check.to_string(),
            severity: if row.is_denial() { "blocker" } else { "minor" },
            description: row.advice(),
            identity: format!("{object} {}", remark.at),
            path: subject.file().map_or(object, String::from),
            line: row.line,
        }
    }
}

pub fn issues(report: &CheckReport) -> Value {
    let errors = report.errors.iter().map(|error| Issue {
        check: "input".into(),
        severity: "critical",
        description: error.cause.clone(),
        path: error.file.to_string(),
        line: error.line,
        identity: error.cause.clone(),
    });
    // GitLab shows only one of the issues that share a fingerprint.
    let mut repeats: HashMap<String, usize> = HashMap::new();
    let all = report.rows.iter().map(Issue::from).chain(errors);
    all.map(|issue| {
        let path = issue.path.trim_start_matches("./");
        let hashes = format!(
            "{:08x}{:08x}",
            stable_hash(path),
            stable_hash(&format!("{} {}", issue.check, issue.identity))
        );
        let repeat = repeats.entry(hashes.clone()).or_default();
        *repeat += 1;
        json!({
            "type": "issue",
            "check_name": issue.check,
            "description": issue.description,
            "categories": ["Bug Risk"],
            "severity": issue.severity,
            "fingerprint": format!("{hashes}{repeat:04x}"),
            "location": {"path": path, "lines": {"begin": issue.line.unwrap_or(1).max(1)}},
        })
    })
    .collect()
}
