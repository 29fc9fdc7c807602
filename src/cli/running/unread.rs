//! The kinds that could not be read in the search for risks.

use std::collections::BTreeSet;

use crate::cache::Stores;

#[derive(Default)]
pub struct Unread {
    /// The resources that the user has no right to read, such as `secrets`.
    pub forbidden: BTreeSet<&'static str>,
    /// A note for each other failure.
    pub failures: BTreeSet<String>,
}

const LOSS: &str = "a running workload that could not restart may go unnoticed";

impl Unread {
    pub fn add(&mut self, plural: &'static str, is_forbidden: bool, why: &str) {
        if is_forbidden {
            self.forbidden.insert(plural);
        } else {
            self.failures
                .insert(format!("cannot read {plural} ({why}): {LOSS}"));
        }
    }

    pub fn add_stores(&mut self, stores: &Stores) {
        for (kind, health) in stores.healths() {
            if let Some(error) = health.problem {
                self.add(kind.resource.plural, error.is_forbidden, &error.message);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.forbidden.is_empty() && self.failures.is_empty()
    }

    pub fn notes(self) -> Vec<String> {
        let kinds = Vec::from_iter(self.forbidden).join(", ");
        let of_rights = (!kinds.is_empty()).then(|| format!("no right to read {kinds}: {LOSS}"));
        of_rights.into_iter().chain(self.failures).collect()
    }
}
