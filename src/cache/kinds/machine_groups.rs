//! The groups of machines of Cluster API, whose annotations give their sizes.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::meta::Head;
use crate::model::pool::{self, Pool};

const fn group(kind: &'static str, plural: &'static str) -> Resource {
    Resource::new(
        "cluster.x-k8s.io/v1beta2",
        kind,
        plural,
        Scope::AllNamespaces,
    )
    .metadata_only()
    .discovered()
}

pub struct MachineDeployments;

impl Watched for MachineDeployments {
    const RESOURCE: Resource = group("MachineDeployment", "machinedeployments");
    type Object = Head;
    type Row = Pool;

    fn trim(head: Head) -> Option<Pool> {
        pool::of_machine_group(Self::RESOURCE.kind, &head.metadata)
    }
}

pub struct MachineSets;

impl Watched for MachineSets {
    const RESOURCE: Resource = group("MachineSet", "machinesets");
    type Object = Head;
    type Row = Pool;

    fn trim(Head { metadata }: Head) -> Option<Pool> {
        // A MachineDeployment's sets copy its annotations, old ones included.
        let is_copy = metadata
            .owner()
            .is_some_and(|owner| owner.kind == "MachineDeployment");
        pool::of_machine_group(Self::RESOURCE.kind, &metadata).filter(|_| !is_copy)
    }
}
