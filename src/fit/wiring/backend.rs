//! Pods that a Service could select: those of one pod template, or one pod that has no template.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::cache::Stores;
use crate::fit::inputs::{namespace_labels, pod_changes};
use crate::model::Str;
use crate::model::k8s::pod_spec::Port;
use crate::model::workload::{Kind, PodSet, Template, Workload};

/// The numbers in some settings, any of which may be a port on which a program is told to listen.
pub type Numbers = BTreeSet<i32>;

pub fn numbers_in(value: &Value) -> Numbers {
    let text = value.to_string().replace("\\n", " ");
    let runs = text.split(|c: char| !c.is_ascii_digit());
    runs.filter_map(|run| run.parse::<u16>().ok())
        .map(i32::from)
        .collect()
}

#[derive(Clone)]
pub struct Backend {
    pub workload: Arc<Workload>,
    /// The workload as the cluster has it now, if it does.
    pub running: Option<Arc<Workload>>,
    /// With the containers and requests that its running pods have been given.
    pub template: Arc<Template>,
    /// The labels that its running pods have been given, as a database's leader is.
    gained_labels: BTreeSet<(Str, Str)>,
    /// From its containers' commands, arguments and variables, and from the configuration that is known to be theirs.
    pub numbers: Numbers,
}

impl Backend {
    /// One pod set of a workload. `object` is the whole of it.
    pub fn new(workload: &Arc<Workload>, set: &PodSet, object: &Value) -> Self {
        let spec = set.spec_in(object);
        let containers = ["initContainers", "containers"].map(|list| spec[list].as_array());
        let settings = (containers.into_iter().flatten().flatten())
            .flat_map(|container| ["command", "args", "env"].map(|field| &container[field]));
        Self {
            workload: workload.clone(),
            running: Some(workload.clone()),
            template: set.template.clone(),
            gained_labels: BTreeSet::new(),
            numbers: settings.flat_map(numbers_in).collect(),
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.workload, &other.workload);
        (&own.kind_name, &own.meta.name) == (&theirs.kind_name, &theirs.meta.name)
    }

    pub(super) fn has_made(&self, pod: &Self) -> bool {
        let owner = pod.workload.meta.owner().zip(self.running.as_ref());
        self.is(pod) || owner.is_some_and(|(owner, running)| running.owns_pods_of(owner))
    }

    /// Takes on what one of its pods has and that pod's template lacks, since later pods will get the same.
    pub(super) fn learn(&mut self, pod: &Self) {
        let Some(written) = self.running.as_ref().map(|it| &it.pod_sets[0].template) else {
            return;
        };
        let labels = pod.template.metadata.labels.iter();
        let gained = labels.filter(|(key, value)| written.metadata.labels.get(key) != Some(*value));
        (self.gained_labels).extend(gained.map(|(key, value)| (key.into(), value.clone())));

        let own = &mut Arc::make_mut(&mut self.template).spec.containers;
        for real in pod.template.spec.lasting_containers() {
            let old = written
                .spec
                .all_containers()
                .find(|it| it.name == real.name);
            match (old, own.iter_mut().find(|it| it.name == real.name)) {
                (None, None) => own.push(real.clone()),
                (Some(old), Some(new)) => {
                    let mut given = real.resources.requests.clone();
                    given.retain(|resource, _| !old.resources.in_a_pod().requests.has(resource));
                    new.resources.requests.fill_from(&given);
                }
                _ => {}
            }
        }
    }

    pub(super) fn has_label(&self, key: &str, value: &str) -> bool {
        let mut gained = self.gained_labels.iter();
        self.template.metadata.labels.text(key) == Some(value)
            || gained.any(|(own_key, own_value)| own_key == key && own_value == value)
    }

    pub(super) fn ports(&self) -> impl Iterator<Item = &Port> {
        let containers = self.template.spec.lasting_containers();
        containers.flat_map(|container| &container.ports)
    }

    /// Whether an operator or Istio writes its containers, so that the template says little about them.
    pub(super) fn is_a_sketch(&self) -> bool {
        let mut containers = self.template.spec.containers.iter();
        self.workload.kind == Kind::Custom || containers.any(pod_changes::is_filled_in)
    }

    /// Whether it or its namespace asks for a sidecar, as for a service mesh, which may bring ports of its own.
    pub(super) fn expects_a_sidecar(&self, stores: &Stores) -> bool {
        let (meta, namespace) = (&self.template.metadata, &self.workload.meta.namespace);
        let of_namespace = namespace_labels(stores, namespace);
        let mut marks = [&meta.labels, &meta.annotations, &of_namespace]
            .into_iter()
            .flat_map(|map| map.iter());
        marks.any(|(key, value)| {
            (key.contains("inject") || matches!(key, "istio.io/rev" | "dapr.io/enabled"))
                && !matches!(value.as_str(), "false" | "disabled")
        })
    }
}
