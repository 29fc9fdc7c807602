//! Distinguishes an operator's writes from a person's. An operator shows a denial to nobody, and only tries again.

use super::{CustomKind, Kind, Workload};

/// Kueue suspends and resumes jobs of every kind.
const KUEUE: &str = "kueue-controller";

/// Whether the operator of one of `kinds` created the workload. For a custom kind, any controller counts.
pub fn made(workload: &Workload, kinds: &[CustomKind]) -> bool {
    let Some(owner) = workload.meta.owner() else {
        return false;
    };
    let is_its = |kind: &CustomKind| {
        (owner.controller && kind.holds(owner.group(), &owner.kind))
            || workload.meta.labels.has(&kind.operator.label)
    };
    (workload.kind == Kind::Custom && owner.controller) || kinds.iter().any(is_its)
}

/// Whether this update comes from the kind's operator, from Kueue, or from the object's built-in autoscaler.
pub fn updates(kind: &CustomKind, user: &str, old: &Workload, new: &Workload) -> bool {
    let Some(account) = user.strip_prefix("system:serviceaccount:") else {
        return false;
    };
    let accounts = kind.operator.accounts.iter();
    let mut known = accounts.map(|part| part.as_str()).chain([KUEUE]);
    // Ray's autoscaler runs in the head pod, under whatever account that has.
    let is_autoscaler = || {
        let keeps_templates = (old.pod_sets.iter().map(|set| &set.template))
            .eq(new.pod_sets.iter().map(|set| &set.template));
        !kind.autoscaled_if.is_empty()
            && new.pod_sets.iter().any(|set| set.role.least.is_some())
            && account.split(':').next() == Some(&new.meta.namespace)
            && keeps_templates
    };
    known.any(|part| account.contains(part)) || is_autoscaler()
}
