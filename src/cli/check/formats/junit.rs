//! JUnit XML: a test for each workload, and an error for each mistake in the input.

use std::collections::BTreeMap;
use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::cli::check::report::{CheckReport, CheckedObject, ReportRow};
use crate::cli::output::safe;

type Xml = Writer<Vec<u8>>;

struct Test {
    class: String,
    name: String,
    /// The element, which is `failure` or `error`, and its type and message.
    failure: Option<(&'static str, String, String)>,
    lines: Vec<String>,
}

impl Test {
    fn of_workload(subject: &CheckedObject, rows: &[&ReportRow], strict: bool) -> Self {
        let failure = rows
            .iter()
            .find(|row| row.is_denial())
            .or(rows.first().filter(|_| strict));
        let line = |row: &&ReportRow| {
            let place = subject
                .file()
                .zip(row.line)
                .map(|(file, line)| format!("{file}:{line}: "));
            format!(
                "{}{} [{}] {}",
                place.unwrap_or_default(),
                row.remark.severity.name(),
                row.remark.check,
                row.advice()
            )
        };
        Self {
            class: subject.file().unwrap_or(&subject.namespace).into(),
            name: format!("{} {}/{}", subject.kind, subject.namespace, subject.name),
            failure: failure.map(|row| ("failure", row.remark.check.to_string(), row.sentence())),
            lines: rows.iter().map(line).collect(),
        }
    }

    fn of_error(class: &str, name: &str, message: String) -> Self {
        Self {
            class: class.into(),
            name: name.into(),
            failure: Some(("error", name.into(), message.clone())),
            lines: vec![message],
        }
    }

    fn write(&self, xml: &mut Xml) -> io::Result<()> {
        let case = xml.create_element("testcase").with_attributes([
            ("classname", &*text(&self.class)),
            ("name", &*text(&self.name)),
            ("time", "0"),
        ]);
        case.write_inner_content(|xml| match &self.failure {
            Some((element, kind, message)) => {
                let attributes = [("type", &*text(kind)), ("message", &*text(message))];
                let element = xml.create_element(*element).with_attributes(attributes);
                element.write_text_content(content(&self.lines)).map(drop)
            }
            None => write_output(xml, &self.lines),
        })
        .map(drop)
    }
}

pub fn document(report: &CheckReport, strict: bool) -> io::Result<String> {
    let tests = tests(report, strict);
    let count = |element: &str| {
        let failures = tests.iter().flat_map(|test| &test.failure);
        failures
            .filter(|(name, ..)| *name == element)
            .count()
            .to_string()
    };
    let (all, failures, errors) = (tests.len().to_string(), count("failure"), count("error"));
    let totals = [
        ("name", "plimsoll check"),
        ("tests", &all),
        ("failures", &failures),
        ("errors", &errors),
        ("time", "0"),
    ];
    let mut xml = Xml::new_with_indent(Vec::new(), b' '.into(), 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites")
        .with_attributes(totals)
        .write_inner_content(|xml| {
            let suite = xml
                .create_element("testsuite")
                .with_attributes(totals)
                .with_attribute(("skipped", "0"));
            suite
                .write_inner_content(|xml| {
                    for test in &tests {
                        test.write(xml)?;
                    }
                    write_output(xml, &report.notes)
                })
                .map(drop)
        })?;
    String::from_utf8(xml.into_inner()).map_err(io::Error::other)
}

fn tests(report: &CheckReport, strict: bool) -> Vec<Test> {
    let mut rows: BTreeMap<&CheckedObject, Vec<&ReportRow>> = report
        .checked
        .iter()
        .map(|subject| (subject, Vec::new()))
        .collect();
    for row in &report.rows {
        rows.entry(&row.subject).or_default().push(row);
    }
    let workloads = rows
        .iter()
        .map(|(subject, rows)| Test::of_workload(subject, rows, strict));
    let errors = report
        .errors
        .iter()
        .map(|error| Test::of_error(&error.file, "input", error.to_string()));
    let unread = report
        .cluster_failed
        .then(|| Test::of_error("cluster", "cluster", "the cluster could not be read".into()));
    workloads.chain(errors).chain(unread).collect()
}

fn write_output(xml: &mut Xml, lines: &[String]) -> io::Result<()> {
    if !lines.is_empty() {
        xml.create_element("system-out")
            .write_text_content(content(lines))?;
    }
    Ok(())
}

fn content(lines: &[String]) -> BytesText<'static> {
    let lines: Vec<String> = lines.iter().map(|line| text(line)).collect();
    BytesText::new(&lines.join("\n")).into_owned()
}

/// XML has no way to write the two noncharacters. Jenkins and GitLab attach the file that `[[ATTACHMENT|..]]` names.
fn text(raw: &str) -> String {
    safe(raw)
        .replace(['\u{fffe}', '\u{ffff}'], "?")
        .replace("[[ATTACHMENT", "[ [ATTACHMENT")
}
