//! The objects that exist and have no row. While a namespace has one, absence from it proves nothing.

use std::collections::BTreeMap;

use crate::model::Str;

/// Past this many in a namespace the names are not kept, so only a new listing closes those gaps.
const MOST_NAMED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    Unreadable,
    /// It is over a limit, or its namespace has used up its share.
    Dropped,
}

/// By namespace and name, with the number of the listing during which each was last seen.
#[derive(Default)]
pub struct Gaps(BTreeMap<Str, BTreeMap<Str, (u32, Gap)>>);

impl Gaps {
    /// Tells whether that is a change.
    pub fn set(&mut self, namespace: &str, name: &str, gap: Option<Gap>, listing: u32) -> bool {
        let Some(gap) = gap else {
            let Some(names) = self.0.get_mut(namespace) else {
                return false;
            };
            let was_gap = names.remove(name).is_some();
            if names.is_empty() {
                self.0.remove(namespace);
            }
            return was_gap;
        };
        let names = self.0.entry(namespace.into()).or_default();
        let is_named = names.len() < MOST_NAMED || names.contains_key(name);
        let before = names.insert(if is_named { name } else { "" }.into(), (listing, gap));
        before.is_none_or(|(_, before)| before != gap)
    }

    /// Closes those that this listing has not shown, and tells whether there were any.
    pub fn keep_only(&mut self, listing: u32) -> bool {
        let before = self.count(|_| true);
        self.0.retain(|_, names| {
            names.retain(|_, (seen, _)| *seen == listing);
            !names.is_empty()
        });
        self.count(|_| true) < before
    }

    pub fn count(&self, is_wanted: impl Fn(Gap) -> bool) -> usize {
        let all = self.0.values().flat_map(BTreeMap::values);
        all.filter(|(_, gap)| is_wanted(*gap)).count()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One of the namespace's, if it has any.
    pub fn within(&self, namespace: &str) -> Option<Gap> {
        self.0.get(namespace)?.values().next().map(|(_, gap)| *gap)
    }
}
