//! Which workloads to wait for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use kube::Client;
use kube::api::ListParams;

use crate::cli::manifests::Input;
use crate::cli::output;
use crate::cli::targets::{self, Target};
use crate::client::{self, Failure};
use crate::model::meta::Head;
use crate::model::workload::Kind;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Selection {
    /// Workloads, such as deploy/api or job/migrate
    #[arg(value_name = "KIND/NAME", group = "what")]
    workloads: Vec<String>,
    /// The workloads in a file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", group = "what")]
    files: Vec<PathBuf>,
    /// The workloads that have these labels
    #[arg(short = 'l', long, group = "what")]
    selector: Option<String>,
    /// With -l, look in every namespace
    #[arg(short = 'A', long, requires = "selector")]
    pub all_namespaces: bool,
}

impl Selection {
    pub async fn targets(
        &self,
        client: &Client,
        namespace: &str,
    ) -> anyhow::Result<BTreeSet<Target>> {
        let mut targets = BTreeSet::new();
        for (word, name) in targets::split(&self.workloads)? {
            let kind = Kind::typed(word).with_context(|| format!("cannot wait for a \"{word}\"; the kinds are deploy, sts, ds, job, rs, rc and pod"))?;
            ensure!(
                kind != Kind::CronJob,
                "a CronJob never ends; wait for one of its Jobs"
            );
            targets.insert(Target {
                namespace: namespace.into(),
                kind,
                name: name.into(),
            });
        }
        let Input { manifests, errors } = Input::read(&self.files);
        errors.into_iter().next().map_or(Ok(()), Err)?;
        for manifest in &manifests {
            if let Some(kind) = manifest.built_in().filter(|kind| *kind != Kind::CronJob) {
                ensure!(
                    !manifest.name().is_empty(),
                    manifest.error("metadata", &"it has no name to wait for; use -l")
                );
                targets.insert(Target {
                    namespace: manifest.namespace(namespace).into(),
                    kind,
                    name: manifest.name().into(),
                });
            }
        }
        if let Some(selector) = &self.selector {
            targets.extend(
                labelled(
                    client,
                    if self.all_namespaces { "" } else { namespace },
                    selector,
                )
                .await?,
            );
            ensure!(!targets.is_empty(), "no workload has the labels {selector}");
        }
        if targets.is_empty() {
            ensure!(
                !manifests.is_empty(),
                "the input holds no Kubernetes object"
            );
            output::note("the input holds no workload to wait for");
        }
        Ok(targets)
    }
}

async fn labelled(client: &Client, namespace: &str, selector: &str) -> kube::Result<Vec<Target>> {
    let mut targets = Vec::new();
    for kind in Kind::built_in().filter(|kind| *kind != Kind::CronJob) {
        // What a controller made is waited for through it, and a CronJob's runs are no part of a deploy.
        let target = |Head { metadata }| {
            let is_made = metadata
                .owner()
                .is_some_and(|owner| Kind::named(owner.group(), &owner.kind).is_some());
            (!is_made).then_some(Target {
                namespace: metadata.namespace,
                kind,
                name: metadata.name,
            })
        };
        match client::list(
            client::workloads(client, kind, namespace),
            ListParams::default().labels(selector),
            target,
        )
        .await
        {
            Err(error) if error.is_forbidden() => output::note(&format!(
                "no right to list {}, so they are left out",
                kind.resource()
            )),
            found => targets.extend(found?.into_iter().flatten()),
        }
    }
    Ok(targets)
}
