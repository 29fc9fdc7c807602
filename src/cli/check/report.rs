//! What `check` found, and the exit code that follows.

use std::sync::Arc;

use crate::cli::exit::Exit;
use crate::fit::wire::ReportedFinding;
use crate::fit::{JudgedObject, Severity, Verdict};
use crate::input::manifest::{InputError, Manifest};
use crate::model::Str;
use crate::model::workload::Workload;
use crate::model::workload::hook::{HELM_HOOK, is_deploy_hook};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckedObject {
    /// The file, and the manifest's position in the input.
    pub source: Option<(Arc<str>, usize)>,
    pub namespace: Str,
    pub kind: Str,
    pub name: Str,
}

impl CheckedObject {
    pub fn of(object: JudgedObject<'_>, manifest: Option<&Manifest>) -> Self {
        Self {
            source: manifest.map(|manifest| (manifest.file.clone(), manifest.position)),
            namespace: object.meta.namespace.clone(),
            kind: object.kind.into(),
            name: object.meta.display_name().into(),
        }
    }

    pub fn file(&self) -> Option<&str> {
        self.source.as_ref().map(|(file, _)| &**file)
    }
}

pub struct ReportRow {
    pub subject: CheckedObject,
    pub line: Option<usize>,
    pub remark: ReportedFinding,
}

#[derive(Default)]
pub struct CheckReport {
    pub rows: Vec<ReportRow>,
    pub errors: Vec<InputError>,
    pub notes: Vec<String>,
    pub checked: Vec<CheckedObject>,
    /// A cluster was meant to be read, and could not be.
    pub cluster_failed: bool,
    /// The workloads of some kind could not be listed.
    pub misses_workloads: bool,
}

impl ReportRow {
    pub fn is_denial(&self) -> bool {
        self.remark.severity == Severity::Deny
    }

    pub fn sentence(&self) -> String {
        let Self {
            subject, remark, ..
        } = self;
        let excuse = remark.excuse.as_ref().map(|excuse| format!(" ({excuse})"));
        format!(
            "{} \"{}\"{}: {}",
            subject.kind,
            subject.name,
            excuse.unwrap_or_default(),
            remark.message
        )
    }

    /// The sentence and the fix as one line.
    pub fn advice(&self) -> String {
        format!("{}. Fix: {}", self.sentence(), self.remark.fix)
    }
}

impl CheckReport {
    /// Counts a workload as checked, and adds its findings.
    pub fn add(&mut self, object: JudgedObject<'_>, manifest: Option<&Manifest>, verdict: Verdict) {
        let subject = self.add_findings(object, manifest, &verdict);
        self.checked.push(subject);
    }

    pub fn add_findings(
        &mut self,
        object: JudgedObject<'_>,
        manifest: Option<&Manifest>,
        verdict: &Verdict,
    ) -> CheckedObject {
        let subject = CheckedObject::of(object, manifest);
        for ruling in &verdict.rulings {
            self.remark(&subject, manifest, ruling.into());
        }
        subject
    }

    pub fn remark(
        &mut self,
        subject: &CheckedObject,
        manifest: Option<&Manifest>,
        mut remark: ReportedFinding,
    ) {
        // `helm template` prints the pods of `helm test` too, and no deploy creates them.
        let events = manifest.and_then(|it| it.annotation(HELM_HOOK));
        if remark.severity != Severity::Warn && events.is_some_and(|it| !is_deploy_hook(it)) {
            remark.severity = Severity::Warn;
            remark.excuse = Some("not denied: this hook is no part of a deploy".into());
        }
        self.rows.push(ReportRow {
            subject: subject.clone(),
            line: manifest.map(|manifest| manifest.line_of(&remark.at)),
            remark,
        });
    }

    /// Counts a running workload as checked, unless it is in the input too.
    pub fn count_running(&mut self, workload: &Workload) {
        let subject = CheckedObject::of(workload.into(), None);
        let is_it = |it: &CheckedObject| {
            (&it.name, &it.kind, &it.namespace)
                == (&subject.name, &subject.kind, &subject.namespace)
        };
        if !self
            .checked
            .iter()
            .take_while(|it| it.source.is_some())
            .any(is_it)
        {
            self.checked.push(subject);
        }
    }

    pub fn note_once(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// In the order of the files, or else of the namespaces.
    pub fn sort(&mut self) {
        self.checked.sort();
        self.rows.sort_by(|a, b| {
            (a.subject.file(), a.line, &a.subject).cmp(&(b.subject.file(), b.line, &b.subject))
        });
    }

    pub fn exit(&self, strict: bool) -> Exit {
        if !self.errors.is_empty() {
            Exit::BadInput
        } else if self.rows.iter().any(|row| strict || row.is_denial()) {
            Exit::Failed
        } else if self.cluster_failed {
            Exit::BadInput
        } else {
            Exit::Success
        }
    }
}
