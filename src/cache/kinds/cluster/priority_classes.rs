//! PriorityClasses.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::namespace_rules::PriorityClass;

pub struct PriorityClasses;

impl Watched for PriorityClasses {
    const RESOURCE: Resource = Resource::new(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        "priorityclasses",
        Scope::Cluster,
    );
    type Object = PriorityClass;
    type Row = PriorityClass;

    fn trim(class: PriorityClass) -> Option<PriorityClass> {
        Some(class)
    }
}
