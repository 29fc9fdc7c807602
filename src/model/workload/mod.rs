//! `Workload` represents Pods, Deployments, Jobs, the five other built-in kinds and custom kinds alike. A workload has
//! metadata, a status, and one or more pod sets, each of which is a pod template with a count. A built-in kind has one
//! pod set, while a RayCluster has one for its head and one for each group of workers.

pub mod custom;
pub mod defaulted;
pub mod fingerprint;
pub mod from_custom;
pub mod gang;
pub mod hook;
pub mod kind;
pub mod limits;
pub mod operator;
pub mod schedule;
pub mod status;
pub mod uses;

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::custom::CustomKind;
use self::fingerprint::Fingerprint;
use self::gang::{Gang, Role};
pub use self::kind::Kind;
use self::schedule::Schedule;
use self::uses::Use;
use super::Str;
use super::duration::Duration;
use super::k8s::meta::{Conditions, Meta, Reference};
use super::k8s::pod_spec::{IntOrString, PodSpec};
use super::k8s::storage::{ClaimTemplate, SetClaims};
use super::map::Labels;

/// A Deployment's default, which is also used for the kinds that have no progress deadline.
pub const USUAL_PROGRESS_DEADLINE: Duration = Duration::seconds(600);

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub kind: Kind,
    /// The kind's name, such as `RayCluster` for `Kind::Custom`.
    pub kind_name: Str,
    pub meta: Meta,
    /// Never empty. A built-in kind has one.
    pub pod_sets: Vec<PodSet>,
    /// Set for a custom kind that has several pod sets or runs to completion.
    pub gang: Option<Gang>,
    pub completions: Option<i64>,
    pub suspended: bool,
    pub paused: bool,
    pub starts_in_order: bool,
    pub managed_by: Str,
    pub strategy: Strategy,
    pub progress_deadline_seconds: Option<i32>,
    pub min_ready_seconds: i32,
    /// Kubernetes deletes this Job some time after it has finished.
    pub has_time_to_live: bool,
    /// A Job's policy may leave some failed pods out of `status.failed`.
    pub has_failure_policy: bool,
    /// Set for a CronJob that skips its runs for as long as an earlier one is active.
    pub exclusive_schedule: Option<Box<Schedule>>,
    /// The pod template's fingerprint. Set only for a watched Deployment, StatefulSet or DaemonSet.
    pub fingerprint: Option<Fingerprint>,
    /// Every container has a readiness probe, so that a ready pod has shown that it works.
    pub is_probed: bool,
    /// A StatefulSet's volume claim templates, if it has any.
    pub claims: Option<Box<SetClaims>>,
    /// The objects that its pods cannot start without. Set only for a workload in a store.
    pub uses: Vec<Use>,
    pub status: WorkloadStatus,
}

/// The pods that are made from one template.
#[derive(Clone, Debug, PartialEq)]
pub struct PodSet {
    /// Unique within the workload. It may be empty if there is only one set.
    pub name: Str,
    /// The path of the pod spec within the object.
    pub spec_path: Str,
    /// The path of the field that sets `count`.
    pub count_path: Str,
    /// How many pods are wanted at once. A DaemonSet's depends on the nodes, and is 1 here.
    pub count: i64,
    pub template: Arc<Template>,
    pub role: Role,
}

impl PodSet {
    /// How many of its pods have to run at once.
    pub fn needed(&self) -> i64 {
        self.role
            .least
            .map_or(self.count, |least| self.count.min(least.into()))
    }

    /// Its pod spec within the whole object, with the fields that `Template` leaves out.
    pub fn spec_in<'a>(&self, object: &'a Value) -> &'a Value {
        find(&self.spec_path, object)
    }

    /// Its whole pod template within the object.
    pub fn template_in<'a>(&self, object: &'a Value) -> &'a Value {
        find(self.spec_path.trim_end_matches(".spec"), object)
    }
}

fn find<'a>(path: &str, object: &'a Value) -> &'a Value {
    let pointer = format!("/{}", path.replace(['.', '['], "/").replace(']', ""));
    object.pointer(&pointer).unwrap_or(&Value::Null)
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

/// The status fields of every built-in kind, under the names that a Deployment uses. `status` interprets them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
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
    pub failed: i64,
    pub update_revision: Str,
    /// Only a Pod has a phase.
    pub phase: Str,
    pub conditions: Conditions,
}

/// `active` is a number on a Job, and a list on a CronJob.
fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_i64().unwrap_or(0))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkloadObject<S> {
    metadata: Meta,
    spec: S,
    status: WorkloadStatus,
}

/// Any built-in controller of pods, as the API server sends it.
#[derive(Deserialize)]
pub struct ControllerObject(WorkloadObject<WorkloadSpec>);

/// A controller, with the whole object for the fields that `Workload` leaves out.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct WholeController(pub ControllerObject, pub Value);

impl TryFrom<Value> for WholeController {
    type Error = serde_json::Error;

    fn try_from(object: Value) -> serde_json::Result<Self> {
        Ok(Self(ControllerObject::deserialize(&object)?, object))
    }
}

