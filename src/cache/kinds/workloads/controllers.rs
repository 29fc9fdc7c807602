//! Deployments, Jobs and the other controllers of pods, cut down to the fields that diagnosis reads.

use std::sync::{Arc, LazyLock};

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::pod_spec::Container;
use crate::model::k8s::release::Release;
use crate::model::workload::{ControllerObject, Kind, RevisedObject, Template, Workload};

macro_rules! controller {
    ($name:ident, $kind:expr, $object:ty, $read:ident) => {
        pub struct $name;

        impl Watched for $name {
            const RESOURCE: Resource = Resource::new(
                $kind.api_version(),
                $kind.name(),
                $kind.resource(),
                Scope::WorkloadNamespace,
            );
            type Object = $object;
            type Row = Workload;

            fn trim(object: $object) -> Option<Workload> {
                trim($read($kind, object))
            }
        }
    };
}

controller! { Deployments, Kind::Deployment, RevisedObject, revised }
controller! { StatefulSets, Kind::StatefulSet, RevisedObject, revised }
controller! { DaemonSets, Kind::DaemonSet, RevisedObject, revised }
controller! { ReplicaSets, Kind::ReplicaSet, ControllerObject, plain }
controller! { ReplicationControllers, Kind::ReplicationController, ControllerObject, plain }
controller! { Jobs, Kind::Job, ControllerObject, plain }

fn plain(kind: Kind, object: ControllerObject) -> Workload {
    Workload::of_controller(kind, object)
}

fn revised(kind: Kind, RevisedObject(object, fingerprint): RevisedObject) -> Workload {
    Workload {
        fingerprint: Some(fingerprint),
        ..plain(kind, object)
    }
}

const KEPT_ANNOTATIONS: [&str; 3] = [
    "plimsoll.dev/",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.",
];

fn trim(mut workload: Workload) -> Option<Workload> {
    static NO_TEMPLATE: LazyLock<Arc<Template>> = LazyLock::new(Arc::default);
    let owner = workload.meta.owner();
    let is_revision = workload.kind == Kind::ReplicaSet
        && owner.is_some_and(|owner| owner.is("apps", "Deployment"));
    // A Deployment keeps ten old ReplicaSets by default, which would take more memory than everything else.
    if is_revision && workload.replicas() == 0 && workload.status.replicas == 0 {
        return None;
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

/// Keeps only the fields that decide a pod's size and placement. Diagnosis reads the rest from the failing pod.
pub fn for_judging(template: &Template) -> Template {
    let Template {
        mut metadata,
        mut spec,
    } = template.clone();
    metadata
        .annotations
        .retain(|key, _| key.starts_with("plimsoll.dev/"));
    (spec.volumes, spec.image_pull_secrets) = Default::default();
    spec.topology_spread_constraints = Vec::new();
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
