//! Which workloads to wait for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use kube::Client;
use kube::api::ListParams;

use super::helm::HelmRelease;
use crate::cli::other_kind::{self, OtherKind};
use crate::cli::output;
use crate::cli::targets::{self, Target, TargetRole};
use crate::client::{self, ApiFailure};
use crate::input::files::Input;
use crate::input::manifest::Manifest;
use crate::model::Str;
use crate::model::workload::Kind;
use crate::model::workload::hook::{HELM_HOOK, is_deploy_hook};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Selection {
    /// Workloads to wait for, such as deploy/api, or any object with a Ready, Complete or Failed condition
    #[arg(value_name = "KIND/NAME", group = "what")]
    workloads: Vec<String>,
    /// Wait for the workloads in this file or folder (- for standard input); may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", group = "what")]
    files: Vec<PathBuf>,
    /// Wait for the workloads that `kubectl kustomize` renders from this folder; may be repeated
    #[arg(short, long, value_name = "DIR", group = "what")]
    kustomize: Vec<PathBuf>,
    /// Wait for the workloads and hooks of this Helm release
    #[arg(long, value_name = "NAME", group = "what")]
    release: Option<String>,
    /// Wait for the workloads that match this label selector
    #[arg(short = 'l', long, group = "what")]
    selector: Option<String>,
    /// With -l, search every namespace
    #[arg(short = 'A', long, requires = "selector")]
    all_namespaces: bool,
}

pub type Targets = BTreeMap<Target, TargetRole>;

pub struct TargetFinder {
    pub client: Client,
    pub namespace: String,
    pub release: Option<HelmRelease>,
    named: Vec<Target>,
    manifests: Vec<Manifest>,
    selector: Option<String>,
    /// The namespace that `selector` searches, or `""` for all.
    scope: String,
    has_command: bool,
    kinds: HashMap<(Str, Str), OtherKind>,
    /// Notes on the objects that the last search skipped.
    left_out: BTreeSet<String>,
}

impl TargetFinder {
    pub async fn new(
        client: &Client,
        namespace: &str,
        selection: &Selection,
        has_command: bool,
    ) -> anyhow::Result<Self> {
        let mut named = Vec::new();
        for (word, name) in targets::split(&selection.workloads)? {
            named.push(match Kind::typed(word) {
                Some(Kind::CronJob) => bail!("a CronJob never completes; wait for one of its Jobs"),
                Some(kind) => Target::built_in(namespace, kind, name),
                None => Target::of_other(namespace, OtherKind::typed(client, word).await?, name),
            });
        }
        let Input { manifests, errors } =
            Input::read(&selection.files).and_kustomized(&selection.kustomize);
        errors.into_iter().next().map_or(Ok(()), Err)?;
        let has_input = !selection.files.is_empty() || !selection.kustomize.is_empty();
        ensure!(
            !has_input || !manifests.is_empty(),
            "the input holds no Kubernetes object"
        );
        let is_nameless =
            |it: &&Manifest| it.built_in().is_some() && makes_pods(it) && it.name().is_empty();
        if let Some(manifest) = manifests.iter().find(is_nameless) {
            bail!(manifest.error(
                "metadata",
                &"this workload has no name; select it by its labels with -l"
            ));
        }
        let release = match &selection.release {
            Some(name) => Some(HelmRelease::find(client, namespace, name, has_command).await?),
            None => None,
        };
        let scope = (!selection.all_namespaces).then(|| namespace.into());
        Ok(Self {
            client: client.clone(),
            namespace: namespace.into(),
            release,
            named,
            manifests,
            selector: selection.selector.clone(),
            scope: scope.unwrap_or_default(),
            has_command,
            kinds: HashMap::new(),
            left_out: BTreeSet::new(),
        })
    }

    /// The objects of the files and of the release.
    pub fn all_manifests(&self) -> impl Iterator<Item = &Manifest> {
        let released = self.release.iter().flat_map(|release| &release.manifests);
        self.manifests.iter().chain(released)
    }

