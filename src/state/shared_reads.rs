//! Reads that requests share. For each key, at most one read is under way. A request only gets the
//! result of a read that began after it arrived, so sharing never makes the data stale.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// While requests overlap, reads begin this far apart, so that each serves many.
const PACE: Duration = Duration::from_millis(200);

/// The last read, and when it began.
type Turn<T> = Arc<tokio::sync::Mutex<Option<(Instant, T)>>>;

pub struct SharedReads<K, T>(Mutex<HashMap<K, Turn<T>>>);

impl<K, T> Default for SharedReads<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, T: Clone> SharedReads<K, T> {
    pub async fn since(&self, key: K, arrival: Instant, read: impl Future<Output = T>) -> T {
        let turn = self.0.lock().entry(key).or_default().clone();
        let is_crowded = Arc::strong_count(&turn) > 2;
        let mut last = turn.lock().await;
        match &*last {
            Some((began, result)) if *began >= arrival => return result.clone(),
            Some((began, _)) if is_crowded => sleep_until(*began + PACE).await,
            _ => {}
        }
        let began = Instant::now();
        last.insert((began, read.await)).1.clone()
    }

    /// Drops the results that nobody is waiting for.
    pub fn sweep(&self) {
        self.0.lock().retain(|_, turn| Arc::strong_count(turn) > 1);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn overlapping_requests_share_a_read_but_never_one_that_began_before_them() {
        let (reads, count) = (SharedReads::default(), Cell::new(0));
        let ask = |key: char, arrival: Instant| {
            reads.since(key, arrival, async {
                count.set(count.get() + 1);
                tokio::task::yield_now().await;
                count.get()
            })
        };
        let arrival = Instant::now();
        let answers = futures::future::join_all((0..40).map(|_| ask('a', arrival))).await;
        assert_eq!(answers, [1; 40]);
        assert_eq!(ask('b', arrival).await, 2);
        assert_eq!(ask('a', Instant::now() + PACE).await, 3);
        reads.sweep();
        assert!(reads.0.lock().is_empty());
    }
}
