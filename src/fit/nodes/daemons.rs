//! The resources and host ports that DaemonSets reserve on each node.

use std::collections::HashMap;

use super::constraints::Constraints;
use crate::cache::Stores;
use crate::cache::kinds::workloads::daemon_sets::{DaemonTemplates, UnplacedDaemons};
use crate::fit::defaults;
use crate::model::Str;
use crate::model::k8s::pod_spec::HostPort;
use crate::model::map::Resources;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::EffectivePod;
use crate::model::workload::Workload;

const MAX_PER_NAMESPACE: usize = 100;

pub struct Daemon {
    pub namespace: Str,
    pub name: Str,
    pub constraints: Constraints,
    pub requests: Resources,
    pub ports: Vec<HostPort>,
    /// The nodes on which its pod is not scheduled yet. It reserves nothing there.
    pub unplaced: Vec<Str>,
}

pub fn all(stores: &Stores) -> Vec<Daemon> {
    let sets = stores.get::<DaemonTemplates>().all();
    let pods = stores.get::<UnplacedDaemons>();
    let mut daemons = Vec::new();
    for sets in sets.chunk_by(|a, b| a.meta.namespace == b.meta.namespace) {
        let namespace = &sets[0].meta.namespace;
        // A dropped pod or LimitRange could make the result wrong, so the namespace is left out.
        if stores.has_dropped(namespace) {
            continue;
        }
        let mut unplaced: HashMap<Str, Vec<Str>> = HashMap::new();
        for pod in pods.in_namespace(namespace) {
            unplaced
                .entry(pod.daemon_set.clone())
                .or_default()
                .push(pod.node.clone());
        }
        for set in sets.iter().take(MAX_PER_NAMESPACE) {
            let nodes = unplaced.remove(&set.meta.name).unwrap_or_default();
            daemons.push(daemon(set, stores, nodes));
        }
    }
    daemons
}

fn daemon(set: &Workload, stores: &Stores, unplaced: Vec<Str>) -> Daemon {
    let defaults = defaults::of(stores, &set.meta.namespace, set.pod());
    let pod = EffectivePod::new(set.pod(), &defaults);
    let constraints = Constraints::of(&pod, set.kind);
    let mut requests = pod.footprint.requests;
    requests.set("pods", Quantity::whole(1));
    Daemon {
        namespace: set.meta.namespace.clone(),
        name: set.meta.name.clone(),
        constraints,
        requests,
        ports: set.pod().held_ports().collect(),
        unplaced,
    }
}