    /// The namespaces in which the targets are expected, where `""` means all.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.all_manifests()
            .filter(|manifest| is_awaitable(manifest))
            .map(|manifest| manifest.namespace(&self.namespace))
            .chain(self.named.iter().map(|target| target.namespace.as_str()))
            .chain(self.selector.as_ref().map(|_| self.scope.as_str()))
            .chain(self.release.as_ref().map(|_| self.namespace.as_str()))
            .collect()
    }

    /// Each call reads the cluster again.
    pub async fn targets(&mut self) -> anyhow::Result<Targets> {
        self.left_out.clear();
        let named = self.named.iter().cloned();
        let mut found = Vec::from_iter(named.map(|target| (target, TargetRole::Named)));
        if let Some(labels) = &self.selector {
            found.extend(labelled(&self.client, &self.scope, labels).await?);
        }
        let mut manifests =
            Vec::from_iter(self.manifests.iter().map(|it| (it, TargetRole::Listed)));
        if let Some(release) = &mut self.release {
            release.refresh().await?;
            found.extend(release.annotated.iter().cloned());
            for manifest in &release.manifests {
                match manifest.annotation(HELM_HOOK) {
                    None => manifests.push((manifest, TargetRole::Member)),
                    Some(events) if is_deploy_hook(events) => {
                        manifests.push((manifest, TargetRole::Hook))
                    }
                    Some(_) => {}
                }
            }
        }
        manifests.retain(|(manifest, _)| is_awaitable(manifest));
        for (manifest, role) in manifests {
            match target_of(&self.client, manifest, &self.namespace, &mut self.kinds).await {
                Ok(target) => found.push((target, role)),
                Err(error) => {
                    let (kind, name) = (&manifest.kind, manifest.name());
                    let why = output::describe(&error);
                    self.left_out
                        .insert(format!("{kind} \"{name}\" is not waited for: {why}"));
                }
            }
        }
        found.sort();
        Ok(found.into_iter().collect())
    }

    /// Notes on the last search. With no command to create them, a missing release or an unmatched `-l` is an error.
    pub fn notes(&self, is_empty: bool) -> anyhow::Result<Vec<String>> {
        let absence = match (&self.release, &self.selector) {
            (Some(release), _) if !release.is_found() => Some(format!(
                "there is no release {} in the namespace {}",
                release.name, self.namespace
            )),
            (_, Some(labels)) if is_empty => Some(format!("no workload has the labels {labels}")),
            _ => None,
        };
        if let Some(absence) = absence.as_ref().filter(|_| !self.has_command) {
            bail!("{absence}");
        }
        let absence = absence.or(is_empty.then(|| "there is no workload to wait for".into()));
        Ok(self.left_out.iter().cloned().chain(absence).collect())
    }
}

fn makes_pods(manifest: &Manifest) -> bool {
    match manifest.built_in() {
        Some(kind) => kind != Kind::CronJob,
        None if manifest.holds_containers() => true,
        None => other_kind::known(&manifest.api_version, &manifest.kind).is_some(),
    }
}

fn is_awaitable(manifest: &Manifest) -> bool {
    makes_pods(manifest) && !manifest.name().is_empty()
}

async fn target_of(
    client: &Client,
    manifest: &Manifest,
    namespace: &str,
    kinds: &mut HashMap<(Str, Str), OtherKind>,
) -> anyhow::Result<Target> {
    let (namespace, name) = (manifest.namespace(namespace), manifest.name());
    if let Some(kind) = manifest.built_in() {
        return Ok(Target::built_in(namespace, kind, name));
    }
    let key = (manifest.api_version.clone(), manifest.kind.clone());
    let kind = match kinds.get(&key) {
        Some(kind) => kind.clone(),
        None => OtherKind::named(client, &key.0, &key.1).await?,
    };
    kinds.insert(key, kind.clone());
    Ok(Target::of_other(namespace, kind, name))
}

async fn labelled(client: &Client, namespace: &str, labels: &str) -> kube::Result<Targets> {
    let mut targets = Targets::new();
    for kind in Kind::built_in().filter(|kind| *kind != Kind::CronJob) {
        let api = client::workloads(client, kind, namespace);
        let listed = match client::list_metadata(api, ListParams::default().labels(labels)).await {
            // The caches have printed a note on the kinds that may not be listed.
            Err(error) if error.is_forbidden() => continue,
            listed => listed?,
        };
        // Skip an object that a built-in workload owns: its owner is waited for, or is a CronJob.
        let own = listed.iter().filter(|meta| {
            meta.owner()
                .is_none_or(|owner| Kind::named(owner.group(), &owner.kind).is_none())
        });
        let own = own.map(|meta| Target::built_in(&meta.namespace, kind, &meta.name));
        targets.extend(own.map(|target| (target, TargetRole::Member)));
    }
    Ok(targets)
}
