//! Notes on the kinds that a command could not list, and on what it lacks without them.

use crate::cache::kinds::cluster::namespaces::Namespaces;
use crate::cache::kinds::settings::PolicyMap;
use crate::cache::{Stores, WatchedKind, watched};
use crate::fit::checks;
use crate::fit::inputs::pod_changes;

/// Notes on the unlisted kinds for which `loss` names a consequence. Kinds share a note if they
/// failed for the same reason and have the same consequence.
pub fn notes(stores: &Stores, loss: impl Fn(WatchedKind) -> Option<String>) -> Vec<String> {
    let mut groups: Vec<((String, String), Vec<String>)> = Vec::new();
    for (kind, health) in stores.healths().filter(|(_, health)| health.has_failed()) {
        let Some((problem, loss)) = health.problem.zip(loss(kind)) else {
            continue;
        };
        let why = if problem.is_forbidden {
            "no right to list".into()
        } else {
            format!("({}) cannot list", problem.message)
        };
        let (key, name) = ((why, loss), kind.resource.to_string());
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, names)) => names.push(name),
            None => groups.push((key, vec![name])),
        }
    }
    let note = |((why, loss), names): ((String, String), Vec<String>)| {
        format!("{why} {}: {loss}", names.join(", "))
    };
    groups.into_iter().map(note).collect()
}

/// Notes on what the checks lack. All the kinds that the user may not list share one note.
pub fn of_checks(stores: &Stores) -> Vec<String> {
    let forbidden = stores
        .healths()
        .filter(|(_, health)| health.has_failed() && health.is_forbidden());
    let forbidden: Vec<WatchedKind> = forbidden.map(|(kind, _)| kind).collect();
    notes(stores, |kind| {
        let alone = loss_without(&[kind])?;
        if forbidden.contains(&kind) {
            loss_without(&forbidden)
        } else {
            Some(alone)
        }
    })
}

/// How judging suffers without these kinds, if it does.
pub fn loss_without(kinds: &[WatchedKind]) -> Option<String> {
    let affected = checks::ALL
        .iter()
        .filter(|check| check.kinds().any(|kind| kinds.contains(&kind)));
    let names: Vec<&str> = affected.map(|check| check.name).collect();
    let of_checks = format!("{} may miss something, or only warn", names.join(", "));
    let losses = [
        (!names.is_empty(), of_checks.as_str()),
        (
            kinds.contains(&watched::<PolicyMap>()),
            "the default policy is used",
        ),
        (
            kinds.contains(&watched::<Namespaces>()),
            "a policy that has overrides only warns",
        ),
        (
            pod_changes::NEEDS.iter().any(|kind| kinds.contains(kind)),
            "webhooks and autoscalers may change the pods unnoticed",
        ),
    ];
    let losses: Vec<&str> = losses
        .iter()
        .filter_map(|(applies, loss)| applies.then_some(*loss))
        .collect();
    (!losses.is_empty()).then(|| losses.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Health, ReadError};

    #[test]
    fn one_note_names_every_forbidden_kind_and_each_affected_check_once() {
        let stores = Stores::new(crate::fit::needs());
        for (_, store) in &stores.all {
            let problem = Some(ReadError {
                is_forbidden: true,
                message: "forbidden".into(),
            });
            store.set_health(Health {
                problem,
                ..Health::default()
            });
        }
        let notes = of_checks(&stores);
        assert_eq!(notes.len(), 1, "{notes:?}");
        assert!(
            notes[0].starts_with("no right to list nodes, "),
            "{notes:?}"
        );
        for word in ["resourcequotas", "node-size", "limit-range"] {
            assert_eq!(notes[0].matches(word).count(), 1, "{word} in {notes:?}");
        }
    }
}
