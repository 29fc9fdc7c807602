//! How much is kept of one object, and of one namespace.

use std::collections::HashMap;
use std::fmt::{self, Debug, Write};

use parking_lot::Mutex;

use crate::model::Str;

const HEAVIEST_ROW: usize = 512 << 10;
/// A row's key, and its place in the store.
const ROW_OVERHEAD: usize = 400;
const USUAL_SHARE: usize = 32 << 20;

/// Somewhat more than the bytes that a row takes; `None` if that is too much to keep.
///
/// Printing a row visits each of its strings and list items, so no kind needs code of its own here.
pub fn weigh(row: &impl Debug) -> Option<u32> {
    struct Scale(usize);
    impl Write for Scale {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.0 += piece.len().max(size_of::<usize>());
            (self.0 <= HEAVIEST_ROW).then_some(()).ok_or(fmt::Error)
        }
    }
    let mut scale = Scale(ROW_OVERHEAD);
    write!(scale, "{row:?}").ok()?;
    scale.0.try_into().ok()
}

/// The weight of each namespace's rows, in all the stores that share this.
pub struct Shares {
    limit: usize,
    held: Mutex<HashMap<Str, usize>>,
}

impl Default for Shares {
    fn default() -> Self {
        Self::of(USUAL_SHARE)
    }
}

impl Shares {
    pub fn of(limit: usize) -> Self {
        Self {
            limit,
            held: Mutex::default(),
        }
    }

    /// Gives back `old` and takes `new`. Tells whether there was room; if not, it takes nothing.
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
