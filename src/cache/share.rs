//! Limits the memory that one object, and one namespace, may take in the stores.

use std::collections::HashMap;
use std::fmt::{self, Debug, Write};

use parking_lot::Mutex;

use crate::model::Str;

const MAX_ROW_BYTES: usize = 512 << 10;
/// The bytes of a row's key and of its entry in the store's map.
const ROW_OVERHEAD: usize = 400;
const DEFAULT_SHARE: usize = 32 << 20;

/// Estimates a row's memory in bytes, erring on the high side. Returns `None` if the row is too large to keep.
///
/// The estimate adds up the pieces of the row's `Debug` output, at a word or more each, without building the text. A
/// derived `Debug` visits every string and list item, so the limit covers each field that is added later. A
/// hand-written count for each row type could miss one. Row types must therefore not hide fields from `Debug`.
pub fn weigh(row: &impl Debug) -> Option<u32> {
    struct Scale(usize);
    impl Write for Scale {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.0 += piece.len().max(size_of::<usize>());
            (self.0 <= MAX_ROW_BYTES).then_some(()).ok_or(fmt::Error)
        }
    }
    let mut scale = Scale(ROW_OVERHEAD);
    write!(scale, "{row:?}").ok()?;
    scale.0.try_into().ok()
}

/// The estimated bytes that each namespace takes, summed over a set of stores.
pub struct Shares {
    limit: usize,
    held: Mutex<HashMap<Str, usize>>,
}

impl Default for Shares {
    fn default() -> Self {
        Self::of(DEFAULT_SHARE)
    }
}

impl Shares {
    pub fn of(limit: usize) -> Self {
        Self {
            limit,
            held: Mutex::default(),
        }
    }

    /// Replaces a row of weight `old` with one of weight `new`, and returns whether the namespace has room for it.
    /// `old` is released either way.
    pub(super) fn exchange(&self, namespace: &str, old: u32, new: u32) -> bool {
        if old == new {
            return true;
        }
        let mut held = self.held.lock();
        let rest = held.remove(namespace).unwrap_or(0) - old as usize;
        let has_room = rest + new as usize <= self.limit;
        let total = if has_room { rest + new as usize } else { rest };
        if total > 0 {
            held.insert(namespace.into(), total);
        }
        has_room
    }
}
