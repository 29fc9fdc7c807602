//! DeviceClasses: the driver of each, and the extended resource that it provides.

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::k8s::device::DeviceClass;

stored_whole! {
    DeviceClasses: DeviceClass =
        Resource::new("resource.k8s.io/v1", "DeviceClass", "deviceclasses", Scope::Cluster).discovered()
}
