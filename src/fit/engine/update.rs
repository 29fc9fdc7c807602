//! Comparing a finding with the workload as it was before an update.

use crate::fit::definition::{Found, Trait};
use crate::model::resources::demand::Footprint;
use crate::model::workload::{PodSet, Workload};

/// A pod set or a gang as it was before the update.
#[derive(Default)]
pub struct Before {
    pub pod: Footprint,
    pub found: Vec<Found>,
    pub had_fewer_pods: bool,
    /// Set if the update stops working pods before it has their replacements.
    pub at_stake: Option<Working>,
}

/// How many of the old pods are available.
#[derive(Clone, Copy, PartialEq)]
pub enum Working {
    SomePods,
    /// At least as many as the update asks for.
    AllPods,
}

impl Working {
    /// `None` if no pod works. Also `None` if a rollout is already stuck, since a second one stops no more pods.
    pub fn of(old: &Workload, new: &PodSet) -> Option<Self> {
        let status = &old.status;
        let is_serving =
            status.available_replicas > 0 && status.updated_replicas >= status.replicas;
        is_serving.then_some(if status.available_replicas >= new.count {
            Self::AllPods
        } else {
            Self::SomePods
        })
    }
}

impl Before {
    /// Whether, because of this finding, fewer pods will work after the update than before it.
    pub fn loses_pods_to(&self, Found { check, finding }: &Found) -> bool {
        let is_lost = |working| working == Working::AllPods || !finding.spares_some_pods();
        finding.proved && check.has(Trait::DependsOnCluster) && self.at_stake.is_some_and(is_lost)
    }

    /// Whether the same finding was proved before the update, and was at least as bad.
    pub fn was_no_better(&self, found: &Found) -> bool {
        let covers = |old: &Found| {
            let was = if found.check.has(Trait::ComparesRequests) {
                &self.pod.requests
            } else {
                &old.finding.measure
            };
            let mut measures = found.finding.measure.iter();
            old.finding.proved
                && old.is_same_as(found)
                && measures.all(|(what, now)| *now <= was.of(what))
        };
        (!self.had_fewer_pods || found.finding.is_about_all_pods()) && self.found.iter().any(covers)
    }
}
