//! Saves memory by keeping one copy of a value that many rows have in common.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

pub struct Interner<T: ?Sized> {
    values: HashSet<Arc<T>>,
    /// At this size, the values that nothing else holds are dropped.
    sweep_at: usize,
}

impl<T: Hash + Eq + ?Sized> Interner<T> {
    pub fn new() -> Mutex<Self> {
        Mutex::new(Self {
            values: HashSet::new(),
            sweep_at: 0,
        })
    }

    /// Points `value` at the shared copy, or makes it the shared copy.
    pub fn share(&mut self, value: &mut Arc<T>) {
        if let Some(known) = self.values.get(value) {
            *value = known.clone();
            return;
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() * 3 / 2 + 256;
        }
        self.values.insert(value.clone());
    }
}
