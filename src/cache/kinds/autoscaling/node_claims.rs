//! The machines that Karpenter has asked for.

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::k8s::node::NodeClaim;

stored_whole! {
    NodeClaims: NodeClaim =
        Resource::new("karpenter.sh/v1", "NodeClaim", "nodeclaims", Scope::Cluster).discovered()
}
