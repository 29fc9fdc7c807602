//! The eight built-in workload kinds, and custom ones, in one shape.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Str;
use super::map::Labels;
use super::meta::{Conditions, Meta, Reference, group_of};
use super::pod_spec::{IntOrString, PodSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Pod,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    Custom,
}

/// API version, kind, resource and short name.
const BUILT_IN: [(Kind, &str, &str, &str, &str); 8] = [
    (Kind::Pod, "v1", "Pod", "pods", "po"),
    (
        Kind::Deployment,
        "apps/v1",
        "Deployment",
        "deployments",
        "deploy",
    ),
    (
        Kind::ReplicaSet,
        "apps/v1",
        "ReplicaSet",
        "replicasets",
        "rs",
    ),
    (
        Kind::ReplicationController,
        "v1",
        "ReplicationController",
        "replicationcontrollers",
        "rc",
    ),
    (
        Kind::StatefulSet,
        "apps/v1",
        "StatefulSet",
        "statefulsets",
        "sts",
    ),
    (Kind::DaemonSet, "apps/v1", "DaemonSet", "daemonsets", "ds"),
    (Kind::Job, "batch/v1", "Job", "jobs", "job"),
    (Kind::CronJob, "batch/v1", "CronJob", "cronjobs", "cj"),
];

impl Kind {
    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN.iter().map(|row| row.0)
    }

    pub fn named(group: &str, kind: &str) -> Option<Self> {
        Self::built_in().find(|k| k.name() == kind && k.group() == group)
    }

    pub fn of_resource(group: &str, resource: &str) -> Option<Self> {
        Self::built_in().find(|k| k.resource() == resource && k.group() == group)
    }

    /// As typed for kubectl: `deploy`, `Deployment`, `deployments.apps`.
    pub fn typed(word: &str) -> Option<Self> {
        let word = word.to_lowercase();
        let (name, group) = word
            .split_once('.')
            .map_or((word.as_str(), None), |(name, rest)| (name, Some(rest)));
        let row = BUILT_IN
            .iter()
            .find(|row| row.2.eq_ignore_ascii_case(name) || row.3 == name || row.4 == name)?;
        group
            .is_none_or(|group| group.trim_start_matches("v1.") == row.0.group())
            .then_some(row.0)
    }

    pub fn api_version(self) -> &'static str {
        BUILT_IN.get(self as usize).map_or("", |row| row.1)
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    pub fn name(self) -> &'static str {
        BUILT_IN.get(self as usize).map_or("", |row| row.2)
    }

    pub fn resource(self) -> &'static str {
        BUILT_IN.get(self as usize).map_or("", |row| row.3)
    }

    /// Whether all its replicas are meant to run at once, and for good.
    pub fn is_long_running(self) -> bool {
        !matches!(self, Self::Pod | Self::Job | Self::CronJob)
    }
}

/// Where a custom resource keeps its pod template and its replica count.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CustomKind {
    pub group: Str,
    pub resource: Str,
    pub template_path: Str,
    #[serde(default)]
    pub replicas_path: Str,
}

impl CustomKind {
    pub fn template_pointer(&self) -> String {
        pointer(&self.template_path)
    }

    /// Whether this is the resource of a kind, going by how plurals are usually formed.
    pub fn holds(&self, group: &str, kind: &str) -> bool {
        let kind = kind.to_lowercase();
        let plurals = [
            format!("{kind}s"),
            format!("{kind}es"),
            format!("{}ies", kind.trim_end_matches('y')),
            kind,
        ];
        self.group == group && plurals.iter().any(|plural| self.resource == plural)
    }
}

