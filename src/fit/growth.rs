//! The nodes that a cluster has, has had and could get, gathered from the stores.

use std::sync::Arc;

use super::capacity::{Capacity, CapacityParts, Daemon};
use super::defaults;
use crate::cache::kinds::autoscaler_status::AutoscalerStatus;
use crate::cache::kinds::daemon_sets::DaemonTemplates;
use crate::cache::kinds::device_classes::DeviceClasses;
use crate::cache::kinds::machine_groups::{MachineDeployments, MachineSets};
use crate::cache::kinds::node_pools::NodePools;
use crate::cache::kinds::nodes::Nodes;
use crate::cache::kinds::settings::{PolicyMap, ShapesMap};
use crate::cache::{Stores, WatchedKind, watched};
use crate::model::Str;
use crate::model::node::Shape;

/// While one of these cannot be read in full, larger nodes cannot be ruled out.
pub const NEEDS: [WatchedKind; 7] = [
    watched::<NodePools>(),
    watched::<MachineDeployments>(),
    watched::<MachineSets>(),
    watched::<AutoscalerStatus>(),
    watched::<DeviceClasses>(),
    watched::<ShapesMap>(),
    watched::<PolicyMap>(),
];

pub fn capacity(stores: &Stores, nodes: Vec<Arc<Shape>>, remembered: Vec<Arc<Shape>>) -> Capacity {
    let mut pools = stores.get::<MachineDeployments>().all();
    pools.extend(stores.get::<MachineSets>().all());
    let is_unseen =
        |kind: &WatchedKind| !stores.health_of(*kind).is_known() || stores.unreadable(*kind) > 0;
    let unknown_growth = if !stores.get::<AutoscalerStatus>().all().is_empty() && pools.is_empty() {
        Some("cluster-autoscaler may add larger nodes".into())
    } else {
        let unseen = NEEDS
            .into_iter()
            .chain([watched::<Nodes>()])
            .find(is_unseen);
        unseen.map(|kind| format!("{} could not be read", kind.resource))
    };
    pools.splice(..0, stores.get::<NodePools>().all());
    let daemons = stores.get::<DaemonTemplates>().all();
    let daemons = daemons
        .iter()
        .map(|set| Daemon::new(set, &defaults::of(stores, &set.meta.namespace, set.pod())));
    let devices = stores.get::<DeviceClasses>().all();
    Capacity::new(CapacityParts {
        nodes,
        remembered,
        pools,
        daemons: daemons.collect(),
        unknown_growth,
        dynamic_resources: devices.iter().map(|name| Str::clone(name)).collect(),
    })
}
