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

/// One string takes less room than two, and sorts as the pair does.
fn joined(namespace: &str, name: &str) -> Str {
    let mut key = Str::with_capacity(namespace.len() + 1 + name.len());
    key.extend([namespace, "\0", name]);
    key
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
    /// By `joined` key, each with the number of the list during which it was last put.
    rows: RwLock<BTreeMap<Str, (u32, Arc<T>)>>,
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
        self.rows
            .read()
            .get(&joined(namespace, name))
            .map(|(_, row)| row.clone())
    }

    pub fn named_in(&self, namespace: &str) -> Vec<(Str, Arc<T>)> {
        self.select(namespace, |name, row| (name.into(), row.clone()))
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<T>> {
        self.select(namespace, |_, row| row.clone())
    }

    fn select<U>(&self, namespace: &str, pick: impl Fn(&str, &Arc<T>) -> U) -> Vec<U> {
        let (rows, prefix) = (self.rows.read(), joined(namespace, ""));
        let onwards = rows.range::<Str, _>(&prefix..);
        onwards
            .map_while(|(key, (_, row))| Some(pick(key.strip_prefix(prefix.as_str())?, row)))
            .collect()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.filter(|_| true)
    }

    pub fn filter(&self, keep: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        self.rows
            .read()
            .values()
            .filter(|(_, row)| keep(row))
            .map(|(_, row)| row.clone())
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.read().is_empty()
    }

    fn drop_row(&self, key: &Str) {
        let removed = self.rows.write().remove(key);
        if let Some((_, old)) = removed {
            (self.listener)(Some(&old), None);
        }
    }
}

impl<T: Clone + PartialEq + Send + Sync> Sink for Table<T> {
    fn put(&self, key: Key, json: &str) -> serde_json::Result<()> {
        let row = match (self.parse)(json) {
            Ok(Some(row)) => row,
            other => {
                self.remove(&key);
                return other.map(drop);
            }
        };
        let (key, list) = (joined(&key.0, &key.1), self.list.load(Ordering::Relaxed));
        if let Some((seen, _)) = self
            .rows
            .write()
            .get_mut(&key)
            .filter(|(_, old)| **old == row)
        {
            *seen = list;
            return Ok(());
        }
        // Parsing leaves spare room in every list, and a copy has none.
        let new = Arc::new(row.clone());
        let old = self
            .rows
            .write()
            .insert(key, (list, new.clone()))
            .map(|(_, old)| old);
        (self.listener)(old.as_ref(), Some(&new));
        Ok(())
    }

    fn remove(&self, (namespace, name): &Key) {
        self.drop_row(&joined(namespace, name));
    }

    fn begin_list(&self) {
        self.list.fetch_add(1, Ordering::Relaxed);
    }

    fn end_list(&self) {
        let list = self.list.load(Ordering::Relaxed);
        let gone: Vec<Str> = self
            .rows
            .read()
            .iter()
            .filter(|(_, (seen, _))| *seen != list)
            .map(|(key, _)| key.clone())
            .collect();
        gone.iter().for_each(|key| self.drop_row(key));
    }

    fn health(&self) -> &Health {
        &self.health
    }
}
