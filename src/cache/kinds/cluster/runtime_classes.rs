//! RuntimeClasses.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::namespace_rules::RuntimeClass;

pub struct RuntimeClasses;

impl Watched for RuntimeClasses {
    const RESOURCE: Resource = Resource::new(
        "node.k8s.io/v1",
        "RuntimeClass",
        "runtimeclasses",
        Scope::Cluster,
    );
    type Object = RuntimeClass;
    type Row = RuntimeClass;

    fn trim(class: RuntimeClass) -> Option<RuntimeClass> {
        Some(class)
    }
}
