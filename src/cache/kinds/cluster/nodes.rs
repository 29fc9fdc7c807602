//! Nodes.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::node::Node;

pub struct Nodes;

impl Watched for Nodes {
    const RESOURCE: Resource = Resource::new("v1", "Node", "nodes", Scope::Cluster);
    type Object = Node;
    type Row = Node;

    fn trim(node: Node) -> Option<Node> {
        Some(node)
    }

    fn affects_index(old: &Node, new: &Node) -> bool {
        (&old.shape, &old.origin) != (&new.shape, &new.origin)
    }
}