/// `spec.template` or `.spec.template` as a JSON pointer. A pointer stays as it is.
fn pointer(path: &str) -> String {
    if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("/{}", path.trim_start_matches('.').replace('.', "/"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub kind: Kind,
    /// The kind's name, which for a custom one only the object knows.
    pub kind_name: Str,
    pub meta: Meta,
    pub template: Arc<Template>,
    /// The path of the pod spec within the object.
    pub spec_path: Str,
    /// The path of the field that sets `replicas`.
    pub replicas_path: Str,
    /// How many pods are wanted at once. A DaemonSet's depends on the nodes, and is 1 here.
    pub replicas: i64,
    pub completions: Option<i64>,
    pub suspended: bool,
    pub paused: bool,
    pub starts_in_order: bool,
    pub managed_by: Str,
    pub strategy: Strategy,
    pub status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Template {
    pub metadata: TemplateMeta,
    pub spec: PodSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TemplateMeta {
    pub labels: Labels,
    pub annotations: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub r#type: Str,
    pub rolling_update: RollingUpdate,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    max_unavailable: Option<IntOrString>,
    max_surge: Option<IntOrString>,
    pub partition: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    #[serde(
        alias = "currentNumberScheduled",
        alias = "active",
        deserialize_with = "count"
    )]
    pub replicas: i64,
    #[serde(alias = "updatedNumberScheduled")]
    pub updated_replicas: i64,
    #[serde(alias = "numberAvailable")]
    pub available_replicas: i64,
    pub desired_number_scheduled: i64,
    pub succeeded: i64,
    pub update_revision: Str,
    pub conditions: Conditions,
}

/// `active` is a number on a Job, and a list on a CronJob.
fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_i64().unwrap_or(0))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object<S> {
    metadata: Meta,
    spec: S,
    status: Status,
}

/// The fields of every controller's spec together.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i32>,
    parallelism: Option<i32>,
    completions: Option<i32>,
    suspend: bool,
    paused: bool,
    managed_by: Str,
    pod_management_policy: Str,
    #[serde(alias = "updateStrategy")]
    strategy: Strategy,
    template: Arc<Template>,
    job_template: Option<Box<Object<Spec>>>,
}

impl Workload {
    pub fn parse<'de, D: Deserializer<'de>>(kind: Kind, object: D) -> Result<Self, D::Error> {
        if kind == Kind::Pod {
            let Object { metadata, spec, .. } = Object::<PodSpec>::deserialize(object)?;
            return Ok(Self::of_pod(metadata, spec));
        }
        Object::deserialize(object).map(|object| Self::assemble(kind, object))
    }

    pub fn from_json(kind: Kind, json: &str) -> serde_json::Result<Self> {
        Self::parse(kind, &mut serde_json::Deserializer::from_str(json))
    }

    pub fn of_pod(metadata: Meta, spec: PodSpec) -> Self {
        let labels = TemplateMeta {
            labels: metadata.labels.clone(),
            annotations: Labels::new(),
        };
        let spec = Spec {
            template: Arc::new(Template {
                metadata: labels,
                spec,
            }),
            ..Spec::default()
        };
        Self::assemble(
            Kind::Pod,
            Object {
                metadata,
                spec,
                status: Status::default(),
            },
        )
    }

    /// `None` if the object has no template, like a Rollout that borrows a Deployment's.
    pub fn custom(kind: &CustomKind, object: &Value) -> serde_json::Result<Option<Self>> {
        let Some(template) = object.pointer(&kind.template_pointer()) else {
            return Ok(None);
        };
        let replicas = object
            .pointer(&pointer(&kind.replicas_path))
            .filter(|_| !kind.replicas_path.is_empty());
        let spec = Spec {
            replicas: replicas.and_then(|n| {
                n.as_str()
                    .map_or_else(|| i32::deserialize(n).ok(), |n| n.parse().ok())
            }),
            template: Arc::new(Template::deserialize(template)?),
            ..Spec::default()
        };
        let status = Status {
            replicas: object["status"]["replicas"].as_i64().unwrap_or(0),
            ..Status::default()
        };
        let object_meta = Meta::deserialize(&object["metadata"])?;
        let dotted = |path: &str| pointer(path)[1..].replace('/', ".");
        Ok(Some(Self {
            kind_name: object["kind"].as_str().unwrap_or(&kind.resource).into(),
            spec_path: format!("{}.spec", dotted(&kind.template_path)).into(),
            replicas_path: dotted(&kind.replicas_path).into(),
            ..Self::assemble(
                Kind::Custom,
                Object {
                    metadata: object_meta,
                    spec,
                    status,
                },
            )
        }))
    }

