//! Karpenter's NodePools and NodeOverlays.

use crate::cache::kind::{Resource, Scope, Watched, stored_whole};
use crate::model::k8s::pool::karpenter::{NodeOverlay, NodePool};

pub struct NodePools;

impl Watched for NodePools {
    const RESOURCE: Resource =
        Resource::new("karpenter.sh/v1", "NodePool", "nodepools", Scope::Cluster).discovered();
    type Object = NodePool;
    type Row = NodePool;

    fn trim(pool: NodePool) -> Option<NodePool> {
        Some(pool)
    }

    fn affects_index(old: &NodePool, new: &NodePool) -> bool {
        (&old.pool, old.replicas, &old.startup_taints)
            != (&new.pool, new.replicas, &new.startup_taints)
    }
}

stored_whole! {
    NodeOverlays: NodeOverlay =
        Resource::new("karpenter.sh/v1alpha1", "NodeOverlay", "nodeoverlays", Scope::Cluster).discovered()
}
