//! How each kind of object becomes a row.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::table::Parse;
use crate::model::Str;
use crate::model::event::{Event, EventObject};
use crate::model::map::Labels;
use crate::model::meta::{Head, Meta};
use crate::model::pod::{Pod, PodObject};
use crate::model::pod_spec::Container;
use crate::model::pool::{self, NodePoolObject, Pool};
use crate::model::workload::{Kind, Status, Template, Workload};

fn through<O: DeserializeOwned, T>(
    cut: impl Fn(O) -> Option<T> + Send + Sync + 'static,
) -> Parse<T> {
    Box::new(move |json| serde_json::from_str(json).map(&cut))
}

pub fn whole<T: DeserializeOwned + 'static>() -> Parse<T> {
    through(Some)
}

pub fn presence() -> Parse<()> {
    Box::new(|_| Ok(Some(())))
}

pub fn labels() -> Parse<Labels> {
    through(|head: Head| Some(head.metadata.labels))
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub metadata: Meta,
    pub data: BTreeMap<String, String>,
}

pub fn node_pool() -> Parse<Pool> {
    through(NodePoolObject::into_pool)
}

pub fn machine_group(kind: &'static str) -> Parse<Pool> {
    // A MachineDeployment's sets copy its annotations, old ones included.
    through(move |Head { metadata }| {
        let is_copy = metadata
            .owner()
            .is_some_and(|owner| owner.kind == "MachineDeployment");
        pool::of_machine_group(kind, &metadata).filter(|_| !is_copy)
    })
}

/// The extended resource that a DeviceClass stands in for.
pub fn device_class() -> Parse<Str> {
    through(|class: serde_json::Value| {
        class["spec"]["extendedResourceName"]
            .as_str()
            .map(Str::from)
    })
}

/// A DaemonSet without what changes as its pods come and go.
pub fn daemon_set() -> Parse<Workload> {
    Box::new(|json| {
        let workload = Workload::from_json(Kind::DaemonSet, json)?;
        let meta = Meta {
            name: workload.meta.name.clone(),
            namespace: workload.meta.namespace.clone(),
            ..Meta::default()
        };
        Ok(Some(Workload {
            meta,
            status: Status::default(),
            ..workload
        }))
    })
}

/// Drops what no check reads. A diagnosis takes images, probes and mounts from the failing pod itself.
fn cut_for_judging(Template { metadata, spec }: &mut Template) {
    metadata.annotations = Labels::new();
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
}

pub fn controller(kind: Kind) -> Parse<Workload> {
    let no_template = Arc::new(Template::default());
    Box::new(move |json| {
        let mut workload = Workload::from_json(kind, json)?;
        if kind == Kind::ReplicaSet
            && workload
                .meta
                .owner()
                .is_some_and(|owner| owner.is("apps", "Deployment"))
        {
            // A Deployment keeps ten sets of history, which would outweigh everything else.
            if workload.replicas == 0 && workload.status.replicas == 0 {
                return Ok(None);
            }
            workload.template = no_template.clone();
        } else {
            cut_for_judging(Arc::make_mut(&mut workload.template));
            // A table's copy of a row, which sheds spare room, does not reach behind this `Arc`.
            workload.template = Arc::new(Template::clone(&workload.template));
        }
        workload.meta.labels = Labels::new();
        workload.meta.annotations.retain(|key, _| {
            [
                "plimsoll.dev/",
                "deployment.kubernetes.io/revision",
                "deprecated.daemonset.",
            ]
            .iter()
            .any(|kept| key.starts_with(kept))
        });
        let conditions = &mut workload.status.conditions.0;
        conditions.retain(|condition| condition.r#type != "Available");
        for progress in conditions
            .iter_mut()
            .filter(|condition| condition.r#type == "Progressing")
        {
            progress.message.clear();
        }
        Ok(Some(workload))
    })
}

pub fn event() -> Parse<Event> {
    through(EventObject::into_evidence)
}

/// Shares equal values, as the labels and the owner of a controller's pods are.
struct Shared<T: ?Sized> {
    values: HashSet<Arc<T>>,
    /// At this size, the values that nothing else holds are dropped.
    sweep_at: usize,
}

impl<T: Hash + Eq + ?Sized> Shared<T> {
    fn new() -> Mutex<Self> {
        Mutex::new(Self {
            values: HashSet::new(),
            sweep_at: 0,
        })
    }

    fn share(&mut self, value: &mut Arc<T>) {
        if let Some(known) = self.values.get(value) {
            *value = known.clone();
            return;
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() * 3 / 2 + 256;
        }
        self.values.insert(value.clone());
    }
}

pub fn pod() -> Parse<Pod> {
    let (maps, owners, nodes) = (Shared::new(), Shared::new(), Shared::new());
    through(move |object: PodObject| {
        let mut pod = Pod::from(object);
        maps.lock().share(&mut pod.labels);
        maps.lock().share(&mut pod.annotations);
        nodes.lock().share(&mut pod.node);
        pod.owner
            .iter_mut()
            .for_each(|owner| owners.lock().share(owner));
        Some(pod)
    })
}

#[cfg(test)]
mod tests {
    use testbed::objects::{Edit, deployment, node};

    use super::*;
    use crate::fit::capacity::{Capacity, Sources};
    use crate::fit::{View, judge};
    use crate::model::node::Node;
    use crate::policy::Policy;

    #[test]
    fn a_controllers_row_is_judged_as_the_whole_object_is() {
        let node: Node = serde_json::from_value(node("n", 8, "32Gi")).unwrap();
        let capacity = Capacity::new(Sources {
            nodes: vec![node.shape],
            ..Sources::default()
        });
        let view = View {
            capacity: Some(Arc::new(capacity)),
            ..View::default()
        };
        let probed = deployment("a")
            .replicas(2)
            .container("{readinessProbe: {tcpSocket: {port: 80}}}");
        let sidecar =
            "initContainers: [{name: s, restartPolicy: Always, resources: {requests: {cpu: 5}}}]";
        for (object, findings) in [
            (
                probed.clone().container("{ports: [{containerPort: 80}]}"),
                0,
            ),
            (
                probed
                    .clone()
                    .container("{ports: [{containerPort: 80}]}")
                    .pod("hostNetwork: true"),
                1,
            ),
            (
                probed
                    .clone()
                    .container("{ports: [{containerPort: 80, hostPort: 80}]}"),
                1,
            ),
            (probed.requests("cpu: 5").pod(sidecar), 1),
        ] {
            let json = object.to_string();
            let row = controller(Kind::Deployment)(&json).unwrap().unwrap();
            assert!(row.pod().containers[0].readiness_probe.is_none());
            let [cut, whole] = [row, Workload::from_json(Kind::Deployment, &json).unwrap()]
                .map(|workload| judge(&workload, None, &view, &Policy::default()));
            assert_eq!(whole.rulings.len(), findings, "{json}");
            assert_eq!(format!("{cut:?}"), format!("{whole:?}"));
        }
    }
}
