//! The RayClusters on which a RayJob is running. Their pods look like those of any other RayCluster.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RayJob {
    status: RayJobStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RayJobStatus {
    job_deployment_status: Str,
    ray_cluster_name: Str,
}

pub struct RayJobs;

impl Watched for RayJobs {
    const RESOURCE: Resource =
        Resource::new("ray.io/v1", "RayJob", "rayjobs", Scope::WorkloadNamespace).discovered();
    type Object = RayJob;
    /// The RayCluster's name.
    type Row = Str;

    fn trim(RayJob { status }: RayJob) -> Option<Str> {
        let is_running = matches!(
            status.job_deployment_status.as_str(),
            "Initializing" | "Waiting" | "Running"
        );
        is_running.then_some(status.ray_cluster_name)
    }
}
