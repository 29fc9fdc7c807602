//! The files that a container expects of a mounted volume: a `subPath`, and a command over which the volume is mounted.
//! This is part of `references`, which only `plimsoll check` runs.

use serde_json::Value;

use super::catalog::Catalog;
use super::checks::references;
use super::definition::Found;
use super::finding::Finding;
use crate::model::k8s::pod_spec::path_below;
use crate::model::workload::uses::{Use, Used, items};

pub struct ExpectedFile {
    volume: String,
    /// The first part of its path within the volume.
    name: String,
    source: FileSource,
    /// The command and the path of the mount over it, unless the file is a `subPath`.
    hidden: Option<(String, String)>,
    at: String,
}

enum FileSource {
    /// The volume has a file for each key of a ConfigMap or a Secret.
    Keys(Use),
    /// The volume has just these files and folders.
    Listed(Vec<String>),
}

fn first_part(path: &str) -> &str {
    let mut parts = path.split('/');
    parts
        .find(|part| !matches!(*part, "" | "."))
        .unwrap_or_default()
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}

/// `None` if the volume's files cannot be known from the manifests.
fn source_of(volume: &Value, file: &str) -> Option<FileSource> {
    let (kind, source, name) = match (volume.get("configMap"), volume.get("secret")) {
        (Some(source), _) => (Used::ConfigMap, source, "name"),
        (_, Some(source)) => (Used::Secret, source, "secretName"),
        _ => return None,
    };
    let listed = items(source, "items", "").into_iter();
    let listed = Vec::from_iter(listed.map(|(item, _)| first_part(text(item, "path")).to_owned()));
    if !listed.is_empty() {
        return Some(FileSource::Listed(listed));
    }
    (source["optional"] != true).then(|| {
        FileSource::Keys(Use {
            kind,
            name: text(source, name).into(),
            key: Some(file.into()),
            at: String::new(),
        })
    })
}

/// The files that the containers of the pod spec at `path` expect.
pub fn expected_files(spec: &Value, path: &str) -> Vec<ExpectedFile> {
    let containers = [
        items(spec, "initContainers", path),
        items(spec, "containers", path),
    ]
    .concat();
    let volumes = items(spec, "volumes", path);
    let mounts = containers
        .iter()
        .map(|(container, at)| items(container, "volumeMounts", at));
    let mounts: Vec<Vec<(&Value, String)>> = mounts.collect();
    let expect = |(mount, at): &(&Value, String), file: &str, hidden: Option<(String, String)>| {
        let (volume, _) = volumes.iter().find(|(it, _)| it["name"] == mount["name"])?;
        let name = Some(first_part(file)).filter(|name| !name.is_empty() && *name != "..data")?;
        // Another container may fill an emptyDir, and a subPath of one is simply made.
        let stays_empty = || {
            let sharing = mounts
                .iter()
                .flatten()
                .filter(|(it, _)| it["name"] == mount["name"]);
            hidden.is_some() && volume.get("emptyDir").is_some() && sharing.count() == 1
        };
        Some(ExpectedFile {
            volume: text(mount, "name").into(),
            name: name.into(),
            source: source_of(volume, name)
                .or_else(|| stays_empty().then(|| FileSource::Listed(Vec::new())))?,
            at: format!(
                "{at}.{}",
                if hidden.is_some() {
                    "mountPath"
                } else {
                    "subPath"
                }
            ),
            hidden,
        })
    };
    let mut files = Vec::new();
    for ((container, _), mounts) in containers.iter().zip(&mounts) {
        files.extend(
            mounts
                .iter()
                .filter_map(|it| expect(it, text(it.0, "subPath"), None)),
        );
        let command = container["command"][0].as_str().unwrap_or_default();
        let over = mounts
            .iter()
            .filter_map(|it| Some((it, path_below(command, text(it.0, "mountPath"))?)));
        let Some((mount, file)) = over.min_by_key(|(_, file)| file.len()) else {
            continue;
        };
        if ["subPath", "subPathExpr"]
            .iter()
            .all(|field| text(mount.0, field).is_empty())
        {
            files.extend(expect(
                mount,
                file,
                Some((command.into(), text(mount.0, "mountPath").into())),
            ));
        }
    }
    files
}

impl ExpectedFile {
    /// The key that must be read to tell whether the file exists.
    pub fn key(&self) -> Option<&Use> {
        match &self.source {
            FileSource::Keys(used) => Some(used),
            FileSource::Listed(_) => None,
        }
    }

    fn absence(&self, catalog: &Catalog) -> Option<Finding> {
        let Self { volume, name, .. } = self;
        let usual = match self.hidden {
            Some(_) => "mount it somewhere else, or mount single files with subPath",
            None => "correct the subPath, or add that file to the volume",
        };
        let (lack, fix) = match &self.source {
            FileSource::Keys(used) => catalog.lacks_key(used, name, usual)?,
            FileSource::Listed(names) if names.contains(name) => return None,
            FileSource::Listed(_) => (
                format!("volume \"{volume}\" has no file \"{name}\""),
                usual.into(),
            ),
        };
        let message = match &self.hidden {
            Some((command, path)) => {
                format!("the mount at {path} hides the command {command}, and {lack}")
            }
            None => format!("{lack}, so the subPath mounts an empty folder"),
        };
        Some(Finding::new(message, self.at.as_str(), fix).unproved())
    }
}

pub fn absent(files: &[ExpectedFile], catalog: &Catalog) -> Vec<Found> {
    references::CHECK.found(files.iter().filter_map(|file| file.absence(catalog)))
}
