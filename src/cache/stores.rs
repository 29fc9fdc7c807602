//! A set of stores, one for each kind, looked up by the kind's type.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::RwLock;
use tokio::sync::Notify;

use super::api_server::ApiServer;
use super::gaps::Gap;
use super::health::Health;
use super::kind::{Resource, Watched};
use super::share::Shares;
use super::store::{Store, StoreWriter};

/// A `Watched` kind as a value, so that a reader can list the kinds that it needs.
#[derive(Clone, Copy, Debug)]
pub struct WatchedKind {
    pub id: TypeId,
    pub resource: &'static Resource,
    new_store: fn(Arc<Shares>) -> Arc<dyn StoreWriter>,
}

pub const fn watched<K: Watched>() -> WatchedKind {
    WatchedKind {
        id: TypeId::of::<K>(),
        resource: &K::RESOURCE,
        new_store: |shares| Arc::new(Store::<K>::new(shares)),
    }
}

impl PartialEq for WatchedKind {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

#[derive(Clone, Default)]
pub struct Stores {
    pub all: Vec<(WatchedKind, Arc<dyn StoreWriter>)>,
    pub server: Arc<RwLock<ApiServer>>,
}

impl Stores {
    pub fn new(kinds: impl IntoIterator<Item = WatchedKind>) -> Self {
        Self::sharing(Shares::default(), kinds)
    }

    pub fn sharing(shares: Shares, kinds: impl IntoIterator<Item = WatchedKind>) -> Self {
        let (mut stores, shares) = (Self::default(), Arc::new(shares));
        for kind in kinds {
            if stores.find(kind).is_none() {
                stores.all.push((kind, (kind.new_store)(shares.clone())));
            }
        }
        stores
    }

    /// Adds the stores of `base`, which are used only for the kinds that `self` lacks.
    pub fn over(mut self, base: &Self) -> Self {
        self.all.extend(base.all.iter().cloned());
        self.server = base.server.clone();
        self
    }

    /// Copies of the stores of these kinds, in which a change can be tried out.
    pub fn copy(&self, kinds: impl IntoIterator<Item = WatchedKind>) -> Self {
        let copy = |kind| Some((kind, self.find(kind)?.copy()));
        Self {
            all: kinds.into_iter().filter_map(copy).collect(),
            server: self.server.clone(),
        }
    }

    pub fn find(&self, wanted: WatchedKind) -> Option<&dyn StoreWriter> {
        let (_, store) = self.all.iter().find(|(kind, _)| *kind == wanted)?;
        Some(&**store)
    }

    /// # Panics
    /// If no reader listed the kind as needed. Any test of that reader shows the omission.
    pub fn get<K: Watched>(&self) -> &Store<K> {
        let store = self
            .find(watched::<K>())
            .and_then(|store| (store as &dyn Any).downcast_ref());
        store.unwrap_or_else(|| panic!("{} are read, and not listed as needed", K::RESOURCE))
    }

    pub fn health_of(&self, kind: WatchedKind) -> Health {
        self.find(kind).map(StoreWriter::health).unwrap_or_default()
    }

    pub fn healths(&self) -> impl Iterator<Item = (WatchedKind, Health)> {
        self.all.iter().map(|(kind, store)| (*kind, store.health()))
    }

    pub fn is_complete(&self, kind: WatchedKind) -> bool {
        self.find(kind).is_some_and(StoreWriter::is_complete)
    }

    pub fn gap_in(&self, kind: WatchedKind, namespace: &str) -> Option<Gap> {
        self.find(kind)?.gap_in(namespace)
    }

    /// Whether an object of the namespace, of any kind, has been dropped for its size.
    pub fn has_dropped(&self, namespace: &str) -> bool {
        let mut stores = self.all.iter();
        stores.any(|(_, store)| store.gap_in(namespace) == Some(Gap::Dropped))
    }

    /// The kinds that are stale, unavailable, or have an object that cannot be read.
    pub fn failing(&self, now: Instant) -> impl Iterator<Item = WatchedKind> {
        self.all
            .iter()
            .filter(move |(_, store)| !store.health().is_current(now) || store.unreadable() > 0)
            .map(|(kind, _)| *kind)
    }

    /// Notifies `indexer` of each change to one of `kinds` that affects the index.
    pub fn wake_on(&self, kinds: impl IntoIterator<Item = WatchedKind>, indexer: &Arc<Notify>) {
        for store in kinds.into_iter().filter_map(|kind| self.find(kind)) {
            store.set_indexer(indexer.clone());
        }
    }
}
