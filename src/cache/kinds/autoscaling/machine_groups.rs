//! Cluster API's groups of machines, whose annotations give the size of their nodes.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::pool::cluster_api::{GroupObject, MachineGroup};

macro_rules! machine_group {
    ($name:ident, $kind:literal, $plural:literal) => {
        pub struct $name;

        impl Watched for $name {
            const RESOURCE: Resource = Resource::new(
                "cluster.x-k8s.io/v1beta2",
                $kind,
                $plural,
                Scope::AllNamespaces,
            )
            .discovered();
            type Object = GroupObject;
            type Row = MachineGroup;

            fn trim(object: GroupObject) -> Option<MachineGroup> {
                trim(object, $kind)
            }
        }
    };
}

machine_group! { MachineDeployments, "MachineDeployment", "machinedeployments" }
machine_group! { MachineSets, "MachineSet", "machinesets" }
machine_group! { MachinePools, "MachinePool", "machinepools" }

fn trim(object: GroupObject, kind: &str) -> Option<MachineGroup> {
    // A MachineDeployment's MachineSets copy its annotations, and old MachineSets keep outdated ones.
    let owner = object.metadata.owner();
    let is_copy = owner.is_some_and(|owner| owner.kind == "MachineDeployment");
    object.into_group(kind).filter(|_| !is_copy)
}