/// The fields of every controller's spec together.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    replicas: Option<i32>,
    parallelism: Option<i32>,
    completions: Option<i32>,
    suspend: bool,
    paused: bool,
    progress_deadline_seconds: Option<i32>,
    min_ready_seconds: i32,
    ttl_seconds_after_finished: Option<i32>,
    pod_failure_policy: Option<IgnoredAny>,
    schedule: Str,
    time_zone: Str,
    concurrency_policy: Str,
    managed_by: Str,
    pod_management_policy: Str,
    #[serde(alias = "updateStrategy")]
    strategy: Strategy,
    template: Arc<Template>,
    job_template: Option<Box<WorkloadObject<WorkloadSpec>>>,
    volume_claim_templates: Vec<ClaimTemplate>,
    ordinals: Ordinals,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: i32,
}

impl Workload {
    pub fn parse<'de, D: Deserializer<'de>>(kind: Kind, object: D) -> Result<Self, D::Error> {
        if kind == Kind::Pod {
            let WorkloadObject { metadata, spec, .. } =
                WorkloadObject::<PodSpec>::deserialize(object)?;
            return Ok(Self::of_pod(metadata, spec));
        }
        WorkloadObject::deserialize(object).map(|object| Self::assemble(kind, object))
    }

    pub fn from_json(kind: Kind, json: &str) -> serde_json::Result<Self> {
        Self::parse(kind, &mut serde_json::Deserializer::from_str(json))
    }

    pub fn of_controller(kind: Kind, object: ControllerObject) -> Self {
        Self::assemble(kind, object.0)
    }

    pub fn of_pod(metadata: Meta, spec: PodSpec) -> Self {
        let labels = TemplateMeta {
            labels: metadata.labels.clone(),
            annotations: Labels::new(),
        };
        let spec = WorkloadSpec {
            template: Arc::new(Template {
                metadata: labels,
                spec,
            }),
            ..WorkloadSpec::default()
        };
        Self::assemble(
            Kind::Pod,
            WorkloadObject {
                metadata,
                spec,
                status: WorkloadStatus::default(),
            },
        )
    }

    /// A workload of a custom kind. `pod_sets` must not be empty.
    pub fn of_pod_sets(kind_name: &str, metadata: Meta, pod_sets: Vec<PodSet>) -> Self {
        let object = WorkloadObject {
            metadata,
            ..WorkloadObject::default()
        };
        Self {
            kind_name: kind_name.into(),
            pod_sets,
            ..Self::assemble(Kind::Custom, object)
        }
    }

    fn assemble(kind: Kind, object: WorkloadObject<WorkloadSpec>) -> Self {
        let mut spec = object.spec;
        let mut suspended = spec.suspend;
        let exclusive_schedule = (spec.concurrency_policy == "Forbid").then(|| {
            Box::new(Schedule {
                text: spec.schedule.clone(),
                time_zone: spec.time_zone.clone(),
            })
        });
        if let Some(job) = spec.job_template.take().filter(|_| kind == Kind::CronJob) {
            spec = job.spec;
            suspended |= spec.suspend;
        }
        let (spec_path, count_path) = match kind {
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
        let mut containers = spec.template.spec.containers.iter();
        Self {
            kind,
            kind_name: Str::const_new(kind.name()),
            is_probed: containers.all(|container| container.readiness_probe.is_some()),
            fingerprint: None,
            has_time_to_live: spec.ttl_seconds_after_finished.is_some(),
            has_failure_policy: spec.pod_failure_policy.is_some(),
            exclusive_schedule,
            min_ready_seconds: spec.min_ready_seconds,
            meta: object.metadata,
            pod_sets: vec![PodSet {
                name: Str::default(),
                spec_path: Str::const_new(spec_path),
                count_path: Str::const_new(count_path),
                count: at_once.max(0).into(),
                template: spec.template,
                role: Role::default(),
            }],
            gang: None,
            completions: spec.completions.map(i64::from),
            suspended,
            paused: spec.paused,
            starts_in_order: kind == Kind::StatefulSet && spec.pod_management_policy != "Parallel",
            managed_by: spec.managed_by,
            strategy: spec.strategy,
            progress_deadline_seconds: spec.progress_deadline_seconds,
            claims: (!spec.volume_claim_templates.is_empty()).then(|| {
                Box::new(SetClaims {
                    templates: spec.volume_claim_templates,
                    first_ordinal: spec.ordinals.start.into(),
                })
            }),
            uses: Vec::new(),
            status: object.status,
        }
    }

    /// The pod of the first set, which for a built-in kind is the only one.
    pub fn pod(&self) -> &PodSpec {
        &self.pod_sets[0].template.spec
    }

    /// One of Plimsoll's annotations, from the workload or else from a pod template. An operator
    /// often lets its users annotate only the template.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        let of_templates = self.pod_sets.iter().map(|set| &set.template.metadata);
        let of_templates = of_templates.map(|template| &template.annotations);
        let mut all = [&self.meta.annotations].into_iter().chain(of_templates);
        all.find_map(|annotations| annotations.text(key))
    }

