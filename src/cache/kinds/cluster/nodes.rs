//! Nodes. The labels that the nodes of a pool have in common are kept once.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::cache::interner::Interner;
use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::node::Node;
use crate::model::map::Labels;

pub struct Nodes;

impl Watched for Nodes {
    const RESOURCE: Resource = Resource::new("v1", "Node", "nodes", Scope::Cluster);
    type Object = Node;
    type Row = Node;

    fn trim(mut node: Node) -> Option<Node> {
        static LABELS: LazyLock<Mutex<Interner<Labels>>> = LazyLock::new(Interner::new);
        LABELS
            .lock()
            .share(&mut Arc::make_mut(&mut node.shape).labels.common);
        Some(node)
    }

    fn name(node: &Node) -> &str {
        node.name()
    }

    fn affects_index(old: &Node, new: &Node) -> bool {
        (&old.shape, &old.origin) != (&new.shape, &new.origin)
    }
}
