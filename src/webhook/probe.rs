//! The answer to the dry run of `plimsoll status`. It reports what only a webhook replica knows.

use std::time::Instant;

use super::answer::Answer;
use crate::fit::nodes::growth;
use crate::model::names;
use crate::model::text::one_line;
use crate::policy::{Growth, Mode};
use crate::state::ClusterCache;

/// The details are sent as warnings, which get through even if another admission controller's
/// refusal is the one returned. Any tenant can ask, so they name no object.
pub fn answer(cache: &ClusterCache, namespace: &str, is_exempt: bool) -> Answer {
    let links = [
        Some(applies(cache, namespace, is_exempt)),
        Some(watches(cache)),
        conclusion(cache),
        protection(cache),
    ]
    .into_iter()
    .flatten();
    let links = links.map(|link| format!("{}{link}", names::PROBE_LINK));
    Answer {
        verdict: "not-judged",
        warnings: [format!("[plimsoll] {}", names::PROBE_ANSWER)]
            .into_iter()
            .chain(links)
            .collect(),
        ..Answer::denied("Unsatisfiable", names::PROBE_ANSWER.into())
    }
}

fn applies(cache: &ClusterCache, namespace: &str, is_exempt: bool) -> String {
    let (state, fate) = match cache.policy().mode_in(&cache.namespace_labels(namespace)) {
        _ if is_exempt => ("warning", "are not judged, because the policy exempts them"),
        Mode::Warn => ("ok", "are judged, and only get warnings"),
        Mode::Enforce => ("ok", "are judged, and can be denied"),
    };
    format!(
        "{} {state}: your applies in the namespace {namespace} {fate}",
        names::APPLIES_LINK
    )
}

fn conclusion(cache: &ClusterCache) -> Option<String> {
    const TO_FIX: &str =
        "To deny, list the possible nodes in capacity.nodeShapes and set capacity.growth: fixed";
    const TO_LOOSEN: &str = "If other nodes can appear, set capacity.growth: elastic";
    let (capacity, growth) = (cache.capacity()?, cache.policy().capacity.growth);
    let has_unsized_pool = capacity.pools.iter().any(|pool| pool.size_unknown);
    let (what, why, how) = match capacity.unknown_growth(growth) {
        Some(unknown) => ("unknown, so node-size mostly warns", &*unknown.why, TO_FIX),
        None if growth == Growth::Fixed => ("fixed", "the policy says so", TO_LOOSEN),
        None if has_unsized_pool => (
            "partly unknown, so node-size may only warn",
            "a pool gives no node sizes",
            TO_FIX,
        ),
        None if capacity.pools.is_empty() => (
            "fixed",
            "no node is a cloud's or virtual, and no autoscaler has shown itself",
            TO_LOOSEN,
        ),
        None => (
            "bounded by the pools",
            "no other autoscaler has shown itself",
            TO_LOOSEN,
        ),
    };
    Some(fitting(
        &format!("growth ok: {what}: {why}"),
        &format!(". {how}"),
    ))
}

fn protection(cache: &ClusterCache) -> Option<String> {
    (cache.is_gke_autopilot() && !cache.policy().names_safe_to_evict).then(|| {
        "protection ok: on GKE Autopilot, safe-to-evict is left out, since it asks for extended-duration pods. \
         To add it, name it in protect.annotations"
            .into()
    })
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
    let names = names.join(", ");
    let description = format!("watches warning: {effect}, since the webhook cannot read {names}");
    fitting(&description, "; its log says why")
}

/// Shortens the description so that the advice after it fits into the warning whole.
fn fitting(description: &str, advice: &str) -> String {
    one_line(description, 256 - names::PROBE_LINK.len() - advice.len()) + advice
}
