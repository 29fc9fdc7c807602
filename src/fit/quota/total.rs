//! `quota`: the workload would not fit a ResourceQuota even if nothing else used it.
//!
//! No message says "exceeded quota", on which Argo Workflows retries for ever.

use super::{MAY_BE_RAISED, gang};
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::{Finding, MOST_FINDINGS, ONE_POD, TOTAL};
use crate::fit::inputs::trace::{TracedAmount, did_you_mean};
use crate::fit::inputs::{Case, pod_changes};
use crate::model::k8s::release::Release;
use crate::model::resources::demand::Side;
use crate::model::resources::quota::{Charge, Quota};
use crate::model::text::count;
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "quota",
    default: Action::Deny,
    needs: &[watched::<Quotas>(), watched::<LimitRanges>()],
    runs_on: &[RunsOn::PodSet(find), RunsOn::Gang(gang::over_quota)],
    traits: &[Trait::DependsOnCluster],
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    for quota in case
        .quotas
        .iter()
        .filter(|quota| quota.covers(&case.pod.footprint))
    {
        let charges = quota.charges(&case.pod.footprint);
        let all = unspecified(case, quota)
            .into_iter()
            .chain(charges.filter_map(|charge| over(case, charge)));
        let all = all.take(MOST_FINDINGS);
        found.extend(all.map(|finding| finding.doubted(doubt(case, quota))));
        if found.len() >= MOST_FINDINGS {
            return;
        }
    }
}

/// Why a finding about a quota may not last. The same release may raise the quota a moment later,
/// and a webhook may add a request that takes the pod out of a BestEffort scope.
pub fn doubt(case: &Case<'_>, quota: &Quota) -> Option<&'static str> {
    let is_same = quota.release.is(&Release::of(&case.workload.meta));
    let by_class = || pod_changes::may_supply(case).filter(|_| quota.has_scope("BestEffort"));
    is_same.then_some(MAY_BE_RAISED).or_else(by_class)
}

fn split(key: &str) -> (Side, &str) {
    match key.split_once('.') {
        Some(("limits", resource)) => (Side::Limits, resource),
        Some(("requests", resource)) => (Side::Requests, resource),
        _ => (Side::Requests, key),
    }
}

fn unspecified(case: &Case<'_>, quota: &Quota) -> Vec<Finding> {
    let mut found = Vec::new();
    for (key, _) in quota.hard.iter().filter(|_| case.pod.pod_level.is_empty()) {
        let (side, resource @ ("cpu" | "memory")) = split(key) else {
            continue;
        };
        let lacking = case.pod.containers.iter().filter(|container| {
            !side.of(&container.resources).has(resource)
                && !pod_changes::is_filled_in(container.written)
        });
        for container in lacking.take(MOST_FINDINGS) {
            let (who, name, field) = (container.label(), &quota.name, side.field());
            let finding = Finding::new(
                format!(
                    "{who} has no {resource} {}, which ResourceQuota \"{name}\" demands by limiting {key}",
                    side.noun()
                ),
                format!("{}.{field}.{resource}", case.resources_path(container)),
                format!(
                    "set {field}.{resource}, or give the namespace a LimitRange with a default"
                ),
            );
            let doubt = pod_changes::may_supply(case);
            found.push(finding.about(format!("{name} {key} {who}")).doubted(doubt));
        }
    }
    found
}

fn over(
    case: &Case<'_>,
    Charge {
        quota,
        key,
        hard,
        per_pod,
    }: Charge<'_>,
) -> Option<Finding> {
    let total = per_pod * case.replicas;
    // The sets of a gang are summed in `gang`.
    if per_pod <= hard && (total <= hard || case.workload.gang.is_some()) {
        return None;
    }
    let allows = format!("ResourceQuota \"{}\" allows {hard} in all", quota.name);
    let finding = if per_pod > hard {
        let (side, resource) = split(key);
        let TracedAmount { amount, at, .. } = case.trace(side, resource);
        let (at, fix) = match key {
            "pods" | "count/pods" => (case.replicas_path(), "raise the quota".into()),
            _ => (
                at,
                did_you_mean(resource, amount, hard)
                    .unwrap_or_else(|| format!("ask for at most {hard}, or raise the quota")),
            ),
        };
        Finding::new(format!("one pod needs {key} {per_pod}; {allows}"), at, fix)
            .measuring(ONE_POD, per_pod)
    } else {
        let at_once = hard.milli() / per_pod.milli();
        let needs = format!(
            "{} need {key} {total} ({per_pod} each); {allows}",
            count(case.replicas, "pod")
        );
        let new = |message: String, fix: String| Finding::new(message, case.replicas_path(), fix);
        match case.workload.kind {
            Kind::Job | Kind::CronJob => new(
                format!("{needs}, so they run {at_once} at a time"),
                format!("set parallelism to {at_once}, or raise the quota"),
            )
            .unproved(),
            Kind::DaemonSet => new(
                format!("{needs}, so only {at_once} of its nodes get one"),
                format!("raise the quota to {total}"),
            )
            .unproved(),
            _ => new(
                needs,
                format!(
                    "run at most {}, ask for less in each, or raise the quota to {total}",
                    count(at_once, "replica")
                ),
            ),
        }
    };
    Some(
        finding
            .about(format!("{} {key}", quota.name))
            .measuring(TOTAL, total),
    )
}
