//! RuntimeClasses.

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::k8s::namespace_rules::RuntimeClass;

stored_whole! {
    RuntimeClasses: RuntimeClass =
        Resource::new("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", Scope::Cluster)
}
