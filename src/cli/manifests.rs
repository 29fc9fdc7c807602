//! Files, folders and standard input, as a stream of Kubernetes objects that know their lines.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::model::Str;
use crate::model::document::{self, DocumentError, Located, RepeatedKeys};
use crate::model::meta::group_of;
use crate::model::text::closest;
use crate::model::workload::{CustomKind, Kind, Workload};

#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct InputError {
    pub file: Arc<str>,
    pub line: Option<usize>,
    pub cause: String,
}

impl InputError {
    pub fn no_object(path: &Path) -> Self {
        Self {
            file: name_of(path),
            line: None,
            cause: "the input holds no Kubernetes object".into(),
        }
    }
}

pub struct Manifest {
    pub file: Arc<str>,
    /// Its place in the input, which tells it from others of the same name.
    pub position: usize,
    /// It is a program's output, whose lines are not those of `file`.
    is_rendered: bool,
    pub api_version: Str,
    pub kind: Str,
    pub tree: Located,
}

#[derive(Default)]
pub struct Input {
    pub manifests: Vec<Manifest>,
    pub errors: Vec<InputError>,
}

pub fn read_bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source
        .take(document::MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Input {
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut input = Self::default();
        for path in paths {
            let files = if path.is_dir() {
                files_in(path)
            } else {
                Ok(vec![path.clone()])
            };
            match files {
                Ok(files) if files.is_empty() => input.fail(
                    path,
                    None,
                    "there is no .yaml, .yml or .json file in this folder".into(),
                ),
                Ok(files) => {
                    for file in files {
                        input.read_file(&file);
                    }
                }
                Err(error) => input.fail(path, None, error.to_string()),
            }
        }
        input
    }

    /// Adds what kubectl's own Kustomize makes of each folder.
    pub fn and_kustomized(mut self, folders: &[PathBuf]) -> Self {
        for folder in folders {
            let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
            let file = names
                .iter()
                .map(|name| folder.join(name))
                .find(|file| file.is_file());
            let file = file.as_ref().unwrap_or(folder);
            match kustomize(folder) {
                Ok(bytes) => self.add_rendered(file, &bytes),
                Err(cause) => self.fail(file, None, cause),
            }
        }
        self
    }

    /// Adds the objects in a program's output, under the name of what it was made from.
    pub fn add_rendered(&mut self, source: &Path, bytes: &[u8]) {
        let (manifests, errors) = (self.manifests.len(), self.errors.len());
        self.add_text(source, bytes);
        for manifest in &mut self.manifests[manifests..] {
            manifest.is_rendered = true;
        }
        for error in &mut self.errors[errors..] {
            error.line = None;
        }
    }

    fn fail(&mut self, path: &Path, line: Option<usize>, cause: String) {
        self.errors.push(InputError {
            file: name_of(path),
            line,
            cause,
        });
    }

    fn read_file(&mut self, path: &Path) {
        match read_bytes(path) {
            Ok(bytes) => self.add_text(path, &bytes),
            Err(error) => self.fail(path, None, error.to_string()),
        }
    }

    fn add_text(&mut self, path: &Path, bytes: &[u8]) {
        match document::parse(bytes, RepeatedKeys::LastWins) {
            Ok(documents) => {
                let file = name_of(path);
                for document in documents {
                    self.add(&file, document, ("", ""));
                }
            }
            Err(DocumentError { line, cause }) => self.fail(path, Some(line), cause),
        }
    }

    /// `implied` is the API version and kind that a typed list gives to its items.
    fn add(&mut self, file: &Arc<str>, tree: Located, implied: (&str, &str)) {
        let field = |key: &str, otherwise: &str| {
            Str::from(tree.get(key).and_then(Located::text).unwrap_or(otherwise))
        };
        let (api_version, kind) = (field("apiVersion", implied.0), field("kind", implied.1));
        let mut fail = |cause: &str| {
            self.errors.push(InputError {
                file: file.clone(),
                line: Some(tree.line),
                cause: cause.into(),
            })
        };
        if let Some(text) = tree.text() {
            return fail(if text.contains("{{") {
                document::UNRENDERED
            } else {
                "this is plain text, not a Kubernetes object"
            });
        }
        if let Some(cause) = misnamed(&api_version, &kind).filter(|_| tree.get("spec").is_some()) {
            return fail(&cause);
        }
        if !tree.is_map() || (kind.ends_with("List") && tree.get("items").is_some()) {
            for item in tree.into_items().into_iter().filter(Located::is_map) {
                self.add(file, item, (&api_version, kind.trim_end_matches("List")));
            }
        } else if !kind.is_empty() {
            self.manifests.push(Manifest {
                file: file.clone(),
                position: self.manifests.len(),
                is_rendered: false,
                api_version,
                kind,
                tree,
            });
        }
    }
}

fn kustomize(folder: &Path) -> Result<Vec<u8>, String> {
    let output = Command::new("kubectl")
        .args(["kustomize", "--"])
        .arg(folder)
        .output();
    let output =
        output.map_err(|error| format!("-k needs kubectl, which cannot be run: {error}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!(
            "kubectl kustomize failed: {}",
            String::from_utf8_lossy(&output.stderr)
        ))
    }
}

/// A slip that would otherwise make a workload, or what limits it, pass as some other kind, unchecked.
fn misnamed(api_version: &str, kind: &str) -> Option<String> {
    // A custom resource's group has a dot, and these two are not to be had for one.
    let group = group_of(api_version);
    if group.contains('.') && !matches!(group, "apps.k8s.io" | "batch.k8s.io") {
        return None;
    }
    if kind.is_empty() {
        return (!api_version.is_empty()).then(|| "this object has no kind".into());
    }
    let workloads = Kind::built_in().map(|kind| (kind.name(), kind.api_version()));
    let known: Vec<_> = workloads
        .chain([("ResourceQuota", "v1"), ("LimitRange", "v1")])
        .collect();
    let (edits, name) = closest(kind, known.iter().map(|(name, _)| *name))?;
    let (_, version) = known.iter().find(|(known, _)| *known == name)?;
    let is_slip = (kind, api_version) != (name, version) && (edits <= 1 || !kind.is_ascii());
    is_slip.then(|| {
        format!(
            "there is no kind \"{kind}\" in \"{api_version}\"; did you mean {name} in {version}?"
        )
    })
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

fn name_of(path: &Path) -> Arc<str> {
    if path == Path::new("-") {
        "<stdin>".into()
    } else {
        path.to_string_lossy().into()
    }
}

/// Hidden entries are passed over, and so are links to folders, which could form a loop.
fn files_in(folder: &Path) -> walkdir::Result<Vec<PathBuf>> {
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    let is_manifest = |entry: &DirEntry| {
        let extension = entry.path().extension().unwrap_or_default();
        !entry.file_type().is_dir()
            && ["yaml", "yml", "json"]
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known))
    };
    let entries = WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_shown);
    let entries: Vec<DirEntry> = entries.collect::<Result<_, _>>()?;
    Ok(entries
        .into_iter()
        .filter(is_manifest)
        .map(DirEntry::into_path)
        .collect())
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
        document::drop_nulls(&mut object);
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
            document::UNRENDERED.into()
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
