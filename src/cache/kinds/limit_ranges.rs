//! LimitRanges.

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::k8s::namespace_rules::LimitRange;

stored_whole! {
    LimitRanges: LimitRange = Resource::new("v1", "LimitRange", "limitranges", Scope::WorkloadNamespace)
}
