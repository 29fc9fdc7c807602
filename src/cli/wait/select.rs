//! Which workloads to wait for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use kube::Client;
use kube::api::ListParams;

use super::helm::{self, HelmRelease};
use crate::cli::other_kind::{self, OtherKind};
use crate::cli::output;
use crate::cli::targets::{self, Target};
use crate::client::{self, ApiFailure};
use crate::input::files::Input;
use crate::input::manifest::Manifest;
use crate::model::Str;
use crate::model::workload::Kind;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Selection {
    /// Workloads, such as deploy/api, or any object that has a Ready, Complete or Failed condition
    #[arg(value_name = "KIND/NAME", group = "what")]
    workloads: Vec<String>,
    /// The workloads in a file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", group = "what")]
    files: Vec<PathBuf>,
    /// The workloads that `kubectl kustomize` renders from a folder; may be repeated
    #[arg(short, long, value_name = "DIR", group = "what")]
    kustomize: Vec<PathBuf>,
    /// The workloads and hooks of a Helm release
    #[arg(long, value_name = "NAME", group = "what")]
    release: Option<String>,
    /// The workloads that have these labels
    #[arg(short = 'l', long, group = "what")]
    selector: Option<String>,
    /// With -l, look in every namespace
    #[arg(short = 'A', long, requires = "selector")]
    all_namespaces: bool,
}

/// How a target was chosen, from the weakest claim to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetRole {
    Hook,
    /// Of a release, or found by its labels. It may have been cleaned up since.
    Member,
    /// In a file.
    Listed,
    Named,
}

pub type Targets = BTreeMap<Target, TargetRole>;

pub struct TargetFinder {
    pub client: Client,
    pub namespace: String,
    pub release: Option<HelmRelease>,
    named: Vec<Target>,
    manifests: Vec<Manifest>,
    /// The labels, and the namespace to look in or `""` for all.
    selector: Option<(String, String)>,
    has_command: bool,
    kinds: HashMap<(Str, Str), OtherKind>,
    /// What the last search left out.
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
                Some(Kind::CronJob) => bail!("a CronJob never ends; wait for one of its Jobs"),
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
        let is_nameless = |manifest: &&Manifest| {
            manifest
                .built_in()
                .is_some_and(|kind| kind != Kind::CronJob)
                && manifest.name().is_empty()
        };
        if let Some(manifest) = manifests.iter().find(is_nameless) {
            bail!(manifest.error("metadata", &"it has no name to wait for; use -l"));
        }
        let release = match &selection.release {
            Some(name) => Some(HelmRelease::find(client, namespace, name, has_command).await?),
            None => None,
        };
        let scope = if selection.all_namespaces {
            ""
        } else {
            namespace
        };
        Ok(Self {
            client: client.clone(),
            namespace: namespace.into(),
            release,
            named,
            manifests,
            selector: selection
                .selector
                .clone()
                .map(|labels| (labels, scope.into())),
            has_command,
            kinds: HashMap::new(),
            left_out: BTreeSet::new(),
        })
    }

    /// Where the targets will be, as far as is known before they exist; `""` is everywhere.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        let released = self.release.iter().flat_map(|release| &release.manifests);
        let manifests = self
            .manifests
            .iter()
            .chain(released)
            .filter(|manifest| is_awaitable(manifest));
        manifests
            .map(|manifest| manifest.namespace(&self.namespace))
            .chain(self.named.iter().map(|target| target.namespace.as_str()))
            .chain(self.selector.as_ref().map(|(_, scope)| scope.as_str()))
            .chain(self.release.as_ref().map(|_| self.namespace.as_str()))
            .collect()
    }

    /// Searches afresh.
    pub async fn targets(&mut self) -> anyhow::Result<Targets> {
        self.left_out.clear();
        let mut found: Vec<(Target, TargetRole)> = self
            .named
            .iter()
            .map(|target| (target.clone(), TargetRole::Named))
            .collect();
        if let Some((labels, scope)) = &self.selector {
            let labelled = labelled(&self.client, scope, labels, &mut self.left_out).await?;
            found.extend(
                labelled
                    .into_iter()
                    .map(|target| (target, TargetRole::Member)),
            );
        }
        let mut manifests: Vec<(&Manifest, TargetRole)> = self
            .manifests
            .iter()
            .map(|manifest| (manifest, TargetRole::Listed))
            .collect();
        if let Some(release) = &mut self.release {
            release.refresh().await?;
            let role = |is_hook: bool| {
                if is_hook {
                    TargetRole::Hook
                } else {
                    TargetRole::Member
                }
            };
            found.extend(
                release
                    .marked
                    .iter()
                    .map(|(target, is_hook)| (target.clone(), role(*is_hook))),
            );
            manifests.extend(release.manifests.iter().filter_map(|manifest| {
                let events = manifest.annotation(helm::HOOK);
                events
                    .is_none_or(helm::is_deploy_hook)
                    .then_some((manifest, role(events.is_some())))
            }));
        }
        for (manifest, role) in manifests
            .into_iter()
            .filter(|(manifest, _)| is_awaitable(manifest))
        {
            match target_of(&self.client, manifest, &self.namespace, &mut self.kinds).await {
                Ok(target) => found.push((target, role)),
                Err(error) => {
                    let (kind, name, why) =
                        (&manifest.kind, manifest.name(), output::describe(&error));
                    self.left_out
                        .insert(format!("{kind} \"{name}\" is not waited for: {why}"));
                }
            }
        }
        found.sort();
        Ok(found.into_iter().collect())
    }

    /// What the user should know of the last search. That it found nothing is an error where it must be a slip.
    pub fn notes(&self, is_empty: bool) -> anyhow::Result<Vec<String>> {
        let absence = match (&self.release, &self.selector) {
            (Some(release), _) if !release.is_found() => Some(format!(
                "there is no release {} in the namespace {}",
                release.name, self.namespace
            )),
            (_, Some((labels, _))) if is_empty => {
                Some(format!("no workload has the labels {labels}"))
            }
            _ => None,
        };
        if let Some(absence) = absence.as_ref().filter(|_| !self.has_command) {
            bail!("{absence}");
        }
        let absence = absence.or(is_empty.then(|| "there is no workload to wait for".into()));
        Ok(self.left_out.iter().cloned().chain(absence).collect())
    }
}

fn is_awaitable(manifest: &Manifest) -> bool {
    let makes_pods = match manifest.built_in() {
        Some(kind) => kind != Kind::CronJob,
        None => {
            manifest.holds_containers()
                || other_kind::known(&manifest.api_version, &manifest.kind).is_some()
        }
    };
    makes_pods && !manifest.name().is_empty()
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

async fn labelled(
    client: &Client,
    namespace: &str,
    labels: &str,
    left_out: &mut BTreeSet<String>,
) -> kube::Result<Vec<Target>> {
    let mut targets = Vec::new();
    for kind in Kind::built_in().filter(|kind| *kind != Kind::CronJob) {
        let api = client::workloads(client, kind, namespace);
        let listed = match client::list_metadata(api, ListParams::default().labels(labels)).await {
            Err(error) if error.is_forbidden() => {
                left_out.insert(format!(
                    "no right to list {}, so they are left out",
                    kind.resource()
                ));
                continue;
            }
            listed => listed?,
        };
        // What a controller made is waited for through it, and a CronJob's runs are no part of a deploy.
        let own = listed.iter().filter(|meta| {
            meta.owner()
                .is_none_or(|owner| Kind::named(owner.group(), &owner.kind).is_none())
        });
        targets.extend(own.map(|meta| Target::built_in(&meta.namespace, kind, &meta.name)));
    }
    Ok(targets)
}
