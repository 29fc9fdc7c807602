//! A small sorted map. Labels and resource lists are short, and there are a great many of them.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::Str;
use super::quantity::Quantity;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Map<V>(Vec<(Str, V)>);

pub type Labels = Map<Str>;
pub type Resources = Map<Quantity>;

/// This annotation is a copy of the whole object. Plimsoll never reads it, so parsing drops it.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[cfg(test)]
thread_local! {
    /// Counts lookups, so that tests can measure work without timing it.
    pub static LOOKUPS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

impl<V> Map<V> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    fn find(&self, key: &str) -> Result<usize, usize> {
        #[cfg(test)]
        LOOKUPS.set(LOOKUPS.get() + 1);
        self.0.binary_search_by(|(k, _)| k.as_str().cmp(key))
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        self.find(key).ok().map(|at| &self.0[at].1)
    }

    pub fn has(&self, key: &str) -> bool {
        self.find(key).is_ok()
    }

    pub fn set(&mut self, key: &str, value: V) {
        match self.find(key) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (key.into(), value)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> + Clone {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Frees the spare capacity of a map that will be kept for long.
    pub fn trimmed(mut self) -> Self {
        self.0.shrink_to_fit();
        self
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &V) -> bool) {
        self.0.retain(|(key, value)| keep(key, value));
    }
}

impl Labels {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(Str::as_str)
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.text(key) == Some("true")
    }
}

impl Resources {
    /// The amount of a resource; zero if it is not listed.
    pub fn of(&self, resource: &str) -> Quantity {
        self.get(resource).copied().unwrap_or_default()
    }

    pub fn positive(&self) -> impl Iterator<Item = (&str, Quantity)> + Clone {
        self.iter()
            .map(|(name, amount)| (name, *amount))
            .filter(|(_, amount)| amount.is_positive())
    }

    /// For each entry of `other`, calls `combine` with this map's amount, if any, and the other amount.
    fn merge(&mut self, other: &Self, combine: fn(Option<Quantity>, Quantity) -> Quantity) {
        let mut missing = Vec::new();
        for (name, amount) in &other.0 {
            match self.find(name) {
                Ok(at) => self.0[at].1 = combine(Some(self.0[at].1), *amount),
                Err(_) => missing.push((name.clone(), combine(None, *amount))),
            }
        }
        if !missing.is_empty() {
            self.0.append(&mut missing);
            self.0.sort_by(|a, b| a.0.cmp(&b.0));
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.merge(other, |own, more| own.unwrap_or_default() + more);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.merge(other, |own, least| own.unwrap_or_default().max(least));
    }

    /// Copies the entries that this map lacks, and returns whether there were any.
    pub fn fill_from(&mut self, other: &Self) -> bool {
        let before = self.len();
        self.merge(other, Option::unwrap_or);
        self.len() > before
    }
}

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Str>, V> FromIterator<(K, V)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<(Str, V)> = entries
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Self(entries)
    }
}

impl<V: Serialize> Serialize for Map<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Map<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<V>(PhantomData<V>);
        impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
            type Value = Map<V>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Map<V>, A::Error> {
                let mut entries = Vec::new();
                while let Some(key) = access.next_key::<Str>()? {
                    if key == LAST_APPLIED {
                        access.next_value::<IgnoredAny>()?;
                    } else {
                        entries.push((key, access.next_value()?));
                    }
                }
                Ok(entries.into_iter().collect())
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}
