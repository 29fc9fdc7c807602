//! What a check is.

use super::finding::Finding;
use super::inputs::Case;
use super::nodes::growth;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::{WatchedKind, watched};
use crate::policy::Action;

#[derive(Debug)]
pub struct Check {
    pub name: &'static str,
    /// What becomes of a proved finding unless the policy says otherwise.
    pub default: Action,
    /// They are watched for it, and its denials are excused while one is stale or cannot be confirmed.
    pub needs: &'static [WatchedKind],
    pub find: fn(&Case<'_>, &mut Vec<Finding>),
}

impl PartialEq for Check {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Check {
    /// One whose findings are not made from a pod set and the stores.
    pub const fn found_elsewhere(name: &'static str, default: Action) -> Self {
        Self {
            name,
            default,
            needs: &[],
            find: |_, _| {},
        }
    }
    /// Its `needs`. Needing nodes is needing all that may add some.
    pub fn kinds(&self) -> impl Iterator<Item = WatchedKind> {
        let needs_nodes = self.needs.contains(&watched::<Nodes>());
        self.needs
            .iter()
            .copied()
            .chain(growth::NEEDS.into_iter().filter(move |_| needs_nodes))
    }
}

#[derive(Clone, Debug)]
pub struct Found {
    pub check: &'static Check,
    pub finding: Finding,
}

impl Found {
    /// The kinds that have to be right for the finding to be.
    pub fn rests_on(&self) -> impl Iterator<Item = WatchedKind> {
        let of_check = self.check.kinds().filter(|_| !self.finding.ceiling);
        of_check.chain(
            self.finding
                .uses_defaults
                .then_some(watched::<LimitRanges>()),
        )
    }
}
