//! The formats in which `check` prints its report: text for people, JSON, and one for each CI
//! system. Each passes text from manifests and the cluster through `safe`, which removes control
//! characters.

mod gitlab;
mod junit;
mod sarif;

use anstream::println;
use serde_json::{Value, json};

use super::report::{CheckReport, ReportRow};
use crate::cli::output::{self, BAD, DOUBTFUL, paint, safe};
use crate::model::text::count;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum CheckFormat {
    #[default]
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML, with a test for each workload
    Junit,
    /// A GitLab Code Quality report
    Gitlab,
}

pub fn print(report: &CheckReport, format: CheckFormat, strict: bool) -> std::io::Result<()> {
    match format {
        CheckFormat::Json => {
            output::json(to_json(report));
            return Ok(());
        }
        CheckFormat::Text => print_findings(report),
        CheckFormat::Github => print_annotations(report),
        CheckFormat::Sarif => output::json(sarif::log(report)),
        CheckFormat::Gitlab => output::json(gitlab::issues(report)),
        CheckFormat::Junit => println!("{}", junit::document(report, strict)?),
    }
    for error in report
        .errors
        .iter()
        .filter(|_| !matches!(format, CheckFormat::Github))
    {
        output::error(&error.to_string());
    }
    for note in &report.notes {
        output::note(note);
    }
    if matches!(format, CheckFormat::Text | CheckFormat::Github) {
        println!("{}", summary(report));
    } else {
        anstream::eprintln!("{}", summary(report));
    }
    Ok(())
}

fn summary(report: &CheckReport) -> String {
    let denials = report.rows.iter().filter(|row| row.is_denial()).count();
    let errors = match report.errors.len() {
        0 => String::new(),
        errors => format!(", {}", count(errors, "input error")),
    };
    format!(
        "{} checked: {}, {}{errors}",
        count(report.checked.len(), "workload"),
        count(denials, "denial"),
        count(report.rows.len() - denials, "warning")
    )
}

fn print_findings(report: &CheckReport) {
    for row @ ReportRow {
        subject, remark, ..
    } in &report.rows
    {
        let place = subject.file().zip(row.line);
        let place = place.map_or_else(
            || subject.namespace.to_string(),
            |(file, line)| format!("{file}:{line}"),
        );
        let level = if row.is_denial() {
            paint(BAD, "denied")
        } else {
            paint(DOUBTFUL, "warning")
        };
        let [place, check, sentence, at, fix] = [
            &place,
            remark.check.as_str(),
            &row.sentence(),
            &remark.at,
            &remark.fix,
        ]
        .map(safe);
        println!("{place}: {level} [{check}] {sentence}\n    at:  {at}\n    fix: {fix}");
    }
}

fn print_annotations(report: &CheckReport) {
    let data = |text: &str| safe(text).replace('%', "%25");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = |file: &str, line: Option<usize>| {
        format!("file={},line={},", property(file), line.unwrap_or(1))
    };
    for row in &report.rows {
        let level = if row.is_denial() { "error" } else { "warning" };
        let place = row.subject.file().map(|file| place(file, row.line));
        println!(
            "::{level} {}title=plimsoll {}::{}%0AFix: {}",
            place.unwrap_or_default(),
            property(&row.remark.check),
            data(&row.sentence()),
            data(&row.remark.fix)
        );
    }
    for error in &report.errors {
        println!(
            "::error {}title=plimsoll::{}",
            place(&error.file, error.line),
            data(&error.cause)
        );
    }
}

fn to_json(report: &CheckReport) -> Value {
    let findings = report.rows.iter().map(
        |ReportRow {
             subject,
             line,
             remark,
         }| {
            json!({
                "file": subject.file(),
                "line": line,
                "namespace": subject.namespace,
                "kind": subject.kind,
                "name": subject.name,
                "check": remark.check,
                "verdict": remark.severity.name(),
                "message": remark.message,
                "path": remark.at,
                "fix": remark.fix,
                "remark": remark.excuse,
            })
        },
    );
    let errors = report
        .errors
        .iter()
        .map(|error| json!({"file": error.file, "line": error.line, "message": error.cause}));
    json!({
        "checked": report.checked.len(),
        "findings": Value::from_iter(findings),
        "errors": Value::from_iter(errors),
        "notes": report.notes,
    })
}
