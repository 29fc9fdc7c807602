//! Replays what real clusters wrote (`tests/fixtures/timelines`) through the cache and the decision
//! that the watcher and `plimsoll wait` use, with a clock that the test moves.

mod doomed;
mod good;
mod outages;
mod player;
