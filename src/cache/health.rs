//! Whether a store's rows are recent enough to be trusted.

use std::time::{Duration, Instant};

/// A working watch reconnects every 25 s, so this allows for two missed reconnections.
const STALE_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Freshness {
    Fresh,
    /// The store was filled, but its watch has been silent for too long.
    Stale,
    /// The API server does not serve this resource, so the store is correctly empty.
    NotServed,
    /// The store has never been filled. `None` means that no read has failed yet.
    Unavailable(Option<ReadError>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadError {
    pub is_forbidden: bool,
    pub message: String,
}

/// When a store was last known to match the API server.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Contact {
    #[default]
    Never,
    At(Instant),
    /// Discovery said at this moment that there is no such resource.
    NotServed(Instant),
    /// The store was filled once, from a file or a list, and never becomes stale.
    Snapshot,
}

#[derive(Clone, Debug, Default)]
pub struct Health {
    pub contact: Contact,
    /// Why the last call failed, if it did.
    pub problem: Option<ReadError>,
}

impl Health {
    /// The health of a store that was filled once, from a file or a listing, and is not watched.
    pub const COMPLETE: Self = Self {
        contact: Contact::Snapshot,
        problem: None,
    };

    pub fn freshness(&self, now: Instant) -> Freshness {
        match self.contact {
            Contact::Never => Freshness::Unavailable(self.problem.clone()),
            _ if self.age(now) > STALE_AFTER => Freshness::Stale,
            Contact::NotServed(_) => Freshness::NotServed,
            Contact::At(_) | Contact::Snapshot => Freshness::Fresh,
        }
    }

    /// Whether the store has ever been filled.
    pub fn is_known(&self) -> bool {
        self.contact != Contact::Never
    }

    pub fn is_current(&self, now: Instant) -> bool {
        matches!(self.freshness(now), Freshness::Fresh | Freshness::NotServed)
    }

    /// Whether the store is current and its last API call succeeded.
    pub fn is_followed(&self) -> bool {
        self.problem.is_none() && self.is_current(Instant::now())
    }

    /// Whether reading failed before the store was ever filled.
    pub fn has_failed(&self) -> bool {
        !self.is_known() && self.problem.is_some()
    }

    pub fn is_forbidden(&self) -> bool {
        self.problem
            .as_ref()
            .is_some_and(|problem| problem.is_forbidden)
    }

    /// The time since the last contact; zero for a snapshot, or before the first contact.
    pub fn age(&self, now: Instant) -> Duration {
        match self.contact {
            Contact::At(at) | Contact::NotServed(at) => now.saturating_duration_since(at),
            Contact::Never | Contact::Snapshot => Duration::ZERO,
        }
    }
}
