//! SARIF 2.1.0.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::cli::check::report::{CheckReport, CheckedObject, ReportRow};
use crate::input::manifest::InputError;

const INPUT_RULE: &str = "input";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

pub fn log(report: &CheckReport) -> Value {
    let mut rules: BTreeSet<&str> = report
        .rows
        .iter()
        .map(|row| row.remark.check.as_str())
        .collect();
    rules.extend((!report.errors.is_empty()).then_some(INPUT_RULE));
    let rules = rules.into_iter().map(|id| json!({"id": id}));
    let results = report
        .rows
        .iter()
        .map(finding)
        .chain(report.errors.iter().map(mistake));
    let notes = report
        .notes
        .iter()
        .map(|note| json!({"level": "note", "message": message(note)}));
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "plimsoll", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)}},
            "invocations": [{
                "executionSuccessful": report.errors.is_empty() && !report.cluster_failed,
                "toolExecutionNotifications": Value::from_iter(notes),
            }],
            "results": Value::from_iter(results),
        }],
    })
}

fn finding(row: &ReportRow) -> Value {
    let CheckedObject {
        namespace,
        kind,
        name,
        ..
    } = &row.subject;
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": format!("{namespace}/{kind}/{name}"), "kind": "resource"}]});
    if let Some(file) = row.subject.file() {
        location["physicalLocation"] = place(file, row.line);
    }
    json!({
        "ruleId": row.remark.check,
        "level": if row.is_denial() { "error" } else { "warning" },
        "message": message(&row.advice()),
        "locations": [location],
    })
}

fn mistake(error: &InputError) -> Value {
    json!({
        "ruleId": INPUT_RULE,
        "level": "error",
        "message": message(&error.cause),
        "locations": [{"physicalLocation": place(&error.file, error.line)}],
    })
}

fn place(file: &str, line: Option<usize>) -> Value {
    let uri = utf8_percent_encode(file.trim_start_matches("./"), ESCAPED).to_string();
    json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line.unwrap_or(1).max(1)}})
}

/// In SARIF's plain text, `[words](target)` is a link and `{0}` an argument.
fn message(text: &str) -> Value {
    let text = text
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}