    fn assemble(
        kind: Kind,
        Object {
            metadata,
            mut spec,
            status,
        }: Object<Spec>,
    ) -> Self {
        let mut suspended = spec.suspend;
        if let Some(job) = spec.job_template.take().filter(|_| kind == Kind::CronJob) {
            spec = job.spec;
            suspended |= spec.suspend;
        }
        let (spec_path, replicas_path) = match kind {
            Kind::Pod => ("spec", ""),
            Kind::CronJob => (
                "spec.jobTemplate.spec.template.spec",
                "spec.jobTemplate.spec.parallelism",
            ),
            Kind::Job => ("spec.template.spec", "spec.parallelism"),
            Kind::DaemonSet => ("spec.template.spec", ""),
            _ => ("spec.template.spec", "spec.replicas"),
        };
        let at_once = spec
            .replicas
            .or(spec.parallelism)
            .unwrap_or(1)
            .min(spec.completions.unwrap_or(i32::MAX));
        Self {
            kind,
            kind_name: Str::const_new(kind.name()),
            meta: metadata,
            template: spec.template,
            spec_path: Str::const_new(spec_path),
            replicas_path: Str::const_new(replicas_path),
            replicas: at_once.max(0).into(),
            completions: spec.completions.map(i64::from),
            suspended,
            paused: spec.paused,
            starts_in_order: kind == Kind::StatefulSet && spec.pod_management_policy != "Parallel",
            managed_by: spec.managed_by,
            strategy: spec.strategy,
            status,
        }
    }

    pub fn pod(&self) -> &PodSpec {
        &self.template.spec
    }

    /// `Deployment "api"`.
    pub fn label(&self) -> String {
        format!("{} \"{}\"", self.kind_name, self.meta.display_name())
    }

    pub fn reference(&self) -> Reference {
        Reference::new(
            self.kind.api_version(),
            self.kind.name(),
            &self.meta.name,
            &self.meta.uid,
        )
    }

    /// Why the workload is not about to run in this cluster, if it is not.
    pub fn dormancy(&self) -> Option<&'static str> {
        let reasons = [
            (self.replicas == 0, "it has no replicas"),
            (self.suspended, "it is suspended"),
            (
                !self.pod().scheduling_gates.is_empty(),
                "it has scheduling gates",
            ),
            (self.is_managed_elsewhere(), "another controller manages it"),
            (
                !matches!(self.pod().scheduler_name.as_str(), "" | "default-scheduler"),
                "it has its own scheduler",
            ),
        ];
        reasons
            .into_iter()
            .find_map(|(holds, reason)| holds.then_some(reason))
    }

    pub fn is_managed_elsewhere(&self) -> bool {
        !matches!(
            self.managed_by.as_str(),
            "" | "kubernetes.io/job-controller"
        )
    }

    /// How many pods a Deployment's rolling update may take away before it has added one.
    pub fn max_unavailable(&self) -> i64 {
        let hundredths = |value: &Option<IntOrString>| match value {
            Some(IntOrString::Int(pods)) => i64::from(*pods) * 100,
            Some(IntOrString::String(share)) => {
                i64::from(share.trim_end_matches('%').parse::<i32>().unwrap_or(25)) * self.replicas
            }
            None => 25 * self.replicas,
        };
        let rolling = &self.strategy.rolling_update;
        (hundredths(&rolling.max_unavailable) / 100)
            .max(i64::from(hundredths(&rolling.max_surge) == 0))
    }
}
