//! DeviceClasses: the driver of each, and the extended resource that it stands in for.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::device::DeviceClass;

pub struct DeviceClasses;

impl Watched for DeviceClasses {
    const RESOURCE: Resource = Resource::new(
        "resource.k8s.io/v1",
        "DeviceClass",
        "deviceclasses",
        Scope::Cluster,
    )
    .discovered();
    type Object = DeviceClass;
    type Row = DeviceClass;

    fn trim(class: DeviceClass) -> Option<DeviceClass> {
        Some(class)
    }
}
