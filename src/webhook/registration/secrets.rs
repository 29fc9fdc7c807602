//! The secrets by which a replica knows the API server. The API server shows no client certificate by default, and on
//! some platforms it calls through a pod. But only it, and a cluster's admins, can read the path in a registration.

use std::fmt;

use jiff::Timestamp;
use subtle::ConstantTimeEq;

use crate::cache::kinds::cluster::registrations::Registration;
use crate::model::duration::Duration;
use crate::model::{Str, names};

/// With `failurePolicy: Fail`, the API server quotes the path to a user whose call has failed. So a secret must not last.
const LIFETIME: Duration = Duration::seconds(3600);
const DIGITS: usize = 32;

/// A replica accepts all three. So it makes no difference whether it or the API server learns of a rotation first.
#[derive(Clone, Debug, PartialEq)]
pub struct PathSecrets {
    rotated_at: Timestamp,
    /// The previous secret, the one in the paths, and the next.
    all: [Str; 3],
}

/// 128 random bits. `None` if the operating system has none to give.
pub fn random() -> Option<Str> {
    let mut bytes = [0; 16];
    plimsoll_certs::provider()
        .secure_random
        .fill(&mut bytes)
        .ok()?;
    Some(format!("{:032x}", u128::from_le_bytes(bytes)).into())
}

impl PathSecrets {
    /// `None` if the registration has none, or if they have been damaged.
    pub fn of(registration: &Registration) -> Option<Self> {
        let mut words = registration
            .metadata
            .annotations
            .text(names::PATH_SECRETS)?
            .split(' ');
        let rotated_at = words.next()?.parse().ok()?;
        let mut secret = || words.next().filter(|it| it.len() == DIGITS).map(Str::from);
        let all = [secret()?, secret()?, secret()?];
        Some(Self { rotated_at, all })
    }

    /// The secrets that a registration should have now, given those that it has.
    pub fn due(
        old: Option<Self>,
        now: Timestamp,
        random: impl Fn() -> Option<Str>,
    ) -> Option<Self> {
        let all = match old {
            Some(old) if !LIFETIME.has_passed(old.rotated_at, now) => return Some(old),
            Some(Self {
                all: [_, current, next],
                ..
            }) => [current, next, random()?],
            None => [random()?, random()?, random()?],
        };
        Some(Self {
            rotated_at: now,
            all,
        })
    }

    pub fn current(&self) -> &str {
        &self.all[1]
    }

    pub fn includes(&self, secret: &str) -> bool {
        let mut all = self.all.iter();
        all.any(|own| own.as_bytes().ct_eq(secret.as_bytes()).into())
    }
}

impl fmt::Display for PathSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} {}", self.rotated_at, self.all.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_is_safe_for_whoever_is_one_step_behind_and_two_rotations_retire_a_secret() {
        let after = |old: Option<&PathSecrets>, minute: i64| {
            PathSecrets::due(
                old.cloned(),
                Timestamp::from_second(minute * 60).unwrap(),
                random,
            )
            .unwrap()
        };
        let first = after(None, 0);
        assert_eq!(after(Some(&first), 59), first);
        let second = after(Some(&first), 60);
        assert_ne!(second.current(), first.current());
        assert!(first.includes(second.current()) && second.includes(first.current()));
        assert!(!after(Some(&second), 120).includes(first.current()));
        assert!(!first.includes("") && !first.includes(&first.current()[1..]));
    }
}
