//! The cluster that manifests are judged against: a live one, a file, or none.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::report::Report;
use super::update::Existing;
use crate::cli::manifests::{Input, InputError, Manifest};
use crate::cli::output;
use crate::cluster::api::{Api, Query};
use crate::cluster::connection::Connection;
use crate::cluster::resource::{self, Resource};
use crate::cluster::views::{self, Views};
use crate::fit::quota_usage::NamespaceWorkloads;
use crate::model::namespace_rules::{LimitRange, RuntimeClass};
use crate::model::node::Node;
use crate::model::quota::Quota;
use crate::model::workload::{Kind, Workload};
use crate::model::{Str, names};

enum Source {
    Live(Api),
    /// The workloads and pods of the file, by namespace. No cluster is an empty file.
    File(HashMap<Str, Vec<(Kind, Value)>>),
}

pub struct Backdrop {
    source: Source,
    pub views: Arc<Views>,
    pub home: String,
    /// For manifests that name none.
    pub namespace: String,
}

fn is_namespaced(resource: &Resource) -> bool {
    [
        resource::QUOTAS,
        resource::LIMIT_RANGES,
        resource::SERVICE_ACCOUNTS,
    ]
    .contains(resource)
}

impl Backdrop {
    pub async fn open(
        file: Option<&PathBuf>,
        connection: &Connection,
        is_needed: bool,
        report: &mut Report,
    ) -> anyhow::Result<Self> {
        let mut namespace = connection
            .namespace
            .clone()
            .unwrap_or_else(|| "default".into());
        if let Some(file) = file {
            return Self::of_file(Input::read(std::slice::from_ref(file)), namespace, report);
        }
        let alone =
            "only the ceiling, units and the input's own quotas and LimitRanges are checked";
        match if is_needed {
            Some(connection.reach().await?)
        } else {
            connection.find().await?
        } {
            None => report
                .notes
                .push(format!("no cluster is configured: {alone}")),
            Some(api) => {
                namespace = connection.namespace(&api);
                if let Err(error) = api.get::<serde::de::IgnoredAny>("/api").await {
                    report.notes.push(format!("{error}: {alone}"));
                    report.cluster_failed = true;
                } else {
                    let home = crate::cli::home_or_usual(&api).await;
                    return Ok(Self {
                        source: Source::Live(api),
                        views: Views::new(&home, ""),
                        home,
                        namespace,
                    });
                }
            }
        }
        Ok(Self {
            source: Source::File(HashMap::new()),
            views: Views::new("", ""),
            home: String::new(),
            namespace,
        })
    }

    fn of_file(
        Input { manifests, errors }: Input,
        namespace: String,
        report: &mut Report,
    ) -> anyhow::Result<Self> {
        errors.into_iter().next().map_or(Ok(()), Err)?;
        let policy = manifests.iter().find(|manifest| {
            manifest.kind == "ConfigMap" && manifest.name() == names::POLICY_CONFIG_MAP
        });
        let home = policy
            .map_or(crate::cli::USUAL_NAMESPACE, |policy| policy.namespace(""))
            .to_owned();
        let mut backdrop = Self {
            source: Source::File(HashMap::new()),
            views: Views::new(&home, ""),
            home,
            namespace,
        };
        let mut workloads: HashMap<Str, Vec<(Kind, Value)>> = HashMap::new();
        for manifest in &manifests {
            backdrop.apply(manifest)?;
            if let Some(kind) = manifest.built_in() {
                workloads
                    .entry(manifest.namespace(&backdrop.namespace).into())
                    .or_default()
                    .push((kind, manifest.json(&backdrop.namespace)));
            }
        }
        // That a file has no ServiceAccount does not mean that the cluster has none.
        let held: BTreeSet<&str> = manifests
            .iter()
            .map(|manifest| manifest.kind.as_str())
            .collect();
        for feed in &backdrop.views.feeds {
            let resource = &feed.query.resource;
            if held.contains(resource.kind.as_str())
                || resource.optional
                || *resource == resource::CONFIG_MAPS
            {
                feed.sink.health().declare_complete();
            }
        }
        if !held.contains("Node") {
            report.notes.push("the cluster file has no nodes: node-size (but for the ceiling), placement, daemon-overhead and replica-fit are left out".into());
        }
        backdrop.source = Source::File(workloads);
        Ok(backdrop)
    }

    /// Reads what bears on these namespaces, each by itself, since few may list across all.
    pub async fn fill(&mut self, namespaces: &BTreeSet<&str>, report: &mut Report) {
        let Source::Live(api) = &self.source else {
            return;
        };
        let fills = self.views.feeds.iter().map(|feed| {
            let within = |namespace: &&str| match &feed.query.resource {
                _ if namespace.is_empty() => feed.query.clone(),
                resource if is_namespaced(resource) => Query::all(resource.clone(), namespace),
                _ => Query::named(resource::NAMESPACES, "", namespace),
            };
            let is_scoped =
                is_namespaced(&feed.query.resource) || feed.query.resource == resource::NAMESPACES;
            feed.fill(
                api,
                if is_scoped {
                    namespaces.iter().map(within).collect()
                } else {
                    vec![feed.query.clone()]
                },
            )
        });
        futures::future::join_all(fills).await;
        report.notes.extend(output::left_out(&self.views.feeds));
        report.cluster_failed |= self.views.feeds.iter().any(|feed| !feed.is_settled());
    }

