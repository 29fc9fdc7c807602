//! The answer to the dry run of `plimsoll status`, which tells what only a replica knows.

use std::time::Instant;

use super::answer::Answer;
use crate::fit::growth;
use crate::model::names;
use crate::model::text::one_line;
use crate::state::ClusterCache;

/// It is all in warnings, which get through even when another admission controller's refusal is the
/// one returned. Any tenant can ask, so they name no object.
pub fn answer(cache: &ClusterCache) -> Answer {
    let links = [watches(cache)].map(|link| one_line(&format!("{}{link}", names::PROBE_LINK), 256));
    Answer {
        verdict: "not-judged",
        warnings: [format!("[plimsoll] {}", names::PROBE_ANSWER)]
            .into_iter()
            .chain(links)
            .collect(),
        ..Answer::denied("Unsatisfiable", names::PROBE_ANSWER.into())
    }
}

fn watches(cache: &ClusterCache) -> String {
    let failing: Vec<_> = cache.stores.failing(Instant::now()).collect();
    if failing.is_empty() {
        return "watches ok: the webhook reads all that it needs".into();
    }
    let names: Vec<String> = failing
        .iter()
        .map(|kind| kind.resource.to_string())
        .collect();
    let effect = if failing.iter().any(|kind| growth::NEEDS.contains(kind)) {
        "growth is unknown"
    } else {
        "some checks only warn"
    };
    format!(
        "watches warning: {effect}, since the webhook cannot read {}; its log says why",
        names.join(", ")
    )
}
