//! Notes on what a command could not read, and what follows from that.

use crate::cache::kinds::cluster::namespaces::Namespaces;
use crate::cache::kinds::settings::PolicyMap;
use crate::cache::{Stores, WatchedKind, watched};
use crate::fit::checks;
use crate::fit::inputs::pod_changes;

/// One note for each kind that could not be read and for which `loss` has something to say.
pub fn notes(stores: &Stores, loss: impl Fn(WatchedKind) -> Option<String>) -> Vec<String> {
    let failed = stores.healths().filter(|(_, health)| health.has_failed());
    let notes = failed.filter_map(|(kind, health)| {
        let problem = health.problem?;
        let why = if problem.is_forbidden {
            "no right to list".into()
        } else {
            format!("({}) cannot list", problem.message)
        };
        Some(format!("{why} {}: {}", kind.resource, loss(kind)?))
    });
    notes.collect()
}

/// What judging loses without a kind.
pub fn of_checks(kind: WatchedKind) -> Option<String> {
    if kind == watched::<PolicyMap>() {
        return Some("the policy is not known, so only what can run under none is denied".into());
    }
    if kind == watched::<Namespaces>() {
        return Some("a policy that has overrides only warns".into());
    }
    if pod_changes::NEEDS.contains(&kind) {
        return Some("what changes pods on their way in is not known".into());
    }
    let needing = checks::ALL
        .iter()
        .filter(|check| check.kinds().any(|needed| needed == kind));
    let names: Vec<&str> = needing.map(|check| check.name).collect();
    (!names.is_empty()).then(|| format!("{} may miss something, or only warn", names.join(", ")))
}
