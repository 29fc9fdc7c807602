//! The objects of one resource, each cut down to a row as it arrives.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::RwLock;
use serde::Deserialize;

use super::feed::Health;
use crate::model::Str;

/// Namespace and name.
pub type Key = (Str, Str);

/// `None` leaves the object out.
pub type Parse<T> = Box<dyn Fn(&str) -> serde_json::Result<Option<T>> + Send + Sync>;
/// Told of the row before and after each change.
pub type Listener<T> = Box<dyn Fn(Option<&Arc<T>>, Option<&Arc<T>>) + Send + Sync>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub namespace: Str,
    pub name: Str,
    pub resource_version: Str,
}

impl Identity {
    pub fn of(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            #[serde(default)]
            metadata: Identity,
        }
        serde_json::from_str(json).map(|object: Object| object.metadata)
    }

    pub fn key(&self) -> Key {
        (self.namespace.clone(), self.name.clone())
    }
}

/// A table, whatever its rows.
pub trait Sink: Send + Sync {
    /// An object that cannot be read loses its row, so that no outdated one stays.
    fn put(&self, key: Key, json: &str) -> serde_json::Result<()>;
    fn remove(&self, key: &Key);
    fn begin_list(&self);
    /// Removes the rows that have not been put since `begin_list`.
    fn end_list(&self);
    fn health(&self) -> &Health;
}

pub struct Table<T> {
    /// Each with the number of the list during which it was last put.
    rows: RwLock<BTreeMap<Key, (u32, Arc<T>)>>,
    list: AtomicU32,
    parse: Parse<T>,
    listener: Listener<T>,
    pub health: Health,
}

impl<T> Table<T> {
    pub fn new(parse: Parse<T>, listener: Listener<T>) -> Arc<Self> {
        Arc::new(Self {
            rows: RwLock::default(),
            list: AtomicU32::new(0),
            parse,
            listener,
            health: Health::default(),
        })
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.rows.read().get(&(namespace.into(), name.into())).map(|(_, row)| row.clone())
    }

    pub fn named_in(&self, namespace: &str) -> Vec<(Str, Arc<T>)> {
        self.select(namespace, |name, row| (name.clone(), row.clone()))
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<T>> {
        self.select(namespace, |_, row| row.clone())
    }

    fn select<U>(&self, namespace: &str, pick: impl Fn(&Str, &Arc<T>) -> U) -> Vec<U> {
        let rows = self.rows.read();
        let within = rows
            .range((Str::from(namespace), Str::default())..)
            .take_while(|((found, _), _)| found == namespace);
        within.map(|((_, name), (_, row))| pick(name, row)).collect()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.filter(|_| true)
    }

    pub fn filter(&self, keep: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        self.rows.read().values().filter(|(_, row)| keep(row)).map(|(_, row)| row.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.read().is_empty()
    }
}

impl<T: PartialEq + Send + Sync> Sink for Table<T> {
    fn put(&self, key: Key, json: &str) -> serde_json::Result<()> {
        let row = match (self.parse)(json) {
            Ok(Some(row)) => row,
            other => {
                self.remove(&key);
                return other.map(drop);
            }
        };
        let list = self.list.load(Ordering::Relaxed);
        let mut rows = self.rows.write();
        if let Some((seen, _)) = rows.get_mut(&key).filter(|(_, old)| **old == row) {
            *seen = list;
            return Ok(());
        }
        let new = Arc::new(row);
        let old = rows.insert(key, (list, new.clone())).map(|(_, old)| old);
        drop(rows);
        (self.listener)(old.as_ref(), Some(&new));
        Ok(())
    }

    fn remove(&self, key: &Key) {
        let removed = self.rows.write().remove(key);
        if let Some((_, old)) = removed {
            (self.listener)(Some(&old), None);
        }
    }

    fn begin_list(&self) {
        self.list.fetch_add(1, Ordering::Relaxed);
    }

    fn end_list(&self) {
        let list = self.list.load(Ordering::Relaxed);
        let gone: Vec<Key> = self
            .rows
            .read()
            .iter()
            .filter(|(_, (seen, _))| *seen != list)
            .map(|(key, _)| key.clone())
            .collect();
        gone.iter().for_each(|key| self.remove(key));
    }

    fn health(&self) -> &Health {
        &self.health
    }
}
