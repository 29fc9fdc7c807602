//! The machines that Karpenter has asked for.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::node::NodeClaim;

pub struct NodeClaims;

impl Watched for NodeClaims {
    const RESOURCE: Resource =
        Resource::new("karpenter.sh/v1", "NodeClaim", "nodeclaims", Scope::Cluster).discovered();
    type Object = NodeClaim;
    type Row = NodeClaim;

    fn trim(claim: NodeClaim) -> Option<NodeClaim> {
        Some(claim)
    }
}
