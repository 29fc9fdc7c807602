//! The extended resource that a DeviceClass stands in for.

use serde_json::Value;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;

pub struct DeviceClasses;

impl Watched for DeviceClasses {
    const RESOURCE: Resource = Resource::new(
        "resource.k8s.io/v1",
        "DeviceClass",
        "deviceclasses",
        Scope::Cluster,
    )
    .discovered();
    type Object = Value;
    type Row = Str;

    fn trim(class: Value) -> Option<Str> {
        class["spec"]["extendedResourceName"]
            .as_str()
            .map(Str::from)
    }
}
