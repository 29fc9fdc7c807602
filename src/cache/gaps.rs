//! Tracks the objects that exist but were not stored. While a namespace has such a gap, a missing row does not prove
//! that an object is missing.

use std::collections::BTreeMap;

use crate::model::Str;

/// Further gaps in a namespace share one unnamed entry, which only the next full list can clear.
const MAX_NAMED_GAPS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    Unreadable,
    /// The object is too large, or its namespace has used up its share of memory.
    Dropped,
}

/// By namespace and name, with the number of the listing during which each was last seen.
#[derive(Clone, Default)]
pub struct Gaps(BTreeMap<Str, BTreeMap<Str, (u32, Gap)>>);

impl Gaps {
    /// Records the object's gap, or clears it with `None`. Returns whether anything changed.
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
        let is_named = names.len() < MAX_NAMED_GAPS || names.contains_key(name);
        let before = names.insert(if is_named { name } else { "" }.into(), (listing, gap));
        before.is_none_or(|(_, before)| before != gap)
    }

    /// Clears the gaps that this listing has not seen. Returns whether there were any.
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

    /// Any one gap in the namespace.
    pub fn within(&self, namespace: &str) -> Option<Gap> {
        self.0.get(namespace)?.values().next().map(|(_, gap)| *gap)
    }
}
