//! What a check is: its name, what it reads and runs on, and how the judge treats its findings.

use super::finding::Finding;
use super::inputs::Case;
use super::inputs::gang::GangCase;
use super::inputs::object::JudgedObject;
use super::nodes::growth;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::{WatchedKind, watched};
use crate::policy::Action;

#[derive(Debug)]
pub struct Check {
    pub name: &'static str,
    /// What happens to a proved finding unless the policy says otherwise.
    pub default: Action,
    /// The kinds that the check reads. While one of them is stale, the check only warns.
    pub needs: &'static [WatchedKind],
    /// Empty if only `plimsoll check` makes its findings, by other means.
    pub runs_on: &'static [RunsOn],
    pub traits: &'static [Trait],
}

/// What a check is given, with the function that adds its findings.
#[derive(Debug)]
pub enum RunsOn {
    /// Each pod set of a workload.
    PodSet(fn(&Case<'_>, &mut Vec<Finding>)),
    /// All the pod sets of a gang together, such as a RayCluster's head and workers.
    Gang(fn(&GangCase<'_>, &mut Vec<Finding>)),
    /// The object as a whole, even in an update that leaves its pods as they are.
    Object(fn(&JudgedObject<'_>, &mut Vec<Finding>)),
}

/// A way in which the judge treats the findings of some checks differently.
#[derive(Debug, PartialEq)]
pub enum Trait {
    /// A pod that runs today can fail the check, because the cluster has changed around it. An
    /// update that stops such a pod first is denied even though its template is no worse.
    DependsOnCluster,
    /// Resizing the pod, as a VerticalPodAutoscaler does, would not change the finding.
    IgnoresRequests,
    /// The check enforces a LimitRange, which the same release may be about to change.
    EnforcesLimitRanges,
    /// The mistake is denied even if something may change the pod later.
    NeverDoubted,
    /// An update is no worse if it requests no more than the old pod did, of any resource.
    ComparesRequests,
    /// The finding stays proved for a DaemonSet that has no node, and so makes no pod.
    HoldsWithoutPods,
    /// The same apply often changes what the check reads a moment earlier, so even a warning waits for fresh data.
    RereadsBeforeWarning,
}

impl PartialEq for Check {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Check {
    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    /// Every kind that the check reads. A check that reads Nodes also reads the autoscalers' objects.
    pub fn kinds(&self) -> impl Iterator<Item = WatchedKind> {
        let needs_nodes = self.needs.contains(&watched::<Nodes>());
        let of_growth = growth::NEEDS.into_iter().filter(move |_| needs_nodes);
        self.needs.iter().copied().chain(of_growth)
    }
}

/// A finding, with the check that made it.
#[derive(Clone, Debug)]
pub struct Found {
    pub check: &'static Check,
    pub finding: Finding,
}

impl Check {
    /// Labels findings as this check's.
    pub(super) fn found(&'static self, findings: impl IntoIterator<Item = Finding>) -> Vec<Found> {
        let found = |finding| Found {
            check: self,
            finding,
        };
        findings.into_iter().map(found).collect()
    }
}

impl Found {
    /// The kinds whose stores must be up to date for the finding to be right.
    pub fn depends_on(&self) -> impl Iterator<Item = WatchedKind> {
        let of_check = self.check.kinds().filter(|_| !self.finding.ceiling);
        let of_defaults = self.finding.uses_defaults.then(watched::<LimitRanges>);
        of_check.chain(of_defaults)
    }

    /// Whether both are about the same thing, such as the same line of the same quota.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.check == other.check && self.finding.key == other.finding.key
    }
}
