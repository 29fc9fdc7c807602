//! Builds `Capacity` from the stores, and decides whether nodes of unknown size may be added.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::capacity::{Capacity, CapacityParts, GrowthBasis, UnknownGrowth};
use super::daemons;
use super::signs::{self, CLUSTER_AUTOSCALER, KARPENTER, RememberedSigns};
use crate::cache::kinds::autoscaling::autoscaler_status::AutoscalerStatus;
use crate::cache::kinds::autoscaling::machine_groups::{
    MachineDeployments, MachinePools, MachineSets,
};
use crate::cache::kinds::autoscaling::node_pools::{NodeOverlays, NodePools};
use crate::cache::kinds::cluster::device_classes::DeviceClasses;
use crate::cache::kinds::cluster::devices::ResourceSlices;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::settings::{PolicyMap, ShapesMap};
use crate::cache::{Stores, WatchedKind, watched};
use crate::model::Str;
use crate::model::k8s::node::{Node, Shape};
use crate::model::k8s::pool::Pool;
use crate::model::k8s::pool::cluster_api::MachineGroup;
use crate::model::k8s::pool::karpenter::{NODE_POOL_LABEL, NodePool};

/// While one of these cannot be read in full, larger nodes cannot be ruled out.
pub const NEEDS: [WatchedKind; 9] = [
    watched::<NodePools>(),
    watched::<NodeOverlays>(),
    watched::<MachineDeployments>(),
    watched::<MachineSets>(),
    watched::<MachinePools>(),
    watched::<AutoscalerStatus>(),
    watched::<DeviceClasses>(),
    watched::<ShapesMap>(),
    watched::<PolicyMap>(),
];

pub fn capacity(
    stores: &Stores,
    nodes: &[Arc<Node>],
    remembered: Vec<Arc<Shape>>,
    signs: &RememberedSigns,
) -> Capacity {
    let present: Vec<Arc<Shape>> = nodes.iter().map(|node| node.shape.clone()).collect();
    let shapes = || present.iter().chain(&remembered).map(Arc::as_ref);
    let node_pools = stores.get::<NodePools>().all();
    let groups = machine_groups(stores, nodes);

    // An autoscaler whose pools can be read adds only the nodes that those pools describe.
    let is_own = |group: &Arc<MachineGroup>| {
        let mut clusters = nodes.iter().map(|node| &node.origin.cluster);
        group.cluster.is_empty() || clusters.any(|cluster| *cluster == group.cluster)
    };
    let (has_groups, has_node_pools) = (groups.iter().any(is_own), !node_pools.is_empty());
    let mut autoscalers = signs
        .autoscalers()
        .chain(shapes().filter_map(|shape| signs::of_shape(shape)));
    let unexplained = autoscalers.find(|name| match *name {
        CLUSTER_AUTOSCALER => !has_groups,
        KARPENTER => !has_node_pools,
        _ => true,
    });
    let unknown_growth = unread(stores)
        .or(unexplained
            .map(|name| GrowthBasis::Sign.because(format!("{name} may add larger nodes"))))
        .or_else(|| without_pools(nodes).filter(|_| !has_groups && !has_node_pools));

    let provider_labels = provider_labels(&node_pools, shapes());
    let launching = node_pools.iter().filter(|pool| may_launch(pool, &present));
    let pools = launching.map(|node_pool| completed(node_pool, stores, &provider_labels));

    let devices = stores.get::<DeviceClasses>().all();
    let slices = stores.get::<ResourceSlices>();
    let is_named = |prefix: &str| shapes().any(|shape| shape.name.starts_with(prefix));
    let serves_autopilot = stores.server.read().serves_gke_autopilot;
    Capacity::new(CapacityParts {
        pools: pools
            .chain(groups.iter().map(|group| group.pool.clone()))
            .collect(),
        startup_taints: node_pools
            .iter()
            .flat_map(|pool| pool.startup_taints.clone())
            .collect(),
        daemons: daemons::all(stores),
        unknown_growth,
        dynamic_resources: devices
            .iter()
            .filter_map(|class| class.extended_resource.clone())
            .collect(),
        slices: slices.is_complete().then(|| slices.all()),
        is_gke_autopilot: !is_named("gke-") && (is_named("gk3-") || serves_autopilot),
        nodes: present,
        remembered,
    })
}

fn unread(stores: &Stores) -> Option<UnknownGrowth> {
    let mut kinds = NEEDS.into_iter().chain([watched::<Nodes>()]);
    let kind = kinds.find(|kind| !stores.is_complete(*kind))?;
    Some(GrowthBasis::Unread.because(format!("{} could not be read", kind.resource)))
}

fn without_pools(nodes: &[Arc<Node>]) -> Option<UnknownGrowth> {
    if nodes.iter().all(|node| node.shape.allocatable.is_empty()) {
        return Some(GrowthBasis::Sign.because("the cluster has no nodes now".into()));
    }
    let mut clouds = nodes.iter().map(|node| &node.origin.cloud);
    let cloud = clouds.find(|cloud| !cloud.is_empty())?;
    Some(GrowthBasis::Cloud.because(format!("its cloud ({cloud}) may add larger nodes")))
}

/// The Cluster API machine groups, except those of other clusters, as a management cluster has.
fn machine_groups(stores: &Stores, nodes: &[Arc<Node>]) -> Vec<Arc<MachineGroup>> {
    let mut groups = stores.get::<MachineDeployments>().all();
    groups.extend(stores.get::<MachineSets>().all());
    groups.extend(stores.get::<MachinePools>().all());
    let clusters = nodes.iter().map(|node| &node.origin.cluster);
    let own: BTreeSet<&Str> = clusters.filter(|cluster| !cluster.is_empty()).collect();
    groups
        .retain(|group| own.is_empty() || group.cluster.is_empty() || own.contains(&group.cluster));
    groups
}

/// Whether the pool's limits count. A static pool (one with `replicas`) that has a node is judged by that node.
fn may_launch(pool: &NodePool, nodes: &[Arc<Shape>]) -> bool {
    let is_its_node = |node: &Arc<Shape>| {
        !node.allocatable.is_empty() && node.labels.get(NODE_POOL_LABEL) == Some(&pool.name)
    };
    pool.replicas
        .is_none_or(|replicas| replicas > 0 && !nodes.iter().any(is_its_node))
}

/// The label keys that the Karpenter provider adds: those that a node has and its NodePool does not declare.
fn provider_labels<'a>(
    pools: &[Arc<NodePool>],
    shapes: impl Iterator<Item = &'a Shape>,
) -> BTreeSet<&'a str> {
    let mut keys = BTreeSet::new();
    for shape in shapes {
        let name = shape.labels.get(NODE_POOL_LABEL);
        if let Some(own) = pools.iter().find(|pool| Some(&pool.name) == name) {
            let all = shape.labels.iter().map(|(key, _)| key);
            keys.extend(all.filter(|key| !own.pool.declares(key)));
        }
    }
    keys
}

/// The pool with the provider's labels and the NodeOverlays applied.
fn completed(node_pool: &NodePool, stores: &Stores, provider_labels: &BTreeSet<&str>) -> Pool {
    let mut pool = node_pool.pool.clone();
    pool.provider_labels
        .extend(provider_labels.iter().map(|key| Str::from(*key)));
    for overlay in stores.get::<NodeOverlays>().all() {
        overlay.apply(&mut pool);
    }
    pool
}
