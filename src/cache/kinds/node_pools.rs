//! Karpenter's NodePools.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::pool::{NodePoolObject, Pool};

pub struct NodePools;

impl Watched for NodePools {
    const RESOURCE: Resource =
        Resource::new("karpenter.sh/v1", "NodePool", "nodepools", Scope::Cluster).discovered();
    type Object = NodePoolObject;
    type Row = Pool;

    fn trim(object: NodePoolObject) -> Option<Pool> {
        object.into_pool()
    }
}
