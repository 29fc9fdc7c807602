//! Deployments, Jobs and the other controllers of pods, cut down to the fields that diagnosis reads.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::cache::stores::Stores;
use crate::model::k8s::pod_spec::Container;
use crate::model::k8s::release::Release;
use crate::model::workload::fingerprint::Fingerprint;
use crate::model::workload::hook::{ARGO_HOOK, HELM_HOOK};
use crate::model::workload::uses::{self, Use, Used};
use crate::model::workload::{Kind, Template, WholeController, Workload};

pub trait Controller: Watched<Row = Workload> {
    const KIND: Kind;
}

macro_rules! controller {
    ($name:ident, $kind:expr) => {
        pub struct $name;

        impl Controller for $name {
            const KIND: Kind = $kind;
        }

        impl Watched for $name {
            const RESOURCE: Resource = resource($kind);
            type Object = WholeController;
            type Row = Workload;

            fn trim(object: WholeController) -> Option<Workload> {
                trim($kind, object)
            }

            fn name(workload: &Workload) -> &str {
                &workload.meta.name
            }
        }
    };
}

controller! { Deployments, Kind::Deployment }
controller! { StatefulSets, Kind::StatefulSet }
controller! { DaemonSets, Kind::DaemonSet }
controller! { ReplicaSets, Kind::ReplicaSet }
controller! { ReplicationControllers, Kind::ReplicationController }
controller! { Jobs, Kind::Job }
controller! { CronJobs, Kind::CronJob }

const fn resource(kind: Kind) -> Resource {
    let (version, plural) = (kind.api_version(), kind.resource());
    Resource {
        optional: matches!(kind, Kind::CronJob),
        ..Resource::new(version, kind.name(), plural, Scope::WorkloadNamespace)
    }
}

/// The workloads of one kind in a namespace, or with `""` in all of them.
pub(super) fn rows<K: Watched<Row = Workload>>(
    stores: &Stores,
    namespace: &str,
) -> Vec<Arc<Workload>> {
    match namespace {
        "" => stores.get::<K>().all(),
        _ => stores.get::<K>().in_namespace(namespace),
    }
}

/// The controllers of every kind in a namespace, or with `""` in all of them.
pub fn all(stores: &Stores, namespace: &str) -> Vec<Arc<Workload>> {
    let kinds = [
        rows::<Deployments>,
        rows::<StatefulSets>,
        rows::<DaemonSets>,
        rows::<ReplicaSets>,
        rows::<ReplicationControllers>,
        rows::<Jobs>,
        rows::<CronJobs>,
    ];
    kinds.map(|rows| rows(stores, namespace)).concat()
}

/// What the pods of a built-in controller use.
pub(super) fn uses_of(workload: &Workload, whole: &Value) -> Vec<Use> {
    let set = &workload.pod_sets[0];
    uses::of_pod(whole, set.spec_in(whole), &set.spec_path)
}

/// Names each object once, and leaves out the kinds whose absence the watcher cannot see.
fn only_names(uses: Vec<Use>) -> Vec<Use> {
    let seen = uses
        .into_iter()
        .filter(|used| !matches!(used.kind, Used::Secret | Used::StorageClass));
    let names: BTreeSet<(Used, String)> = seen.map(|used| (used.kind, used.name)).collect();
    let bare = |(kind, name)| Use {
        kind,
        name,
        key: None,
        at: String::new(),
    };
    names.into_iter().map(bare).collect()
}

const KEPT_ANNOTATIONS: [&str; 5] = [
    "plimsoll.dev/",
    HELM_HOOK,
    ARGO_HOOK,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.",
];

fn trim(kind: Kind, WholeController(object, whole): WholeController) -> Option<Workload> {
    static NO_TEMPLATE: LazyLock<Arc<Template>> = LazyLock::new(Arc::default);
    let mut workload = Workload::of_controller(kind, object);
    let owner = workload.meta.owner();
    let is_revision = workload.kind == Kind::ReplicaSet
        && owner.is_some_and(|owner| owner.is("apps", "Deployment"));
    // A Deployment keeps ten old ReplicaSets by default, which would take more memory than everything else.
    if is_revision && workload.replicas() == 0 && workload.status.replicas == 0 {
        return None;
    }
    if matches!(kind, Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet) {
        workload.fingerprint = Some(Fingerprint::of(&whole["spec"]["template"]));
    }
    if !workload.is_made_by_kubernetes() && !workload.status.is_finished() {
        workload.uses = only_names(uses_of(&workload, &whole));
    }
    for set in &mut workload.pod_sets {
        set.template = if is_revision {
            NO_TEMPLATE.clone()
        } else {
            Arc::new(for_judging(&set.template))
        };
    }
    let names_release = |key: &str| !is_revision && Release::reads_key(key);
    let is_kept =
        |key: &str| names_release(key) || KEPT_ANNOTATIONS.iter().any(|kept| key.starts_with(kept));
    workload.meta.labels.retain(|key, _| names_release(key));
    workload.meta.annotations.retain(|key, _| is_kept(key));
    let conditions = &mut workload.status.conditions.0;
    conditions.retain(|condition| condition.r#type != "Available");
    Some(workload)
}

/// Keeps only the fields that decide a pod's size, placement and credentials. Diagnosis reads the rest from the failing pod.
pub fn for_judging(template: &Template) -> Template {
    let Template {
        mut metadata,
        mut spec,
    } = template.clone();
    metadata
        .annotations
        .retain(|key, _| key.starts_with("plimsoll.dev/"));
    metadata.annotations = metadata.annotations.trimmed();
    spec.volumes.retain(|volume| volume.claim("").is_some());
    spec.volumes.shrink_to_fit();
    spec.topology_spread_constraints
        .retain(|spread| spread.when_unsatisfiable == "DoNotSchedule");
    let has_host_port = spec.host_port().is_some();
    for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
        let Container {
            name,
            resources,
            restart_policy,
            ports,
            ..
        } = std::mem::take(container);
        let ports = if has_host_port { ports } else { Vec::new() };
        *container = Container {
            name,
            resources,
            restart_policy,
            ports,
            ..Container::default()
        };
    }
    Template { metadata, spec }
}
