//! Another workload of the namespace, as something that may cure a failure by coming up or going away.

use jiff::Timestamp;

use crate::model::k8s::meta::Reference;

#[derive(Clone, Debug)]
pub struct Sibling {
    pub reference: Reference,
    /// When its present revision was deployed; `None` for a Job that a schedule made.
    pub deployed: Option<Timestamp>,
    /// Starting, or running towards its end, and not failing itself.
    pub is_at_work: bool,
    /// Its pods end by themselves, and so give back what they hold.
    pub runs_to_completion: bool,
    pub has_leaving_pods: bool,
    /// Its rollout has made more pods than it will keep.
    pub has_surge_pods: bool,
    /// When it came up or completed.
    pub done_at: Option<Timestamp>,
}

/// Whether a rollout at `other` may be part of a deploy that `began` then. Tools wait between the steps of one.
pub fn is_same_deploy(began: Timestamp, other: Timestamp) -> bool {
    (-60..=300).contains(&(other.as_second() - began.as_second()))
}

impl Sibling {
    /// Whether it is new or changed with a deploy that began then.
    pub fn is_of_deploy(&self, began: Timestamp) -> bool {
        self.deployed.is_some_and(|own| is_same_deploy(began, own))
    }

    pub fn gives_room(&self) -> bool {
        self.has_leaving_pods || self.has_surge_pods || (self.is_at_work && self.runs_to_completion)
    }
}
