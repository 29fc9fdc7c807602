//! The cluster that manifests are judged against: a live one, a file, or none.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;

use super::autoscaled;
use super::report::CheckReport;
use super::update::Existing;
use crate::cache::api_server;
use crate::cache::kinds::secret_makers;
use crate::cache::offline;
use crate::cli::running::source::RunningSource;
use crate::cli::{installation, left_out, policy_file};
use crate::client::connection::Connection;
use crate::client::{self, ApiFailure};
use crate::fit::inputs::quota_usage::NamespaceWorkloads;
use crate::fit::inputs::rollback::{Digest, Rollback, TemplateChange};
use crate::input::files::Input;
use crate::input::manifest::{InputError, Manifest};
use crate::model::k8s::pod::PodObject;
use crate::model::workload::{Kind, Workload, WorkloadStatus};
use crate::model::{Str, names};
use crate::policy::Policy;
use crate::state::ClusterCache;
use crate::state::listings::{read_digests, read_pods, read_workloads};

const ALONE: &str =
    "only the ceiling, units, pod-spec and how the input's own objects fit together are checked";

enum DataOrigin {
    Live(Client),
    /// The workloads and pods of the file, by namespace. No cluster is an empty file.
    File(HashMap<Str, Vec<(Kind, Value)>>),
}

pub struct ClusterSource {
    origin: DataOrigin,
    pub cache: Arc<ClusterCache>,
    /// The namespace of manifests that name none.
    pub namespace: String,
    /// The objects of `--cluster`.
    pub snapshot: Vec<Manifest>,
}

impl ClusterSource {
    fn new(origin: DataOrigin, own_namespace: &str, namespace: String) -> Self {
        Self {
            origin,
            cache: ClusterCache::new(
                own_namespace,
                [&autoscaled::NEEDS[..], &secret_makers::ALL].concat(),
            ),
            namespace,
            snapshot: Vec::new(),
        }
    }

    pub async fn open(
        file: Option<&PathBuf>,
        connection: &Connection,
        is_needed: bool,
        report: &mut CheckReport,
    ) -> anyhow::Result<Self> {
        let mut namespace = connection
            .namespace
            .clone()
            .unwrap_or_else(|| "default".into());
        if let Some(file) = file {
            return Self::of_file(Input::read(std::slice::from_ref(file)), namespace, report);
        }
        let client = if is_needed {
            Some(connection.reach().await?)
        } else {
            connection.find().await?
        };
        if let Some(client) = client {
            namespace = connection.namespace(&client);
            let Err(error) = client.list_core_api_versions().await else {
                let own_namespace = installation::own_namespace(&client, None).await;
                return Ok(Self::new(
                    DataOrigin::Live(client),
                    &own_namespace,
                    namespace,
                ));
            };
            report.notes.push(format!("{}: {ALONE}", error.describe()));
            report.cluster_failed = true;
        } else {
            report
                .notes
                .push(format!("no cluster is configured: {ALONE}"));
        }
        Ok(Self::new(DataOrigin::File(HashMap::new()), "", namespace))
    }

    fn of_file(
        Input { manifests, errors }: Input,
        namespace: String,
        report: &mut CheckReport,
    ) -> anyhow::Result<Self> {
        errors.into_iter().next().map_or(Ok(()), Err)?;
        let mut workloads: HashMap<Str, Vec<(Kind, Value)>> = HashMap::new();
        for manifest in &manifests {
            if let Some(kind) = manifest.built_in() {
                workloads
                    .entry(manifest.namespace(&namespace).into())
                    .or_default()
                    .push((kind, manifest.json(&namespace)));
            }
        }
        let policy = manifests.iter().find(|manifest| {
            manifest.kind == "ConfigMap" && manifest.name() == names::POLICY_CONFIG_MAP
        });
        let own_namespace =
            policy.map_or(installation::USUAL_NAMESPACE, |policy| policy.namespace(""));
        let cluster = Self::new(DataOrigin::File(workloads), own_namespace, namespace);
        for manifest in &manifests {
            cluster.apply(manifest, manifest.json(&cluster.namespace))?;
        }
        // A file does not give the server's version, which is at least that of the newest kubelet.
        let nodes = manifests.iter().filter(|manifest| manifest.kind == "Node");
        let minors = nodes.filter_map(|node| {
            api_server::minor_of(node.json("")["status"]["nodeInfo"]["kubeletVersion"].as_str()?)
        });
        cluster.cache.stores.server.write().minor = minors.max();
        // If the file has no object of a kind, the cluster may still have some.
        let held: BTreeSet<&str> = manifests
            .iter()
            .map(|manifest| manifest.kind.as_str())
            .collect();
        offline::declare_complete(&cluster.cache.stores, |resource| {
            let may_be_absent = resource.optional && resource.kind != "StorageClass";
            held.contains(resource.kind) || may_be_absent || resource.name.is_some()
        });
        if !held.contains("Node") {
            let loss = "node-size (except for the ceiling), placement, daemon-overhead and replica-fit are left out";
            report
                .notes
                .push(format!("the cluster file has no nodes: {loss}"));
        }
        Ok(Self {
            snapshot: manifests,
            ..cluster
        })
    }

