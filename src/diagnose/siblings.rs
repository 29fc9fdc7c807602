//! Another workload of the namespace, which may fix a problem by starting or by stopping.

use jiff::Timestamp;

use crate::model::k8s::meta::Reference;

#[derive(Clone, Debug)]
pub struct Sibling {
    pub reference: Reference,
    /// When its current revision was deployed, or `None` for a CronJob's Job.
    pub deployed: Option<Timestamp>,
    /// The workload is starting or running to completion, and is not failing.
    pub is_at_work: bool,
    /// Its pods will finish, and so free their resources.
    pub runs_to_completion: bool,
    pub has_leaving_pods: bool,
    /// Its rollout has made more pods than it will keep.
    pub has_surge_pods: bool,
    /// When it came up or completed.
    pub done_at: Option<Timestamp>,
}

/// Whether a rollout that began at `other` may belong to the deploy that `began`. The range is wide because tools
/// wait between the steps of a deploy.
pub fn is_same_deploy(began: Timestamp, other: Timestamp) -> bool {
    (-60..=300).contains(&(other.as_second() - began.as_second()))
}

impl Sibling {
    pub fn is_of_deploy(&self, began: Timestamp) -> bool {
        self.deployed.is_some_and(|own| is_same_deploy(began, own))
    }

    pub fn gives_room(&self) -> bool {
        self.has_leaving_pods || self.has_surge_pods || (self.is_at_work && self.runs_to_completion)
    }
}
