//! The rows of a store, sorted by namespace and name. A store can hold 150,000 rows, so each namespace has a plain
//! list, which takes less than half the memory of a tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::kind::Watched;
use crate::model::Str;

pub(super) struct Kept<K: Watched> {
    /// `None` if the row holds the name.
    name: Option<Box<str>>,
    /// The number of the last listing that included the object.
    pub seen: u32,
    pub weight: u32,
    pub row: Arc<K::Row>,
}

impl<K: Watched> Kept<K> {
    pub fn new(name: &str, row: Arc<K::Row>, seen: u32, weight: u32) -> Self {
        Self {
            name: (K::name(&row) != name).then(|| name.into()),
            seen,
            weight,
            row,
        }
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_else(|| K::name(&self.row))
    }
}

pub(super) struct Rows<K: Watched>(BTreeMap<Str, Vec<Kept<K>>>);

fn position<K: Watched>(list: &[Kept<K>], name: &str) -> Result<usize, usize> {
    list.binary_search_by(|kept| kept.name().cmp(name))
}

impl<K: Watched> Rows<K> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn within(&self, namespace: &str) -> &[Kept<K>] {
        self.0.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Kept<K>> {
        let list = self.within(namespace);
        position(list, name).ok().map(|at| &list[at])
    }

    /// Every row, with its namespace.
    pub fn iter(&self) -> impl Iterator<Item = (&Str, &Kept<K>)> {
        let lists = self.0.iter();
        lists.flat_map(|(namespace, list)| list.iter().map(move |kept| (namespace, kept)))
    }

    pub fn insert(&mut self, namespace: &str, kept: Kept<K>) {
        let list = self.0.entry(namespace.into()).or_default();
        match position(list, kept.name()) {
            Ok(at) => list[at] = kept,
            Err(at) => {
                if list.len() == list.capacity() {
                    // Left alone, a full list would double.
                    list.reserve_exact(list.len() / 4 + 1);
                }
                list.insert(at, kept);
            }
        }
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        let Some(list) = self.0.get_mut(namespace) else {
            return;
        };
        if let Ok(at) = position(list, name) {
            list.remove(at);
        }
        if list.is_empty() {
            self.0.remove(namespace);
        } else if list.len() < list.capacity() / 2 {
            list.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::kinds::workloads::pods::Pods;
    use crate::model::k8s::pod::{Pod, PodObject};

    #[test]
    fn rows_behave_as_a_sorted_map_whether_or_not_they_hold_their_name() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut rows, mut expected) = (Rows::<Pods>::new(), BTreeMap::new());
        for step in 0..3000 {
            let (namespace, name) = (
                ["", "a", "a-b"][random.usize(..3)],
                random.u8(..20).to_string(),
            );
            if random.bool() {
                let pod = Pod {
                    name: if random.bool() { &name } else { "other" }.into(),
                    ..Pod::from(PodObject::default())
                };
                rows.insert(namespace, Kept::new(&name, Arc::new(pod), step, 0));
                expected.insert((namespace, name.clone()), step);
            } else {
                rows.remove(namespace, &name);
                expected.remove(&(namespace, name.clone()));
            }
            let found = rows.get(namespace, &name).map(|kept| &kept.seen);
            assert_eq!(found, expected.get(&(namespace, name)));
            let all = rows
                .iter()
                .map(|(namespace, kept)| ((namespace.as_str(), kept.name().to_owned()), kept.seen));
            assert_eq!(Vec::from_iter(all), Vec::from_iter(expected.clone()));
        }
    }
}
