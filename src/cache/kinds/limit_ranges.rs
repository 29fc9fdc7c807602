//! LimitRanges.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::namespace_rules::LimitRange;

pub struct LimitRanges;

impl Watched for LimitRanges {
    const RESOURCE: Resource =
        Resource::new("v1", "LimitRange", "limitranges", Scope::WorkloadNamespace);
    type Object = LimitRange;
    type Row = LimitRange;

    fn trim(range: LimitRange) -> Option<LimitRange> {
        Some(range)
    }
}
