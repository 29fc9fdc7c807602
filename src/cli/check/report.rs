//! What `check` found, as text, JSON or GitHub annotations.

use std::sync::Arc;

use anstream::println;
use serde_json::json;

use crate::cli::exit::Exit;
use crate::cli::manifests::{InputError, Manifest};
use crate::cli::output::{self, BAD, DOUBTFUL, paint, safe};
use crate::fit::{Ruling, Severity, Verdict};
use crate::model::Str;
use crate::model::text::count;
use crate::model::workload::Workload;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Github,
}

pub struct Row {
    place: Option<(Arc<str>, usize)>,
    namespace: Str,
    kind: Str,
    name: Str,
    ruling: Ruling,
}

#[derive(Default)]
pub struct Report {
    pub rows: Vec<Row>,
    pub errors: Vec<InputError>,
    pub notes: Vec<String>,
    pub checked: usize,
    /// A cluster was meant to be read, and could not be.
    pub cluster_failed: bool,
}

impl Row {
    fn is_denial(&self) -> bool {
        self.ruling.severity == Severity::Deny
    }

    fn sentence(&self) -> String {
        let remark = self
            .ruling
            .remark()
            .map(|remark| format!(" ({remark})"))
            .unwrap_or_default();
        format!(
            "{} \"{}\"{remark}: {}",
            self.kind, self.name, self.ruling.found.finding.message
        )
    }
}

impl Report {
    pub fn add(&mut self, workload: &Workload, manifest: Option<&Manifest>, verdict: Verdict) {
        self.checked += 1;
        self.rows
            .extend(verdict.rulings.into_iter().map(|ruling| Row {
                place: manifest.map(|manifest| {
                    (
                        manifest.file.clone(),
                        manifest.tree.line_of(&ruling.found.finding.at),
                    )
                }),
                namespace: workload.meta.namespace.clone(),
                kind: workload.kind_name.clone(),
                name: workload.meta.display_name().into(),
                ruling,
            }));
    }

    pub fn note_once(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn exit(&self, strict: bool) -> Exit {
        if !self.errors.is_empty() {
            Exit::BadInput
        } else if self.rows.iter().any(|row| strict || row.is_denial()) {
            Exit::Failed
        } else if self.cluster_failed {
            Exit::BadInput
        } else {
            Exit::Fine
        }
    }

    pub fn print(&mut self, format: Format) {
        self.rows.sort_by(|a, b| {
            (&a.place, &a.namespace, &a.kind, &a.name).cmp(&(
                &b.place,
                &b.namespace,
                &b.kind,
                &b.name,
            ))
        });
        match format {
            Format::Json => return self.print_json(),
            Format::Text => self.print_text(),
            Format::Github => self.print_annotations(),
        }
        for note in self.notes.iter() {
            output::note(note);
        }
        let denials = self.rows.iter().filter(|row| row.is_denial()).count();
        let errors = if self.errors.is_empty() {
            String::new()
        } else {
            format!(", {}", count(self.errors.len(), "input error"))
        };
        println!(
            "{} checked: {}, {}{errors}",
            count(self.checked, "workload"),
            count(denials, "denial"),
            count(self.rows.len() - denials, "warning")
        );
    }

    fn print_text(&self) {
        for row in &self.rows {
            let place = row.place.as_ref().map_or_else(
                || row.namespace.to_string(),
                |(file, line)| format!("{file}:{line}"),
            );
            let level = if row.is_denial() {
                paint(BAD, "denied")
            } else {
                paint(DOUBTFUL, "warning")
            };
            let finding = &row.ruling.found.finding;
            let [place, sentence, at, fix] =
                [&place, &row.sentence(), &finding.at, &finding.fix].map(|text| safe(text));
            println!(
                "{place}: {level} [{}] {sentence}\n    at:  {at}\n    fix: {fix}",
                row.ruling.found.check.name
            );
        }
        for error in self.errors.iter() {
            output::error(&error.to_string());
        }
    }

    fn print_annotations(&self) {
        let data = |text: &str| safe(text).replace('%', "%25");
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let place = |file: &str, line: Option<usize>| {
            format!("file={},line={},", property(file), line.unwrap_or(1))
        };
        for row in &self.rows {
            let (level, finding) = (
                if row.is_denial() { "error" } else { "warning" },
                &row.ruling.found.finding,
            );
            let place = row
                .place
                .as_ref()
                .map(|(file, line)| place(file, Some(*line)))
                .unwrap_or_default();
            println!(
                "::{level} {place}title=plimsoll {}::{}%0AFix: {}",
                row.ruling.found.check.name,
                data(&row.sentence()),
                data(&finding.fix)
            );
        }
        for error in &self.errors {
            println!(
                "::error {}title=plimsoll::{}",
                place(&error.file, error.line),
                data(&error.cause)
            );
        }
    }

    fn print_json(&self) {
        let finding = |Row {
                           place,
                           namespace,
                           kind,
                           name,
                           ruling,
                       }: &Row| {
            json!({
                "file": place.as_ref().map(|place| &place.0),
                "line": place.as_ref().map(|place| place.1),
                "namespace": namespace,
                "kind": kind,
                "name": name,
                "check": ruling.found.check.name,
                "verdict": ruling.severity.name(),
                "message": ruling.found.finding.message,
                "path": ruling.found.finding.at,
                "fix": ruling.found.finding.fix,
                "remark": ruling.remark(),
            })
        };
        let errors: Vec<_> = self
            .errors
            .iter()
            .map(|error| json!({"file": error.file, "line": error.line, "message": error.cause}))
            .collect();
        output::json(
            json!({"checked": self.checked, "findings": self.rows.iter().map(finding).collect::<Vec<_>>(), "errors": errors, "notes": self.notes}),
        );
    }
}