    pub fn client(&self) -> Option<&Client> {
        match &self.origin {
            DataOrigin::Live(client) => Some(client),
            DataOrigin::File(_) => None,
        }
    }

    pub fn judges(&self, namespace: &str, policy: &Policy) -> bool {
        !names::is_off_limits(namespace, &self.cache.own_namespace)
            && !policy.exempts_namespace(namespace)
    }

    pub fn running_source(&self) -> RunningSource<'_> {
        let of_file = RunningSource::File(&self.snapshot, &self.namespace);
        self.client().map_or(of_file, RunningSource::Live)
    }

    /// Fills the stores with all that affects workloads in these namespaces.
    pub async fn fill(&self, namespaces: &[&str], report: &mut CheckReport) {
        let DataOrigin::Live(client) = &self.origin else {
            return;
        };
        let stores = &self.cache.stores;
        let live = self.cache.live(client);
        let ((), described) =
            tokio::join!(live.list(stores, namespaces), live.describe_server(stores));
        if let Err(error) = described {
            report.notes.push(format!(
                "the server's version is not known: {}",
                error.describe()
            ));
        }
        report.notes.extend(left_out::of_checks(stores));
        let loss = |kind| {
            autoscaled::NEEDS
                .contains(&kind)
                .then(|| "workloads are not judged at their autoscalers' minimum".into())
        };
        report.notes.extend(left_out::notes(stores, loss));
        report.cluster_failed |= self.cache.unsettled().is_some();
    }

    /// Makes the stores as they will be once this object of the input is applied.
    pub fn anticipate(&self, manifest: &Manifest) -> Result<(), InputError> {
        if manifest.kind == "ConfigMap"
            && manifest.name() == names::POLICY_CONFIG_MAP
            && let Some((key, _)) = policy_file::key_without_bar(&manifest.tree.unpack())
        {
            return Err(manifest.error(&format!("data.{key}"), &policy_file::missing_bar(key)));
        }
        let mut kinds = self.cache.stores.healths();
        if !kinds.any(|(kind, _)| kind.resource.kind == manifest.kind) {
            return Ok(());
        }
        let mut object = manifest.json(&self.namespace);
        // The input has the release's final quota, so the release cannot raise it further. Without
        // its labels and annotations, it no longer counts as the release's.
        if manifest.kind == "ResourceQuota"
            && let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut)
        {
            metadata.retain(|key, _| !matches!(key.as_str(), "labels" | "annotations"));
        }
        self.apply(manifest, object)
    }

    fn apply(&self, manifest: &Manifest, object: Value) -> Result<(), InputError> {
        match offline::apply(&self.cache.stores, &self.cache.own_namespace, &object) {
            // A workload's mistakes are reported when it is judged.
            Err(error) if manifest.built_in().is_none() => {
                Err(manifest.error(&error.path().to_string(), error.inner()))
            }
            _ => Ok(()),
        }
    }

    async fn each<T>(
        &self,
        namespace: &str,
        kind: Kind,
        report: &mut CheckReport,
        parse: impl Fn(&Value) -> Option<T>,
    ) -> Vec<T> {
        match &self.origin {
            DataOrigin::Live(client) => {
                let api = client::workloads(client, kind, namespace);
                let listed =
                    client::list(api, ListParams::default(), |object: Value| parse(&object)).await;
                let listed = listed.unwrap_or_else(|error| {
                    report.cluster_failed |= !error.is_forbidden();
                    report.misses_workloads = true;
                    let (plural, why) = (kind.resource(), error.describe());
                    report.note_once(format!(
                        "the existing {plural} cannot be listed, so they count as absent: {why}"
                    ));
                    Vec::new()
                });
                listed.into_iter().flatten().collect()
            }
            DataOrigin::File(by_namespace) => by_namespace
                .iter()
                .filter(|(name, _)| namespace.is_empty() || *name == namespace)
                .flat_map(|(_, objects)| objects)
                .filter(|(of, _)| *of == kind)
                .filter_map(|(_, object)| parse(object))
                .collect(),
        }
    }

    pub async fn existing(
        &self,
        namespace: &str,
        kinds: &BTreeSet<Kind>,
        report: &mut CheckReport,
    ) -> HashMap<(Kind, Str), Existing> {
        let mut found = HashMap::new();
        for kind in kinds.iter().copied().filter(|kind| *kind != Kind::Custom) {
            for existing in self
                .each(namespace, kind, report, |object| {
                    Existing::new(kind, object).ok()
                })
                .await
            {
                found.insert((kind, existing.workload.meta.name.clone()), existing);
            }
        }
        found
    }

    /// The workloads that people applied, and that have not finished.
    pub async fn running(&self, namespace: &str, report: &mut CheckReport) -> Vec<Workload> {
        let mut all = Vec::new();
        for kind in Kind::built_in() {
            let parse = |object: &Value| {
                let workload = Workload::parse(kind, object).ok()?;
                let is_made = workload.is_made_by_kubernetes();
                let is_over = WorkloadStatus::deserialize(&object["status"])
                    .is_ok_and(|status| status.is_finished());
                (!is_made && !is_over).then(|| Box::new(workload))
            };
            all.extend(
                self.each(namespace, kind, report, parse)
                    .await
                    .into_iter()
                    .map(|boxed| *boxed),
            );
        }
        all
    }

    /// The pods from which a workload's sample pod is chosen.
    pub async fn pods_of(&self, workload: &Workload, report: &mut CheckReport) -> Vec<PodObject> {
        let DataOrigin::Live(client) = &self.origin else {
            let parse = |object: &Value| serde::Deserialize::deserialize(object).ok();
            return self
                .each(&workload.meta.namespace, Kind::Pod, report, parse)
                .await;
        };
        read_pods(client, workload).await.unwrap_or_else(|error| {
            report.note_once(format!(
                "pods cannot be listed, so they are assumed to match their templates: {}",
                error.describe()
            ));
            Vec::new()
        })
    }

    /// Whether an update is a rollback. In a cluster file, only ReplicaSets and Jobs count as revisions.
    pub async fn rollback(&self, change: &TemplateChange, report: &mut CheckReport) -> Rollback {
        let DataOrigin::Live(client) = &self.origin else {
            let digest = |object: &Value| Digest::of_revision(object, &change.uid);
            let mut digests = Vec::new();
            for kind in [Kind::ReplicaSet, Kind::Job] {
                digests.extend(self.each(&change.namespace, kind, report, digest).await);
            }
            return change.among(&digests);
        };
        match read_digests(client, change).await {
            Ok(digests) => change.among(&digests),
            Err(error) => {
                report.note_once(format!(
                    "earlier revisions cannot be listed, so any update may be a rollback: {}",
                    error.describe()
                ));
                Rollback::Unknown
            }
        }
    }

    pub async fn present(&self, namespace: &str, report: &mut CheckReport) -> NamespaceWorkloads {
        if let DataOrigin::Live(client) = &self.origin {
            return read_workloads(client, namespace)
                .await
                .unwrap_or_else(|error| {
                    report.note_once(format!(
                        "quota-remaining only warns about what already runs: {}",
                        error.describe()
                    ));
                    NamespaceWorkloads::default()
                });
        }
        let mut workloads = Vec::new();
        for kind in Kind::built_in().filter(|kind| kind.is_long_running()) {
            workloads.extend(
                self.each(namespace, kind, report, |object| {
                    Workload::parse(kind, object).ok().map(Arc::new)
                })
                .await,
            );
        }
        let pods = self
            .each(namespace, Kind::Pod, report, |object| {
                serde::Deserialize::deserialize(object).ok()
            })
            .await;
        NamespaceWorkloads {
            workloads,
            pods: Some(pods).filter(|pods| !pods.is_empty()),
        }
    }
}