    /// How many pods are wanted at once, of all sets.
    pub fn replicas(&self) -> i64 {
        self.pod_sets.iter().map(|set| set.count).sum()
    }

    /// Whether its pods are meant to run indefinitely.
    pub fn is_long_running(&self) -> bool {
        self.kind.is_long_running() && self.gang.is_none_or(|gang| !gang.runs_to_completion)
    }

    /// The workload as it would be after a `scale` request.
    pub fn scaled_to(mut self, replicas: i64) -> Self {
        self.pod_sets[0].count = replicas.min(i32::MAX.into());
        self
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

    /// Whether a pod with this owner is one of the workload's. A ReplicaSet is matched by its name, which is its
    /// owner's name plus a hash.
    pub fn owns_pods_of(&self, owner: &Reference) -> bool {
        let is_its_set = || {
            let stem = owner.name.rsplit_once('-').map(|(stem, _)| stem);
            matches!(self.kind, Kind::Deployment | Kind::Custom)
                && owner.kind == "ReplicaSet"
                && stem == Some(&self.meta.name)
        };
        (&owner.kind, &owner.name) == (&self.kind_name, &self.meta.name) || is_its_set()
    }

    /// Whether a built-in controller made it, as a Deployment makes ReplicaSets and a CronJob makes Jobs.
    pub fn is_made_by_kubernetes(&self) -> bool {
        let owner = self.meta.owner();
        owner.is_some_and(|owner| Kind::named(owner.group(), &owner.kind).is_some())
    }

    /// Why a set's pods are not about to be scheduled, or `None` if they are.
    pub fn inactive_reason(&self, set: &PodSet) -> Option<&'static str> {
        let pod = &set.template.spec;
        let is_queued = |labels: &Labels| labels.has("kueue.x-k8s.io/queue-name");
        let reasons = [
            (set.count == 0, "it has no replicas"),
            (self.suspended, "it is suspended"),
            (!pod.scheduling_gates.is_empty(), "it has scheduling gates"),
            (self.is_managed_elsewhere(), "another controller manages it"),
            (
                is_queued(&self.meta.labels) || is_queued(&set.template.metadata.labels),
                "Kueue queues it",
            ),
            (
                !matches!(pod.scheduler_name.as_str(), "" | "default-scheduler"),
                "it uses another scheduler",
            ),
        ];
        reasons
            .into_iter()
            .find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// The controller's name for the current revision. A ReplicaSet has the name of its Deployment's revision.
    pub fn revision(&self) -> Option<&str> {
        let annotation = |key: &str| self.meta.annotations.text(key);
        match self.kind {
            Kind::Deployment | Kind::ReplicaSet => annotation("deployment.kubernetes.io/revision"),
            Kind::DaemonSet => annotation("deprecated.daemonset.template.generation"),
            Kind::StatefulSet => Some(&self.status.update_revision),
            _ => None,
        }
    }

    pub fn progress_deadline(&self) -> Duration {
        let own = self.progress_deadline_seconds;
        own.map_or(USUAL_PROGRESS_DEADLINE, |it| Duration::seconds(it.into()))
    }

    pub fn is_managed_elsewhere(&self) -> bool {
        !matches!(
            self.managed_by.as_str(),
            "" | "kubernetes.io/job-controller"
        )
    }

    /// Whether a DaemonSet's update adds a node's new pod before it removes the old.
    pub fn surges(&self) -> bool {
        match &self.strategy.rolling_update.max_surge {
            Some(IntOrString::Int(pods)) => *pods > 0,
            Some(IntOrString::String(share)) => share != "0%",
            None => false,
        }
    }

    /// Whether an update stops working pods before any replacement is ready. A Deployment must stop all its pods to
    /// count; a StatefulSet or DaemonSet stops one at a time.
    pub fn stops_pods_first(&self) -> bool {
        let strategy = self.strategy.r#type.as_str();
        match self.kind {
            _ if self.paused || strategy == "OnDelete" => false,
            Kind::Deployment => strategy == "Recreate" || self.max_unavailable() >= self.replicas(),
            Kind::StatefulSet => self.strategy.rolling_update.partition < self.replicas(),
            Kind::DaemonSet => !self.surges(),
            _ => false,
        }
    }

    /// How many pods a Deployment's rolling update may take away before it has added one.
    pub fn max_unavailable(&self) -> i64 {
        let hundredths = |value: &Option<IntOrString>| match value {
            Some(IntOrString::Int(pods)) => i64::from(*pods) * 100,
            Some(IntOrString::String(share)) => {
                i64::from(share.trim_end_matches('%').parse::<i32>().unwrap_or(25))
                    * self.replicas()
            }
            None => 25 * self.replicas(),
        };
        let rolling = &self.strategy.rolling_update;
        (hundredths(&rolling.max_unavailable) / 100)
            .max(i64::from(hundredths(&rolling.max_surge) == 0))
    }
}
