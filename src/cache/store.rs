//! The rows of one kind. Readers use `Store`; the code that fills it uses `StoreWriter`.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::Notify;

use super::gaps::{Gap, Gaps};
use super::health::Health;
use super::kind::Watched;
use super::rows::{Kept, Rows};
use super::share::{self, Shares};
use crate::model::Str;
use crate::model::workload::limits::{self, TooLarge};

/// Namespace and name.
pub type Key = (Str, Str);
type Row<K> = Arc<<K as Watched>::Row>;
/// Is called with the key, the old row and the new row after each change.
type Listener<K> = Box<dyn Fn(&Key, Option<&Row<K>>, Option<&Row<K>>) + Send + Sync>;

pub struct Store<K: Watched> {
    contents: RwLock<Contents<K>>,
    health: Mutex<Health>,
    listeners: RwLock<Vec<Listener<K>>>,
    indexer: Mutex<Option<Arc<Notify>>>,
    shares: Arc<Shares>,
}

struct Contents<K: Watched> {
    rows: Rows<K>,
    gaps: Gaps,
    listing: u32,
}

/// Why an object has no row.
#[derive(Debug, thiserror::Error)]
pub enum NotKept {
    #[error("it cannot be read: {0}")]
    Unreadable(serde_json::Error),
    #[error(transparent)]
    TooLarge(TooLarge),
    #[error("it is too large to keep, or its namespace has used up its share of memory")]
    NoRoom,
}

