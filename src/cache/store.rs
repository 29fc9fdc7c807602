//! The rows of one kind. Anyone may read them; only this folder writes.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::Notify;

use super::health::Health;
use super::kind::Watched;
use crate::model::Str;

/// Namespace and name.
pub type Key = (Str, Str);
type Row<K> = Arc<<K as Watched>::Row>;
/// Told of the row before and after each change.
type Listener<K> = Box<dyn Fn(Option<&Row<K>>, Option<&Row<K>>) + Send + Sync>;

pub struct Store<K: Watched> {
    contents: RwLock<Contents<K>>,
    health: Mutex<Health>,
    listeners: RwLock<Vec<Listener<K>>>,
    indexer: Mutex<Option<Arc<Notify>>>,
}

/// Both maps are by `joined` key, and hold the number of the listing during which each was last seen.
struct Contents<K: Watched> {
    rows: BTreeMap<Str, (u32, Row<K>)>,
    unreadable: BTreeMap<Str, u32>,
    listing: u32,
}

/// One string takes less room than two, and sorts as the pair does.
fn joined(namespace: &str, name: &str) -> Str {
    let mut key = Str::with_capacity(namespace.len() + 1 + name.len());
    key.extend([namespace, "\0", name]);
    key
}

impl<K: Watched> Store<K> {
    pub(super) fn new() -> Self {
        let contents = Contents {
            rows: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            listing: 0,
        };
        Self {
            contents: RwLock::new(contents),
            health: Mutex::default(),
            listeners: RwLock::default(),
            indexer: Mutex::default(),
        }
    }

    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }

    /// Whether every object has been read, so that a row's absence means something.
    pub fn is_complete(&self) -> bool {
        self.health.lock().is_known() && self.contents.read().unreadable.is_empty()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Row<K>> {
        self.contents
            .read()
            .rows
            .get(&joined(namespace, name))
            .map(|(_, row)| row.clone())
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Row<K>> {
        self.select(namespace, |_, row| row.clone())
    }

    pub fn select<U>(&self, namespace: &str, pick: impl Fn(&str, &Row<K>) -> U) -> Vec<U> {
        let (contents, prefix) = (self.contents.read(), joined(namespace, ""));
        let onwards = contents.rows.range::<Str, _>(&prefix..);
        onwards
            .map_while(|(key, (_, row))| Some(pick(key.strip_prefix(prefix.as_str())?, row)))
            .collect()
    }

    pub fn all(&self) -> Vec<Row<K>> {
        self.filter(|_| true)
    }

    pub fn filter(&self, keep: impl Fn(&K::Row) -> bool) -> Vec<Row<K>> {
        let contents = self.contents.read();
        contents
            .rows
            .values()
            .map(|(_, row)| row)
            .filter(|row| keep(row))
            .cloned()
            .collect()
    }

    /// To be called before the store is filled.
    pub fn listen(
        &self,
        listener: impl Fn(Option<&Row<K>>, Option<&Row<K>>) + Send + Sync + 'static,
    ) {
        self.listeners.write().push(Box::new(listener));
    }

    fn wake_indexer(&self) {
        if let Some(indexer) = &*self.indexer.lock() {
            indexer.notify_one();
        }
    }

    fn set(&self, key: Str, row: Option<K::Row>, is_unreadable: bool) {
        // Parsing leaves spare room in every list, and a copy has none.
        let new = row.as_ref().map(|row| Arc::new(row.clone()));
        let mut contents = self.contents.write();
        let listing = contents.listing;
        let was_unreadable = contents.unreadable.remove(&key).is_some();
        if is_unreadable {
            contents.unreadable.insert(key.clone(), listing);
        }
        let old = match (contents.rows.get_mut(&key), &new) {
            (Some((seen, old)), Some(new)) if old == new => return *seen = listing,
            (_, Some(new)) => contents.rows.insert(key, (listing, new.clone())),
            (_, None) => contents.rows.remove(&key),
        };
        drop(contents);
        let old = old.map(|(_, row)| row);
        let is_news = match (&old, &new) {
            (Some(old), Some(new)) => K::is_news(old, new),
            (None, None) if was_unreadable == is_unreadable => return,
            _ => true,
        };
        for listener in self.listeners.read().iter() {
            listener(old.as_ref(), new.as_ref());
        }
        if is_news {
            self.wake_indexer();
        }
    }
}

/// The writing side of a store, whatever its kind.
pub(super) trait StoreWriter: Any + Send + Sync {
    /// An object that cannot be read loses its row, and leaves the store incomplete.
    fn put(&self, key: &Key, json: &str) -> serde_json::Result<()>;
    /// Like `put`, with the path of a mistake. Nothing changes if there is one.
    fn put_value(
        &self,
        key: &Key,
        object: &Value,
    ) -> Result<(), serde_path_to_error::Error<serde_json::Error>>;
    fn remove(&self, key: &Key);
    fn begin_listing(&self);
    /// Removes what has not been put since `begin_listing`.
    fn end_listing(&self);
    fn health(&self) -> Health;
    fn set_health(&self, health: Health);
    fn unreadable(&self) -> usize;
    fn set_indexer(&self, indexer: Arc<Notify>);
}

impl<K: Watched> StoreWriter for Store<K> {
    fn put(&self, (namespace, name): &Key, json: &str) -> serde_json::Result<()> {
        let key = joined(namespace, name);
        let parsed =
            serde_json::from_str(json).inspect_err(|_| self.set(key.clone(), None, true))?;
        self.set(key, K::trim(parsed), false);
        Ok(())
    }

    fn put_value(
        &self,
        (namespace, name): &Key,
        object: &Value,
    ) -> Result<(), serde_path_to_error::Error<serde_json::Error>> {
        let row = K::trim(serde_path_to_error::deserialize(object)?);
        self.set(joined(namespace, name), row, false);
        Ok(())
    }

    fn remove(&self, (namespace, name): &Key) {
        self.set(joined(namespace, name), None, false);
    }

    fn begin_listing(&self) {
        self.contents.write().listing += 1;
    }

    fn end_listing(&self) {
        let gone: Vec<Str> = {
            let contents = self.contents.read();
            let seen = contents
                .rows
                .iter()
                .map(|(key, (seen, _))| (key, seen))
                .chain(&contents.unreadable);
            seen.filter(|(_, seen)| **seen != contents.listing)
                .map(|(key, _)| key.clone())
                .collect()
        };
        for key in gone {
            self.set(key, None, false);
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
        self.contents.read().unreadable.len()
    }

    fn set_indexer(&self, indexer: Arc<Notify>) {
        *self.indexer.lock() = Some(indexer);
    }
}
