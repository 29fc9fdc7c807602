//! DaemonSets as what they take of each node, without what changes as their pods come and go.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::meta::Meta;
use crate::model::workload::{ControllerObject, Kind, Status, Workload};

pub struct DaemonTemplates;

impl Watched for DaemonTemplates {
    const RESOURCE: Resource =
        Resource::new("apps/v1", "DaemonSet", "daemonsets", Scope::AllNamespaces);
    type Object = ControllerObject;
    type Row = Workload;

    fn trim(object: ControllerObject) -> Option<Workload> {
        let mut workload = Workload::of_controller(Kind::DaemonSet, object);
        let Meta {
            name, namespace, ..
        } = workload.meta;
        workload.meta = Meta {
            name,
            namespace,
            ..Meta::default()
        };
        workload.status = Status::default();
        Some(workload)
    }
}
