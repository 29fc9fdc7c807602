//! `units`: an amount of memory so small that it can only be a wrong suffix.

use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::{Finding, MOST_FINDINGS};
use crate::fit::inputs::Case;
use crate::fit::inputs::trace::explained;
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::Side;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "units",
    default: Action::Deny,
    needs: &[],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::NeverDoubted],
};

fn is_tiny(amount: Quantity) -> bool {
    amount.is_positive() && amount < Quantity::MEBIBYTE
}

/// A quick test of whether the check could prove anything about a pod.
pub fn has_tiny_limit(spec: &PodSpec) -> bool {
    let of_containers = spec.all_containers().map(|it| &it.resources);
    let mut all = of_containers.chain([&spec.resources]);
    all.any(|resources| is_tiny(resources.limits.of("memory")))
}

/// Which of the request and the limit is wrong, if either is. A request in `Ki` counts as intended.
fn wrong_side(request: Quantity, limit: Quantity) -> Option<Side> {
    if is_tiny(limit) {
        Some(Side::Limits)
    } else {
        (is_tiny(request) && request.parts().1 != "Ki").then_some(Side::Requests)
    }
}

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let whole = &case.pod.spec.resources;
    let of_pod = wrong_side(whole.requests.of("memory"), whole.limits.of("memory"))
        .map(|side| (side, case.trace(side, "memory")));
    let of_containers = case.pod.containers.iter().filter_map(|container| {
        let side = wrong_side(
            container.resources.requests.of("memory"),
            container.resources.limits.of("memory"),
        )?;
        Some((side, case.trace_in(container, side, "memory")))
    });
    for (side, traced) in of_pod.into_iter().chain(of_containers).take(MOST_FINDINGS) {
        let meant = match traced.amount.parts() {
            (number, "k") if number < 10 => format!("{number}000Mi"),
            (number, "") if number < 16 => format!("{number}Gi"),
            (number, _) => format!("{number}Mi"),
        };
        let effect = if side == Side::Limits {
            "which is too little for any container to start"
        } else {
            "which reserves nothing"
        };
        let message = format!(
            "{} has a memory {} of {}{}, {effect}",
            traced.who,
            side.noun(),
            explained("memory", traced.amount),
            traced.origin
        );
        let finding = Finding::new(message, traced.at, format!("did you mean {meant}?"));
        found.push(Finding {
            proved: side == Side::Limits,
            uses_defaults: traced.defaulted,
            ..finding.about(traced.who)
        });
    }
}
