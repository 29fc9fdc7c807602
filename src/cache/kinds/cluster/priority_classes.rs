//! PriorityClasses.

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::k8s::namespace_rules::PriorityClass;

stored_whole! {
    PriorityClasses: PriorityClass =
        Resource::new("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", Scope::Cluster)
}
