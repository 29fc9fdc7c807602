//! Karpenter's NodePools and NodeOverlays.

use crate::cache::kind::{Resource, Scope, Watched};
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

    fn is_news(old: &NodePool, new: &NodePool) -> bool {
        (&old.pool, old.replicas, &old.startup_taints)
            != (&new.pool, new.replicas, &new.startup_taints)
    }
}

pub struct NodeOverlays;

impl Watched for NodeOverlays {
    const RESOURCE: Resource = Resource::new(
        "karpenter.sh/v1alpha1",
        "NodeOverlay",
        "nodeoverlays",
        Scope::Cluster,
    )
    .discovered();
    type Object = NodeOverlay;
    type Row = NodeOverlay;

    fn trim(overlay: NodeOverlay) -> Option<NodeOverlay> {
        Some(overlay)
    }
}
