//! One Kubernetes object of the input, with its file and line numbers.

use std::sync::Arc;

use serde_json::Value;

use super::yaml::{self, Located, Packed};
use crate::model::Str;
use crate::model::k8s::meta::group_of;
use crate::model::map::{LAST_APPLIED, Labels};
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
    /// The object's index in the input, which tells it apart from others of the same name.
    pub position: usize,
    /// The object is a program's output, so its line numbers do not refer to `file`.
    pub is_rendered: bool,
    pub api_version: Str,
    pub kind: Str,
    name: Str,
    namespace: Str,
    annotations: Labels,
    holds_containers: bool,
    pub tree: Packed,
}

impl Manifest {
    pub fn new(
        file: Arc<str>,
        position: usize,
        (api_version, kind): (Str, Str),
        tree: &Located,
    ) -> Self {
        let metadata = |key: &str| tree.get("metadata")?.get(key);
        let text = |key: &str| Str::from(metadata(key).and_then(Located::text).unwrap_or_default());
        let annotations = metadata("annotations")
            .into_iter()
            .flat_map(Located::entries);
        let annotations = annotations
            .filter(|(key, _)| key != LAST_APPLIED)
            .filter_map(|(key, value)| Some((key.clone(), value.text()?.into())));
        Self {
            file,
            position,
            is_rendered: false,
            api_version,
            kind,
            name: text("name"),
            namespace: text("namespace"),
            annotations: Labels::from_iter(annotations).trimmed(),
            holds_containers: tree.has_list_of_maps("containers"),
            tree: Packed::new(tree),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn namespace<'a>(&'a self, default: &'a str) -> &'a str {
        if self.namespace.is_empty() {
            default
        } else {
            &self.namespace
        }
    }

    pub fn built_in(&self) -> Option<Kind> {
        Kind::named(group_of(&self.api_version), &self.kind)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.text(key)
    }

    pub fn holds_containers(&self) -> bool {
        self.holds_containers
    }

    /// The line in `file` of a field, such as `spec.replicas`.
    pub fn line_of(&self, path: &str) -> usize {
        if self.is_rendered {
            1
        } else {
            self.tree.unpack().line_of(path)
        }
    }

    /// The object as the API server would store it: without nulls, and with a namespace.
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

    /// Parses the object as a workload, or returns `None` if its kind is not a workload.
    pub fn workload(
        &self,
        namespace: &str,
        custom: &[CustomKind],
    ) -> Result<Option<Workload>, InputError> {
        let group = group_of(&self.api_version);
        let custom = custom.iter().find(|kind| kind.holds(group, &self.kind));
        let mut workload = match (self.built_in(), custom) {
            (Some(kind), _) => {
                let (object, mut track) = (self.json(namespace), serde_path_to_error::Track::new());
                let tracked = serde_path_to_error::Deserializer::new(&object, &mut track);
                let parsed = Workload::parse(kind, tracked);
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
                let path = format!("{}.containers[{index}].image", set.spec_path);
                (path, &c.image)
            })
        });
        let texts = [
            ("metadata.name".to_owned(), &found.meta.name),
            ("metadata.namespace".to_owned(), &found.meta.namespace),
        ];
        let unrendered = texts
            .into_iter()
            .chain(images)
            .find(|it| it.1.contains("{{"));
        if let Some((path, text)) = unrendered {
            return Err(self.error(&path, text));
        }
        Ok(workload)
    }
}

/// Copies the deprecated `serviceAccount` to `serviceAccountName`, as the API server does.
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
