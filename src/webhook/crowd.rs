//! A limited room in which a newcomer pushes out others instead of waiting.
//!
//! If newcomers waited, slow clients could keep the API server out. The heaviest go first, and among
//! equals the oldest, so a small prompt request is the last to be touched.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

type Place = (Reverse<usize>, u64);

#[derive(Clone)]
pub struct Crowd(std::sync::Arc<Mutex<Room>>);

struct Room {
    free: usize,
    arrivals: u64,
    members: BTreeMap<Place, oneshot::Sender<()>>,
}

pub struct Member {
    crowd: Crowd,
    place: Place,
    pushed_out: oneshot::Receiver<()>,
}

impl Crowd {
    pub fn new(size: usize) -> Self {
        Self(
            Mutex::new(Room {
                free: size,
                arrivals: 0,
                members: BTreeMap::new(),
            })
            .into(),
        )
    }

    /// `weight` must not be more than the size of the room.
    pub fn enter(&self, weight: usize) -> Member {
        let mut room = self.0.lock();
        while room.free < weight
            && let Some(((Reverse(freed), _), _)) = room.members.pop_first()
        {
            room.free += freed;
        }
        room.free -= weight;
        room.arrivals += 1;
        let (place, (sender, pushed_out)) = ((Reverse(weight), room.arrivals), oneshot::channel());
        room.members.insert(place, sender);
        Member {
            crowd: self.clone(),
            place,
            pushed_out,
        }
    }
}

impl Member {
    pub async fn pushed_out(&mut self) {
        let _ = (&mut self.pushed_out).await;
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut room = self.crowd.0.lock();
        if room.members.remove(&self.place).is_some() {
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
        let crowd = Crowd::new(10);
        let mut members = [1, 4, 4, 3].map(|weight| crowd.enter(weight));
        assert_eq!(
            members
                .each_mut()
                .map(|member| member.pushed_out().now_or_never().is_some()),
            [false, true, false, false]
        );
        drop(members);
        assert_eq!(crowd.0.lock().free, 10);
    }
}
