//! Reads Kubernetes objects from files, folders and standard input.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::manifest::{InputError, Manifest};
use super::yaml::{self, DocumentError, Located, RepeatedKeys};
use crate::model::Str;
use crate::model::k8s::meta::group_of;
use crate::model::text::closest;
use crate::model::workload::Kind;

/// An object takes memory however small its text is. So each takes some of the file's size, or of `LEAST_ROOM`.
const LEAST_ROOM: usize = 10_000_000;
const WORKLOAD_ROOM: usize = 500;
const OBJECT_ROOM: usize = 50;
const TOO_MANY: &str = "the file holds more than 20,000 workloads, or 200,000 other objects, for each 10 MB; check it in parts";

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
        .take(yaml::MAX_BYTES as u64 + 1)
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
                Ok(files) => files.iter().for_each(|file| input.read_file(file)),
                Err(error) => input.fail(path, None, error.to_string()),
            }
        }
        input
    }

    /// Adds the output of `kubectl kustomize` for each folder.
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

    /// Adds the objects in a program's output. They are reported under `source`, without line numbers.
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
        let (file, manifests, errors) = (name_of(path), self.manifests.len(), self.errors.len());
        let mut room = LEAST_ROOM.max(bytes.len());
        let read = yaml::for_each_document(bytes, RepeatedKeys::LastWins, |document| {
            let (line, known) = (document.line, (self.manifests.len(), self.errors.len()));
            self.add(&file, document, ("", ""));
            let added = self.manifests[known.0..].iter();
            let cost: usize = added
                .map(|it| {
                    if it.holds_containers() {
                        WORKLOAD_ROOM
                    } else {
                        OBJECT_ROOM
                    }
                })
                .sum();
            let left = room.checked_sub(cost + (self.errors.len() - known.1) * OBJECT_ROOM);
            room = left.ok_or_else(|| DocumentError::new(line, TOO_MANY))?;
            Ok(())
        });
        if let Err(DocumentError { line, cause }) = read {
            self.manifests.truncate(manifests);
            self.errors.truncate(errors);
            self.fail(path, Some(line), cause);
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
                yaml::UNRENDERED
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
            let manifest = Manifest::new(
                file.clone(),
                self.manifests.len(),
                (api_version, kind),
                &tree,
            );
            if manifest.tree.values() > yaml::MANY_VALUES {
                return fail(&format!(
                    "this object has over {} values",
                    yaml::MANY_VALUES
                ));
            }
            self.manifests.push(manifest);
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

/// Detects a misspelt kind or API version, which would let a workload, quota or LimitRange pass unchecked.
fn misnamed(api_version: &str, kind: &str) -> Option<String> {
    // A group with a dot belongs to a custom resource, except these two, which Kubernetes reserves.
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
    let is_typo = (kind, api_version) != (name, version) && (edits <= 1 || !kind.is_ascii());
    is_typo.then(|| {
        format!(
            "there is no kind \"{kind}\" in \"{api_version}\"; did you mean {name} in {version}?"
        )
    })
}

pub fn holds_no_object(path: &Path) -> InputError {
    InputError {
        file: name_of(path),
        line: None,
        cause: "the input holds no Kubernetes object".into(),
    }
}

fn name_of(path: &Path) -> Arc<str> {
    if path == Path::new("-") {
        "<stdin>".into()
    } else {
        path.to_string_lossy().into()
    }
}

/// Finds the manifests in a folder. It skips hidden entries, and links to folders, which could form a loop.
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
