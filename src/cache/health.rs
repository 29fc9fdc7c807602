//! How far a store can be trusted.

use std::time::{Duration, Instant};

/// Each watch gives a sign of life every 25 s, so this is two missed ones.
const STALE_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Freshness {
    Fresh,
    /// The rows were right once, and nothing has been heard for a while.
    Stale,
    /// The cluster has no such resource, so there are rightly no rows.
    NotServed,
    /// That a row is absent proves nothing. With no problem, nothing has tried to read it yet.
    Unavailable(Option<ReadError>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadError {
    pub is_forbidden: bool,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Contact {
    #[default]
    Never,
    At(Instant),
    /// Discovery said at this moment that there is no such resource.
    NotServed(Instant),
    /// From a file or one listing, which does not age.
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

    /// Whether it has ever been complete.
    pub fn is_known(&self) -> bool {
        self.contact != Contact::Never
    }

    pub fn is_current(&self, now: Instant) -> bool {
        matches!(self.freshness(now), Freshness::Fresh | Freshness::NotServed)
    }

    /// Whether it is current, and its last call succeeded.
    pub fn is_followed(&self) -> bool {
        self.problem.is_none() && self.is_current(Instant::now())
    }

    /// Whether it was asked for and could not be had.
    pub fn has_failed(&self) -> bool {
        !self.is_known() && self.problem.is_some()
    }

    pub fn is_forbidden(&self) -> bool {
        self.problem
            .as_ref()
            .is_some_and(|problem| problem.is_forbidden)
    }

    /// How long ago it was last right; zero until it is known.
    pub fn age(&self, now: Instant) -> Duration {
        match self.contact {
            Contact::At(at) | Contact::NotServed(at) => now.saturating_duration_since(at),
            Contact::Never | Contact::Snapshot => Duration::ZERO,
        }
    }
}
