//! DaemonSets as what they take of the nodes that their pods really have.

use std::sync::Arc;

use super::controllers::for_judging;
use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::pod::PodObject;
use crate::model::workload::{ControllerObject, Kind, Workload, WorkloadStatus, limits};

/// Every review that is short of room goes through these, in whichever namespace.
const MOST_PARTS: usize = 500;

pub struct DaemonTemplates;

impl Watched for DaemonTemplates {
    const RESOURCE: Resource =
        Resource::new("apps/v1", "DaemonSet", "daemonsets", Scope::AllNamespaces);
    type Object = ControllerObject;
    type Row = Workload;

    fn trim(object: ControllerObject) -> Option<Workload> {
        let mut workload = Workload::of_controller(Kind::DaemonSet, object);
        if !has_its_pods(&workload) || limits::parts(workload.pod()) > MOST_PARTS {
            return None;
        }
        let Meta {
            name, namespace, ..
        } = workload.meta;
        workload.meta = Meta {
            name,
            namespace,
            ..Meta::default()
        };
        workload.status = WorkloadStatus::default();
        for set in &mut workload.pod_sets {
            set.template = Arc::new(for_judging(&set.template));
        }
        Some(workload)
    }
}

/// Whether a pod of its present template has been made for each of its nodes, for the scheduler to
/// place. One from a file has no status, and is taken at its word.
fn has_its_pods(workload: &Workload) -> bool {
    let status = &workload.status;
    let is_rolled_out =
        workload.is_observed() && status.updated_replicas >= status.desired_number_scheduled;
    (is_rolled_out || status.observed_generation == 0)
        && workload.inactive_reason(&workload.pod_sets[0]).is_none()
        && workload.pod().node_name.is_empty()
}

/// A DaemonSet's pod that has not got its node.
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
        let node = spec
            .node_terms()?
            .first()?
            .match_fields
            .first()?
            .values
            .first()?;
        spec.node_name.is_empty().then(|| UnplacedDaemon {
            daemon_set: owner.name.clone(),
            node: node.clone(),
        })
    }
}
