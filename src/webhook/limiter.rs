//! A limiter that evicts the holders of permits instead of making a newcomer wait.
//!
//! If newcomers waited, slow clients could keep the API server out. The heaviest permit is evicted
//! first, and among equals the oldest, so a small and quick request is the last to be affected.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

type Seat = (Reverse<usize>, u64);

#[derive(Clone)]
pub struct EvictingLimiter(std::sync::Arc<Mutex<Seats>>);

struct Seats {
    free: usize,
    arrivals: u64,
    permits: BTreeMap<Seat, oneshot::Sender<()>>,
}

pub struct Permit {
    limiter: EvictingLimiter,
    place: Seat,
    evicted: oneshot::Receiver<()>,
}

impl EvictingLimiter {
    pub fn new(size: usize) -> Self {
        Self(
            Mutex::new(Seats {
                free: size,
                arrivals: 0,
                permits: BTreeMap::new(),
            })
            .into(),
        )
    }

    /// `weight` must not exceed the limiter's size.
    pub fn acquire(&self, weight: usize) -> Permit {
        let mut room = self.0.lock();
        while room.free < weight
            && let Some(((Reverse(freed), _), _)) = room.permits.pop_first()
        {
            room.free += freed;
        }
        room.free -= weight;
        room.arrivals += 1;
        let (place, (sender, evicted)) = ((Reverse(weight), room.arrivals), oneshot::channel());
        room.permits.insert(place, sender);
        Permit {
            limiter: self.clone(),
            place,
            evicted,
        }
    }
}

impl Permit {
    pub async fn evicted(&mut self) {
        let _ = (&mut self.evicted).await;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut room = self.limiter.0.lock();
        if room.permits.remove(&self.place).is_some() {
            room.free += self.place.0.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_heaviest_oldest_member_makes_room() {
        let limiter = EvictingLimiter::new(10);
        let mut permits = [1, 4, 4, 3].map(|weight| limiter.acquire(weight));
        assert_eq!(
            permits
                .each_mut()
                .map(|permit| permit.evicted().now_or_never().is_some()),
            [false, true, false, false]
        );
        drop(permits);
        assert_eq!(limiter.0.lock().free, 10);
    }
}
