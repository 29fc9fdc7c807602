//! The controllers of pods, as diagnosis needs them.

use std::sync::{Arc, LazyLock};

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::map::Labels;
use crate::model::pod_spec::Container;
use crate::model::release::Release;
use crate::model::workload::{ControllerObject, Kind, Template, Workload};

macro_rules! controller {
    ($name:ident, $kind:expr) => {
        pub struct $name;

        impl Watched for $name {
            const RESOURCE: Resource = Resource::new(
                $kind.api_version(),
                $kind.name(),
                $kind.resource(),
                Scope::WorkloadNamespace,
            );
            type Object = ControllerObject;
            type Row = Workload;

            fn trim(object: ControllerObject) -> Option<Workload> {
                trim(Workload::of_controller($kind, object))
            }
        }
    };
}

controller!(Deployments, Kind::Deployment);
controller!(ReplicaSets, Kind::ReplicaSet);
controller!(ReplicationControllers, Kind::ReplicationController);
controller!(StatefulSets, Kind::StatefulSet);
controller!(DaemonSets, Kind::DaemonSet);
controller!(Jobs, Kind::Job);

const KEPT_ANNOTATIONS: [&str; 3] = [
    "plimsoll.dev/",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.",
];

fn trim(mut workload: Workload) -> Option<Workload> {
    static NO_TEMPLATE: LazyLock<Arc<Template>> = LazyLock::new(Arc::default);
    let is_revision = workload.kind == Kind::ReplicaSet
        && workload
            .meta
            .owner()
            .is_some_and(|owner| owner.is("apps", "Deployment"));
    // A Deployment keeps ten sets of history, which would outweigh everything else.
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
    let is_mark = |key: &str| !is_revision && Release::is_mark(key);
    let is_kept =
        |key: &str| is_mark(key) || KEPT_ANNOTATIONS.iter().any(|kept| key.starts_with(kept));
    workload.meta.labels.retain(|key, _| is_mark(key));
    workload.meta.annotations.retain(|key, _| is_kept(key));
    let conditions = &mut workload.status.conditions.0;
    conditions.retain(|condition| condition.r#type != "Available");
    Some(workload)
}

/// Without what has no bearing on its size and place. A diagnosis takes the rest from the failing pod.
pub(super) fn for_judging(template: &Template) -> Template {
    let Template {
        mut metadata,
        mut spec,
    } = template.clone();
    metadata.annotations = Labels::new();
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
