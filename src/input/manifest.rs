//! One object of the input, which knows its file and its lines.

use std::sync::Arc;

use serde_json::Value;

use super::yaml::{self, Located};
use crate::model::Str;
use crate::model::k8s::meta::group_of;
use crate::model::workload::{CustomKind, Kind, Workload};

#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct InputError {
    pub file: Arc<str>,
    pub line: Option<usize>,
    pub cause: String,
}

pub struct Manifest {
    pub file: Arc<str>,
    /// Its place in the input, which tells it from others of the same name.
    pub position: usize,
    /// It is a program's output, whose lines are not those of `file`.
    pub is_rendered: bool,
    pub api_version: Str,
    pub kind: Str,
    pub tree: Located,
}

impl Manifest {
    fn metadata(&self, key: &str) -> Option<&str> {
        self.tree
            .get("metadata")?
            .get(key)?
            .text()
            .filter(|text| !text.is_empty())
    }

    pub fn name(&self) -> &str {
        self.metadata("name").unwrap_or_default()
    }

    pub fn namespace<'a>(&'a self, default: &'a str) -> &'a str {
        self.metadata("namespace").unwrap_or(default)
    }

    pub fn built_in(&self) -> Option<Kind> {
        Kind::named(group_of(&self.api_version), &self.kind)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.tree
            .get("metadata")?
            .get("annotations")?
            .get(key)?
            .text()
    }

    pub fn holds_containers(&self) -> bool {
        self.tree.has_list_of_maps("containers")
    }

    /// The line of a path in `file`.
    pub fn line_of(&self, path: &str) -> usize {
        if self.is_rendered {
            1
        } else {
            self.tree.line_of(path)
        }
    }

    /// As the API server would have it: without nulls, and in a namespace.
    pub fn json(&self, namespace: &str) -> Value {
        let mut object = self.tree.to_json();
        crate::model::drop_nulls(&mut object);
        object["apiVersion"] = self.api_version.as_str().into();
        object["kind"] = self.kind.as_str().into();
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("namespace".into(), self.namespace(namespace).into());
        }
        if let Some(kind) = self.built_in() {
            fill_account(kind, &mut object);
        }
        object
    }

    pub fn error(&self, path: &str, cause: &dyn std::fmt::Display) -> InputError {
        let cause = cause.to_string();
        let cause = if cause.contains("{{") || cause.contains("${") {
            yaml::UNRENDERED.into()
        } else {
            cause.replace('`', "\"")
        };
        let cause = if matches!(path, "" | ".") {
            cause
        } else {
            format!("{path}: {cause}")
        };
        InputError {
            file: self.file.clone(),
            line: Some(self.line_of(path)),
            cause,
        }
    }

    /// `None` for any other kind of object.
    pub fn workload(
        &self,
        namespace: &str,
        custom: &[CustomKind],
    ) -> Result<Option<Workload>, InputError> {
        let mut workload = match (
            self.built_in(),
            custom
                .iter()
                .find(|kind| kind.holds(group_of(&self.api_version), &self.kind)),
        ) {
            (Some(kind), _) => {
                let (object, mut track) = (self.json(namespace), serde_path_to_error::Track::new());
                let parsed = Workload::parse(
                    kind,
                    serde_path_to_error::Deserializer::new(&object, &mut track),
                );
                Some(parsed.map_err(|error| self.error(&track.path().to_string(), &error))?)
            }
            (None, Some(kind)) => Workload::custom(kind, &self.json(namespace))
                .map_err(|error| self.error(&kind.template_path, &error))?,
            (None, None) => None,
        };
        let Some(found) = &mut workload else {
            return Ok(None);
        };
        found.meta.namespace = self.namespace(namespace).into();
        let images = found.pod_sets.iter().flat_map(|set| {
            let containers = set.template.spec.containers.iter().enumerate();
            containers.map(|(index, c)| {
                (
                    format!("{}.containers[{index}].image", set.spec_path),
                    &c.image,
                )
            })
        });
        let texts = [
            ("metadata.name".to_owned(), &found.meta.name),
            ("metadata.namespace".to_owned(), &found.meta.namespace),
        ];
        if let Some((path, text)) = texts
            .into_iter()
            .chain(images)
            .find(|(_, text)| text.contains("{{"))
        {
            return Err(self.error(&path, text));
        }
        Ok(workload)
    }
}

/// The API server takes the deprecated `serviceAccount` for `serviceAccountName`.
fn fill_account(kind: Kind, object: &mut Value) {
    let pointer = match kind {
        Kind::Pod => "/spec",
        Kind::CronJob => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    };
    if let Some(spec) = object.pointer_mut(pointer).and_then(Value::as_object_mut)
        && spec.get("serviceAccountName").is_none_or(|name| name == "")
        && let Some(account) = spec.get("serviceAccount").cloned()
    {
        spec.insert("serviceAccountName".into(), account);
    }
}
