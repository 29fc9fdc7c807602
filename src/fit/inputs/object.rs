//! The object that a verdict is about.

use crate::model::k8s::meta::Meta;
use crate::model::map::Labels;
use crate::model::workload::Workload;

/// An object of any kind, as far as ruling on its findings and reporting them needs it.
#[derive(Clone)]
pub struct JudgedObject<'a> {
    pub kind: &'a str,
    pub meta: &'a Meta,
    /// Where else Plimsoll's annotations count: for a workload, on its pod templates.
    other_annotations: Vec<&'a Labels>,
}

impl<'a> JudgedObject<'a> {
    pub fn new(kind: &'a str, meta: &'a Meta) -> Self {
        Self {
            kind,
            meta,
            other_annotations: Vec::new(),
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        let others = || {
            self.other_annotations
                .iter()
                .copied()
                .find_map(|it| it.text(key))
        };
        self.meta.annotations.text(key).or_else(others)
    }

    /// For example, `Service "api"`.
    pub fn label(&self) -> String {
        format!("{} \"{}\"", self.kind, self.meta.display_name())
    }
}

impl<'a> From<&'a Workload> for JudgedObject<'a> {
    fn from(workload: &'a Workload) -> Self {
        let templates = workload.pod_sets.iter().map(|set| &set.template.metadata);
        Self {
            other_annotations: templates.map(|template| &template.annotations).collect(),
            ..Self::new(&workload.kind_name, &workload.meta)
        }
    }
}
