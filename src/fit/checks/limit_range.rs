//! `limit-range`: a LimitRange, or a default that it supplies, makes every pod invalid.

use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::{Finding, MOST_FINDINGS};
use crate::fit::inputs::trace::{TracedAmount, did_you_mean};
use crate::fit::inputs::{Case, pod_changes};
use crate::model::k8s::namespace_rules::Limit;
use crate::model::k8s::pod_spec::Requirements;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::{EffectiveContainer, Side, aggregate};
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "limit-range",
    default: Action::Deny,
    needs: &[watched::<LimitRanges>()],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::DependsOnCluster, Trait::EnforcesLimitRanges],
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    if case.pod.defaulted {
        for container in &case.pod.containers {
            if found.len() < MOST_FINDINGS {
                invalid_by_default(case, container, found);
            }
        }
        over_pod_level(case, found);
    }
    for range in &case.pod.defaults.limit_ranges {
        for limit in &range.limits {
            let mut test = |container: Option<&EffectiveContainer<'_>>,
                            resources: &Requirements| {
                if found.len() >= MOST_FINDINGS {
                    return;
                }
                Limited {
                    case,
                    container,
                    resources,
                    range: &range.name,
                }
                .test(limit, found);
            };
            match limit.r#type.as_str() {
                "Container" => {
                    for container in &case.pod.containers {
                        test(Some(container), &container.resources);
                    }
                }
                "Pod" => test(None, &case.pod.total),
                _ => {}
            }
        }
    }
}

fn invalid_by_default(
    case: &Case<'_>,
    container: &EffectiveContainer<'_>,
    found: &mut Vec<Finding>,
) {
    for (resource, limit) in container.resources.limits.iter() {
        let request = container.resources.requests.of(resource);
        if request > *limit && !container.written.resources.limits.has(resource) {
            let (asked, capped) = (
                case.trace_in(container, Side::Requests, resource),
                case.trace_in(container, Side::Limits, resource),
            );
            let message = format!(
                "{} requests {resource} {request}{}, more than its limit of {limit}{}",
                asked.who, asked.origin, capped.origin
            );
            let fix =
                format!("set limits.{resource} to {request} or more, or request at most {limit}");
            let finding = Finding::new(message, asked.at, fix);
            found.push(
                finding
                    .about(format!("default {} {resource}", asked.who))
                    .measuring("gap", request - *limit),
            );
        }
    }
}

/// Containers may not ask for more than the pod does, and defaults can make them.
fn over_pod_level(case: &Case<'_>, found: &mut Vec<Finding>) {
    if case.pod.pod_level.is_empty() {
        return;
    }
    let requests = aggregate(&case.pod.containers, |r| &r.requests);
    for side in [Side::Requests, Side::Limits] {
        for (resource, whole) in side.of(&case.pod.pod_level).iter().take(MOST_FINDINGS) {
            let parts = match side {
                Side::Requests => requests.of(resource),
                Side::Limits => {
                    let apps = case.pod.containers.iter().filter(|c| !c.is_init);
                    apps.map(|c| c.resources.limits.of(resource))
                        .max()
                        .unwrap_or_default()
                }
            };
            if let Some(range) = case
                .pod
                .default_source(side, resource)
                .filter(|_| parts > *whole)
            {
                let (noun, field) = (side.noun(), side.field());
                let finding = Finding::new(
                    format!(
                        "the defaults of LimitRange \"{range}\" give the containers a {resource} {noun} of {parts}, more than the pod's {whole}"
                    ),
                    case.path(&format!("resources.{field}.{resource}")),
                    format!("set {field}.{resource} on each container, or raise the pod's"),
                );
                // An omitted pod-level value is derived before or after the defaults, depending on
                // the version.
                let proved = side.of(&case.pod.spec.resources).has(resource);
                found.push(
                    Finding { proved, ..finding }
                        .about(format!("pod-level {field} {resource}"))
                        .measuring("gap", parts - *whole),
                );
            }
        }
    }
}

/// A container, or the pod as a whole, compared with one LimitRange.
struct Limited<'a> {
    case: &'a Case<'a>,
    container: Option<&'a EffectiveContainer<'a>>,
    resources: &'a Requirements,
    range: &'a str,
}

impl Limited<'_> {
    fn test(&self, limit: &Limit, found: &mut Vec<Finding>) {
        let Requirements { requests, limits } = self.resources;
        for (resource, min) in limit.min.iter() {
            let side = match (requests.get(resource), limits.get(resource)) {
                (request, _) if request.is_none_or(|request| request < min) => Side::Requests,
                (_, Some(limit)) if limit < min => Side::Limits,
                _ => continue,
            };
            let gap = *min - side.of(self.resources).of(resource);
            found.push(self.finding(
                side,
                resource,
                ("min", gap),
                &format!("demands at least {min}"),
                format!("set it to {min} or more"),
            ));
        }
        for (resource, max) in limit.max.iter() {
            let side = match (requests.get(resource), limits.get(resource)) {
                (_, limit) if limit.is_none_or(|limit| limit > max) => Side::Limits,
                (Some(request), _) if request > max => Side::Requests,
                _ => continue,
            };
            let amount = side.of(self.resources).of(resource);
            let fix = did_you_mean(resource, amount, *max)
                .unwrap_or_else(|| format!("set it to {max} or less"));
            found.push(self.finding(
                side,
                resource,
                ("max", amount),
                &format!("allows at most {max}"),
                fix,
            ));
        }
        for (resource, ratio) in limit.max_limit_request_ratio.iter() {
            let (request, limit) = (requests.of(resource), limits.of(resource));
            let most = Quantity::from_milli(request.milli().saturating_mul(ratio.milli()) / 1000);
            let times = ratio.spelled_out();
            let (side, rule, fix) = match (request.is_positive(), limit.is_positive()) {
                (false, _) => (
                    Side::Requests,
                    format!("demands one, with a limit of at most {times} times it"),
                    "set a request above 0".into(),
                ),
                (_, false) => (
                    Side::Limits,
                    format!("demands one, of at most {times} times the request"),
                    format!("set it to {most} or less"),
                ),
                _ if limit > most => (
                    Side::Limits,
                    format!("allows {times} times the request of {request}"),
                    format!("set it to {most} or less, or raise the request"),
                ),
                _ => continue,
            };
            found.push(self.finding(side, resource, ("ratio", limit - most), &rule, fix));
        }
    }

    fn finding(
        &self,
        side: Side,
        resource: &str,
        (bound, gap): (&str, Quantity),
        rule: &str,
        fix: String,
    ) -> Finding {
        let (traced, scope) = match self.container {
            Some(container) => (self.case.trace_in(container, side, resource), "container"),
            None => (
                TracedAmount {
                    who: "the pod".into(),
                    origin: String::new(),
                    ..self.case.trace(side, resource)
                },
                "pod",
            ),
        };
        let has = match side.of(self.resources).get(resource) {
            Some(amount) => format!("a {resource} {} of {amount}{}", side.noun(), traced.origin),
            None => format!("no {resource} {}", side.noun()),
        };
        let message = format!(
            "{} has {has}; for a {scope}, LimitRange \"{}\" {rule}",
            traced.who, self.range
        );
        // A webhook may supply a missing value, and may add to a pod's total.
        let may_be_added =
            !side.of(self.resources).has(resource) || (self.container.is_none() && bound != "max");
        Finding::new(message, traced.at, fix)
            .doubted(pod_changes::may_supply(self.case).filter(|_| may_be_added))
            .about(format!("{} {bound} {} {resource}", self.range, traced.who))
            .measuring("gap", gap)
    }
}
