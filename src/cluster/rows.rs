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
use crate::model::pool::{self, NodePoolObject, Pool};
use crate::model::workload::{Kind, Status, Template, TemplateMeta, Workload};

fn through<O: DeserializeOwned, T>(cut: impl Fn(O) -> Option<T> + Send + Sync + 'static) -> Parse<T> {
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
        let is_copy = metadata.owner().is_some_and(|owner| owner.kind == "MachineDeployment");
        pool::of_machine_group(kind, &metadata).filter(|_| !is_copy)
    })
}

/// The extended resource that a DeviceClass stands in for.
pub fn device_class() -> Parse<Str> {
    through(|class: serde_json::Value| class["spec"]["extendedResourceName"].as_str().map(Str::from))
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
        Ok(Some(Workload { meta, status: Status::default(), ..workload }))
    })
}

pub fn controller(kind: Kind) -> Parse<Workload> {
    let no_template = Arc::new(Template::default());
    Box::new(move |json| {
        let mut workload = Workload::from_json(kind, json)?;
        if kind == Kind::ReplicaSet
            && workload.meta.owner().is_some_and(|owner| owner.is("apps", "Deployment"))
        {
            // A Deployment keeps ten sets of history, which would outweigh everything else.
            if workload.replicas == 0 && workload.status.replicas == 0 {
                return Ok(None);
            }
            workload.template = no_template.clone();
        } else {
            // A table's copy of a row, which sheds spare room, does not reach behind this `Arc`.
            let Template { metadata, spec } = &*workload.template;
            let metadata = TemplateMeta { labels: metadata.labels.clone(), annotations: Labels::new() };
            workload.template = Arc::new(Template { metadata, spec: spec.clone() });
        }
        workload.meta.labels = Labels::new();
        workload.meta.annotations.retain(|key, _| {
            ["plimsoll.dev/", "deployment.kubernetes.io/revision", "deprecated.daemonset."]
                .iter()
                .any(|kept| key.starts_with(kept))
        });
        let conditions = &mut workload.status.conditions.0;
        conditions.retain(|condition| condition.r#type != "Available");
        for progress in conditions.iter_mut().filter(|condition| condition.r#type == "Progressing") {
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
        Mutex::new(Self { values: HashSet::new(), sweep_at: 0 })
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
    let (labels, owners, nodes) = (Shared::new(), Shared::new(), Shared::new());
    through(move |object: PodObject| {
        let mut pod = Pod::from(object);
        labels.lock().share(&mut pod.labels);
        nodes.lock().share(&mut pod.node);
        pod.owner.iter_mut().for_each(|owner| owners.lock().share(owner));
        Some(pod)
    })
}
