//! `references`: the pod names a PriorityClass, RuntimeClass or ServiceAccount that does not exist.

use crate::fit::{Case, Finding, MissingReference};
use crate::policy::Check;

pub fn check(case: &Case<'_>, found: &mut Vec<Finding>) {
    for MissingReference {
        kind,
        field,
        name,
        similar,
    } in &case.view.missing
    {
        let fix = similar.as_ref().map_or_else(
            || "create it, or correct the name".into(),
            |meant| format!("did you mean \"{meant}\"?"),
        );
        let message = format!("{kind} \"{name}\" does not exist, and no pod is made until it does");
        found.push(
            Finding::new(Check::References, message, case.path(field), fix)
                .about(format!("{kind} {name}")),
        );
    }
}