    /// Makes the views as they would be once this object is applied.
    pub fn apply(&self, manifest: &Manifest) -> Result<(), InputError> {
        let namespace = manifest.namespace(&self.namespace);
        let Some(feed) = self.views.feeds.iter().find(|feed| {
            feed.query
                .wants(&manifest.group, &manifest.kind, namespace, manifest.name())
        }) else {
            return Ok(());
        };
        let object = manifest.json(&self.namespace);
        match manifest.kind.as_str() {
            "ResourceQuota" => drop(manifest.parse::<Quota>(&object)?),
            "LimitRange" => drop(manifest.parse::<LimitRange>(&object)?),
            "RuntimeClass" => drop(manifest.parse::<RuntimeClass>(&object)?),
            "Node" => drop(manifest.parse::<Node>(&object)?),
            _ => {}
        }
        let is_global = matches!(manifest.kind.as_str(), "Node" | "Namespace" | "NodePool")
            || manifest.kind.ends_with("Class");
        let stored = feed.sink.put(
            (
                if is_global { "" } else { namespace }.into(),
                manifest.name().into(),
            ),
            &object.to_string(),
        );
        // A workload's mistakes are reported, with their lines, when it is judged.
        stored.or_else(|error| {
            if manifest.built_in().is_some() {
                Ok(())
            } else {
                Err(manifest.error("", &error))
            }
        })
    }

    async fn each<T: Send>(
        &self,
        namespace: &str,
        kind: Kind,
        report: &mut Report,
        parse: impl Fn(&Value) -> serde_json::Result<T> + Sync,
    ) -> Vec<T> {
        match &self.source {
            Source::Live(api) => {
                let listed = api
                    .list_with(&Query::all(Resource::of(kind), namespace), |json| {
                        parse(&serde_json::from_str(json)?)
                    })
                    .await;
                listed.unwrap_or_else(|error| {
                    report.cluster_failed |= !error.is_forbidden();
                    report.note_once(format!(
                        "the {} that exist are left out, so an update is judged as new: {error}",
                        kind.resource()
                    ));
                    Vec::new()
                })
            }
            Source::File(by_namespace) => {
                let lists: Vec<_> = if namespace.is_empty() {
                    by_namespace.values().collect()
                } else {
                    by_namespace.get(namespace).into_iter().collect()
                };
                lists
                    .into_iter()
                    .flatten()
                    .filter(|(of, _)| *of == kind)
                    .filter_map(|(_, object)| parse(object).ok())
                    .collect()
            }
        }
    }

    pub async fn existing(
        &self,
        namespace: &str,
        kinds: &BTreeSet<Kind>,
        report: &mut Report,
    ) -> HashMap<(Kind, Str), Existing> {
        let mut found = HashMap::new();
        for kind in kinds.iter().copied().filter(|kind| *kind != Kind::Custom) {
            let all = self
                .each(namespace, kind, report, |object| {
                    Existing::new(kind, object)
                })
                .await;
            found.extend(
                all.into_iter()
                    .map(|existing| ((kind, existing.workload.meta.name.clone()), existing)),
            );
        }
        found
    }

    /// The workloads that people applied, and that have not finished.
    pub async fn running(&self, namespace: &str, report: &mut Report) -> Vec<Workload> {
        let mut all = Vec::new();
        for kind in Kind::built_in() {
            let parse = |object: &Value| {
                let workload = Workload::parse(kind, object)?;
                let is_made = workload
                    .meta
                    .owner()
                    .is_some_and(|owner| Kind::named(owner.group(), &owner.kind).is_some());
                let is_over = matches!(
                    object["status"]["phase"].as_str(),
                    Some("Succeeded" | "Failed")
                ) || ["Complete", "Failed"]
                    .iter()
                    .any(|end| workload.status.conditions.if_true(end).is_some());
                Ok((!is_made && !is_over).then(|| Box::new(workload)))
            };
            all.extend(
                self.each(namespace, kind, report, parse)
                    .await
                    .into_iter()
                    .flatten()
                    .map(|workload| *workload),
            );
        }
        all
    }

    pub async fn present(&self, namespace: &str, report: &mut Report) -> NamespaceWorkloads {
        if let Source::Live(api) = &self.source {
            return views::read_workloads(api, namespace)
                .await
                .unwrap_or_else(|error| {
                    report.note_once(format!(
                        "quota-remaining only warns about what already runs: {error}"
                    ));
                    NamespaceWorkloads::default()
                });
        }
        let mut present = NamespaceWorkloads::default();
        for kind in Kind::built_in().filter(|kind| kind.is_long_running()) {
            present.workloads.extend(
                self.each(namespace, kind, report, |object| {
                    Workload::parse(kind, object)
                })
                .await,
            );
        }
        present.pods = Some(
            self.each(namespace, Kind::Pod, report, |object| {
                serde::Deserialize::deserialize(object)
            })
            .await,
        )
        .filter(|pods| !pods.is_empty());
        present
    }
}
