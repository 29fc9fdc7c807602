//! `units`: an amount of memory so small that it can only be a wrong suffix.

use crate::fit::source::explained;
use crate::fit::{Case, Finding};
use crate::model::demand::Side;
use crate::model::quantity::Quantity;
use crate::policy::Check;

fn is_tiny(amount: Quantity) -> bool {
    amount.is_positive() && amount < Quantity::MEBIBYTE
}

/// The side that is wrong, if one is. A small request written in `Ki` is taken as meant.
fn wrong_side(request: Quantity, limit: Quantity) -> Option<Side> {
    match () {
        () if is_tiny(limit) => Some(Side::Limits),
        () if is_tiny(request) && request.parts().1 != "Ki" => Some(Side::Requests),
        () => None,
    }
}

pub fn check(case: &Case<'_>, found: &mut Vec<Finding>) {
    let whole = &case.pod.spec.resources;
    let of_pod = wrong_side(whole.requests.of("memory"), whole.limits.of("memory"))
        .map(|side| (side, case.source(side, "memory")));
    let of_containers = case.pod.containers.iter().filter_map(|container| {
        let side = wrong_side(
            container.resources.requests.of("memory"),
            container.resources.limits.of("memory"),
        )?;
        Some((side, case.source_in(container, side, "memory")))
    });
    for (side, source) in of_pod.into_iter().chain(of_containers) {
        let meant = match source.amount.parts() {
            (number, "k") if number < 10 => format!("{number}000Mi"),
            (number, "") if number < 16 => format!("{number}Gi"),
            (number, _) => format!("{number}Mi"),
        };
        let effect = if side == Side::Limits {
            "with which no container starts"
        } else {
            "which reserves nothing"
        };
        let message = format!(
            "{} has a memory {} of {}{}, {effect}",
            source.who,
            side.noun(),
            explained("memory", source.amount),
            source.origin
        );
        let finding = Finding::new(
            Check::Units,
            message,
            source.at,
            format!("did you mean {meant}?"),
        );
        found.push(Finding {
            proved: side == Side::Limits,
            rests_on_namespace: source.defaulted,
            ..finding.about(source.who)
        });
    }
}
