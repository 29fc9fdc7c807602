//! The DaemonSets that reserve resources on nodes, and their pods that are not scheduled yet.

use std::sync::Arc;

use super::controllers::for_judging;
use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::pod::PodObject;
use crate::model::workload::{ControllerObject, Kind, Workload, WorkloadStatus, limits};

/// Larger DaemonSets are ignored, because a review in any namespace may have to go through all DaemonSets.
const MAX_PARTS: usize = 500;

pub struct DaemonTemplates;

impl Watched for DaemonTemplates {
    const RESOURCE: Resource =
        Resource::new("apps/v1", "DaemonSet", "daemonsets", Scope::AllNamespaces);
    type Object = ControllerObject;
    type Row = Workload;

    fn trim(object: ControllerObject) -> Option<Workload> {
        let mut workload = Workload::of_controller(Kind::DaemonSet, object);
        if !reserves_resources(&workload) || limits::parts(workload.pod()) > MAX_PARTS {
            return None;
        }
        workload.meta = Meta {
            name: workload.meta.name,
            namespace: workload.meta.namespace,
            ..Meta::default()
        };
        workload.status = WorkloadStatus::default();
        for set in &mut workload.pod_sets {
            set.template = Arc::new(for_judging(&set.template));
        }
        Some(workload)
    }
}

/// Whether each of the DaemonSet's nodes has a pod of the current template that goes through the scheduler. A DaemonSet
/// from a file has no status, and is assumed to be rolled out.
fn reserves_resources(workload: &Workload) -> bool {
    let status = &workload.status;
    let is_rolled_out =
        workload.is_observed() && status.updated_replicas >= status.desired_number_scheduled;
    (is_rolled_out || status.observed_generation == 0)
        && workload.inactive_reason(&workload.pod_sets[0]).is_none()
        && workload.pod().node_name.is_empty()
}

/// A DaemonSet's pod that is not scheduled yet.
#[derive(Clone, Debug, PartialEq)]
pub struct UnplacedDaemon {
    pub daemon_set: Str,
    pub node: Str,
}

pub struct UnplacedDaemons;

impl Watched for UnplacedDaemons {
    const RESOURCE: Resource = Resource::new("v1", "Pod", "pods", Scope::AllNamespaces)
        .having("spec.nodeName=")
        .optional();
    type Object = PodObject;
    type Row = UnplacedDaemon;

    fn trim(PodObject { metadata, spec, .. }: PodObject) -> Option<UnplacedDaemon> {
        let owner = metadata
            .owner()
            .filter(|owner| owner.is("apps", "DaemonSet"))?;
        // The controller names the node in the pod's affinity.
        let term = spec.node_terms()?.first()?;
        let node = term.match_fields.first()?.values.first()?;
        spec.node_name.is_empty().then(|| UnplacedDaemon {
            daemon_set: owner.name.clone(),
            node: node.clone(),
        })
    }
}