impl<K: Watched> Store<K> {
    pub(super) fn new(shares: Arc<Shares>) -> Self {
        let contents = Contents {
            rows: Rows::new(),
            gaps: Gaps::default(),
            listing: 0,
        };
        Self {
            contents: RwLock::new(contents),
            health: Mutex::default(),
            listeners: RwLock::default(),
            indexer: Mutex::default(),
            shares,
        }
    }

    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }

    /// Whether every object has been stored, so that a missing row proves a missing object.
    pub fn is_complete(&self) -> bool {
        self.health.lock().is_known() && self.contents.read().gaps.is_empty()
    }

    /// Like `is_complete`, for one namespace. Pass `""` for a cluster-scoped kind.
    pub fn is_complete_in(&self, namespace: &str) -> bool {
        self.health.lock().is_known() && self.gap_in(namespace).is_none()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Row<K>> {
        self.contents
            .read()
            .rows
            .get(namespace, name)
            .map(|kept| kept.row.clone())
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Row<K>> {
        self.select(namespace, |_, row| row.clone())
    }

    pub fn select<U>(&self, namespace: &str, pick: impl Fn(&str, &Row<K>) -> U) -> Vec<U> {
        let mut picked = Vec::new();
        self.for_each_in(namespace, |name, row| picked.push(pick(name, row)));
        picked
    }

    /// `visit` is given each name and row, while the store is locked.
    pub fn for_each_in(&self, namespace: &str, mut visit: impl FnMut(&str, &Row<K>)) {
        for kept in self.contents.read().rows.within(namespace) {
            visit(kept.name(), &kept.row);
        }
    }

    pub fn all(&self) -> Vec<Row<K>> {
        self.filter(|_| true)
    }

    pub fn filter(&self, keep: impl Fn(&K::Row) -> bool) -> Vec<Row<K>> {
        let contents = self.contents.read();
        let rows = contents.rows.iter().map(|(_, kept)| &kept.row);
        rows.filter(|row| keep(row)).cloned().collect()
    }

    /// The namespaces that have a row for which `is_wanted` is true.
    pub fn namespaces_with(&self, is_wanted: impl Fn(&K::Row) -> bool) -> BTreeSet<Str> {
        let contents = self.contents.read();
        let wanted = contents
            .rows
            .iter()
            .filter(|(_, kept)| is_wanted(&kept.row));
        wanted.map(|(namespace, _)| namespace.clone()).collect()
    }

    /// Adds a listener. Call this before the store is filled, since existing rows are not replayed.
    pub fn listen(
        &self,
        listener: impl Fn(Option<&Row<K>>, Option<&Row<K>>) + Send + Sync + 'static,
    ) {
        self.listen_with_key(move |_, old, new| listener(old, new));
    }

    pub fn listen_with_key(
        &self,
        listener: impl Fn(&Key, Option<&Row<K>>, Option<&Row<K>>) + Send + Sync + 'static,
    ) {
        self.listeners.write().push(Box::new(listener));
    }

    fn wake_indexer(&self) {
        if let Some(indexer) = &*self.indexer.lock() {
            indexer.notify_one();
        }
    }

    /// Replaces an object's row; `Ok(None)` removes it. Returns false if the object was dropped for its size.
    fn set(&self, object @ (namespace, name): &Key, row: Result<Option<K::Row>, Gap>) -> bool {
        let weighed = row.and_then(|row| row.as_ref().map(Self::weighed).transpose());
        let mut contents = self.contents.write();
        let (seen, old) = (contents.listing, contents.rows.get(namespace, name));
        let (old_weight, old) = old.map_or((0, None), |old| (old.weight, Some(old.row.clone())));
        let weight = weighed.iter().flatten().map(|(weight, _)| weight).sum();
        let has_room = self.shares.exchange(namespace, old_weight, weight);
        let weighed = if has_room { weighed } else { Err(Gap::Dropped) };
        let gap = weighed.as_ref().err().copied();
        let mut affects_index = contents.gaps.set(namespace, name, gap, seen);

        let mut new = weighed.ok().flatten().map(|(_, row)| row);
        let is_same = old == new;
        if is_same {
            // Listeners identify a row by its address, so an unchanged row keeps its allocation.
            new.clone_from(&old);
        }
        match new.clone() {
            Some(row) => contents
                .rows
                .insert(namespace, Kept::new(name, row, seen, weight)),
            None => contents.rows.remove(namespace, name),
        }
        drop(contents);

        if !is_same {
            for listener in self.listeners.read().iter() {
                listener(object, old.as_ref(), new.as_ref());
            }
            affects_index |= old
                .zip(new)
                .is_none_or(|(old, new)| K::affects_index(&old, &new));
        }
        if affects_index {
            self.wake_indexer();
        }
        gap != Some(Gap::Dropped)
    }

    fn weighed(row: &K::Row) -> Result<(u32, Row<K>), Gap> {
        let weight = if K::RESOURCE.is_made_by_tenants() {
            share::weigh(row)
        } else {
            Some(0)
        };
        // Parsing leaves spare capacity in every list, and cloning removes it.
        Ok((weight.ok_or(Gap::Dropped)?, Arc::new(row.clone())))
    }
}

/// The writing side of a store, whatever its kind.
pub trait StoreWriter: Any + Send + Sync {
    /// Parses and stores an object. If it cannot be kept, its old row is removed and a gap is recorded.
    fn put(&self, key: &Key, json: &str) -> Result<(), NotKept>;
    /// Like `put`, but a parse error names the field and leaves the store unchanged.
    fn put_value(
        &self,
        key: &Key,
        object: &Value,
    ) -> Result<(), serde_path_to_error::Error<serde_json::Error>>;
    fn remove(&self, key: &Key);
    fn has(&self, key: &Key) -> bool;
    /// A store with the same rows and health, which can be changed without affecting this one.
    fn copy(&self) -> Arc<dyn StoreWriter>;
    fn begin_listing(&self);
    /// Removes the objects that have not been put since `begin_listing`.
    fn end_listing(&self);
    fn health(&self) -> Health;
    fn set_health(&self, health: Health);
    fn unreadable(&self) -> usize;
    fn is_complete(&self) -> bool;
    fn gap_in(&self, namespace: &str) -> Option<Gap>;
    fn set_indexer(&self, indexer: Arc<Notify>);
    /// Adds a listener that needs only the key.
    fn on_change(&self, listener: Box<dyn Fn(&Key) + Send + Sync>);
}

impl<K: Watched> StoreWriter for Store<K> {
    fn put(&self, key: &Key, json: &str) -> Result<(), NotKept> {
        if let Err(excess) = limits::check_values(json) {
            self.set(key, Err(Gap::Dropped));
            return Err(NotKept::TooLarge(excess));
        }
        match serde_json::from_str(json) {
            Ok(parsed) => self
                .set(key, Ok(K::trim(parsed)))
                .then_some(())
                .ok_or(NotKept::NoRoom),
            Err(error) => {
                self.set(key, Err(Gap::Unreadable));
                Err(NotKept::Unreadable(error))
            }
        }
    }

    fn put_value(
        &self,
        key: &Key,
        object: &Value,
    ) -> Result<(), serde_path_to_error::Error<serde_json::Error>> {
        self.set(key, Ok(K::trim(serde_path_to_error::deserialize(object)?)));
        Ok(())
    }

    fn remove(&self, key: &Key) {
        self.set(key, Ok(None));
    }

    fn has(&self, (namespace, name): &Key) -> bool {
        self.get(namespace, name).is_some()
    }

    fn copy(&self) -> Arc<dyn StoreWriter> {
        let (copy, own) = (Self::new(Arc::default()), self.contents.read());
        let mut rows = Rows::new();
        for (namespace, kept) in own.rows.iter() {
            // The rows are shared, so they add no weight.
            rows.insert(
                namespace,
                Kept::new(kept.name(), kept.row.clone(), kept.seen, 0),
            );
        }
        *copy.contents.write() = Contents {
            rows,
            gaps: own.gaps.clone(),
            listing: own.listing,
        };
        copy.set_health(Store::health(self));
        Arc::new(copy)
    }

    fn begin_listing(&self) {
        self.contents.write().listing += 1;
    }

    fn end_listing(&self) {
        let mut contents = self.contents.write();
        let listing = contents.listing;
        let unseen = contents
            .rows
            .iter()
            .filter(|(_, kept)| kept.seen != listing);
        let gone: Vec<Key> = unseen
            .map(|(namespace, kept)| (namespace.clone(), kept.name().into()))
            .collect();
        let has_closed_gaps = contents.gaps.keep_only(listing);
        drop(contents);
        for key in gone {
            self.remove(&key);
        }
        if has_closed_gaps {
            self.wake_indexer();
        }
    }

    fn health(&self) -> Health {
        Store::health(self)
    }

    fn set_health(&self, health: Health) {
        let is_known = health.is_known();
        if std::mem::replace(&mut *self.health.lock(), health).is_known() != is_known {
            self.wake_indexer();
        }
    }

    fn unreadable(&self) -> usize {
        let contents = self.contents.read();
        contents.gaps.count(|gap| gap == Gap::Unreadable)
    }

    fn is_complete(&self) -> bool {
        Store::is_complete(self)
    }

    fn gap_in(&self, namespace: &str) -> Option<Gap> {
        self.contents.read().gaps.within(namespace)
    }

    fn set_indexer(&self, indexer: Arc<Notify>) {
        *self.indexer.lock() = Some(indexer);
    }

    fn on_change(&self, listener: Box<dyn Fn(&Key) + Send + Sync>) {
        self.listen_with_key(move |key, _, _| listener(key));
    }
}
