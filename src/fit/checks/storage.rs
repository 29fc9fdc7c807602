//! `storage`: a quota or a LimitRange refuses the volume claims that the workload would make.

use std::collections::HashMap;

use crate::cache::kinds::cluster::storage::{Claims, StorageClasses};
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::{Finding, MOST_FINDINGS, TOTAL};
use crate::fit::inputs::Case;
use crate::fit::quota::total;
use crate::model::Str;
use crate::model::k8s::namespace_rules::LimitRange;
use crate::model::k8s::storage::{ClaimTemplate, SetClaims};
use crate::model::quantity::Quantity;
use crate::model::resources::quota::Quota;
use crate::model::text::count;
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "storage",
    default: Action::Deny,
    needs: &[
        watched::<Quotas>(),
        watched::<LimitRanges>(),
        watched::<Claims>(),
        watched::<StorageClasses>(),
    ],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::IgnoresRequests, Trait::EnforcesLimitRanges],
};

/// Limits the work. Leaving templates out only makes the sums smaller, so it denies nothing wrongly.
const MOST_TEMPLATES: usize = 32;

/// The claims that have yet to be made from one template.
struct Wanted {
    what: String,
    /// The path of its size.
    at: String,
    class: Option<Str>,
    size: Quantity,
    count: i64,
    /// The claims are deleted with their pods.
    is_ephemeral: bool,
}

/// What a line of a quota can count.
#[derive(Clone, Copy, Default)]
struct Usage {
    claims: i64,
    size: Quantity,
}

#[derive(Default)]
struct Demand {
    wanted: Vec<Wanted>,
    /// The StatefulSet's claims that exist, by class.
    existing: HashMap<Option<Str>, Usage>,
}

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let ranges = &case.pod.defaults.limit_ranges;
    let quotas = || case.quotas.iter().filter(|quota| !quota.is_scoped());
    if ranges.is_empty() && quotas().next().is_none() {
        return;
    }
    let mut demand = Demand::default();
    if let Some(claims) = &case.workload.claims {
        demand.add_set(case, claims);
    }
    demand.add_ephemeral(case);
    if demand.wanted.is_empty() {
        return;
    }
    let outside = ranges.iter().flat_map(|range| {
        demand
            .wanted
            .iter()
            .filter_map(|wanted| out_of_range(wanted, range))
    });
    let over = quotas().flat_map(|quota| {
        let lines = quota
            .hard
            .iter()
            .filter_map(|(key, hard)| demand.over(case, quota, key, *hard));
        lines.map(|finding| finding.doubted(total::doubt(case, quota)))
    });
    found.extend(outside.chain(over).take(MOST_FINDINGS));
}

fn class_of(case: &Case<'_>, template: &ClaimTemplate) -> Option<Str> {
    let usual = || case.store::<StorageClasses>().default_class();
    template.class.clone().or_else(usual)
}

/// What `usage` takes of a quota's line, if that counts claims of this class.
fn charge(key: &str, class: Option<&Str>, usage: Usage) -> Quantity {
    let line = match key.split_once(".storageclass.storage.k8s.io/") {
        Some((only, line)) if class.is_some_and(|class| class == only) => line,
        _ => key,
    };
    match line {
        "requests.storage" => usage.size,
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => Quantity::whole(usage.claims),
        _ => Quantity::ZERO,
    }
}

impl Wanted {
    fn charge(&self, key: &str, claims: i64) -> Quantity {
        charge(
            key,
            self.class.as_ref(),
            Usage {
                claims,
                size: self.size * claims,
            },
        )
    }
}

impl Demand {
    fn add_set(&mut self, case: &Case<'_>, claims: &SetClaims) {
        let (store, meta, replicas) = (
            case.store::<Claims>(),
            &case.workload.meta,
            case.replicas.max(1),
        );
        if store.health().has_failed() {
            return;
        }
        let templates = || claims.templates.iter().take(MOST_TEMPLATES);
        let mut missing: HashMap<&str, i64> = templates()
            .map(|each| (each.name.as_str(), replicas))
            .collect();
        store.for_each_in(&meta.namespace, |name, claim| {
            let template = claims.template_of(name, &meta.name, replicas);
            if let Some(missing) = template.and_then(|template| missing.get_mut(template)) {
                *missing -= 1;
                let usage = self.existing.entry(claim.class.clone()).or_default();
                usage.claims += 1;
                usage.size = usage.size + Quantity::from_scheduler_units("storage", claim.bytes);
            }
        });
        let all = templates().enumerate().map(|(index, template)| Wanted {
            what: format!("claim template \"{}\"", template.name),
            at: format!("spec.volumeClaimTemplates[{index}].spec.resources.requests.storage"),
            class: class_of(case, template),
            size: template.size,
            count: missing[template.name.as_str()],
            is_ephemeral: false,
        });
        self.wanted.extend(all.filter(|wanted| wanted.count > 0));
    }

    fn add_ephemeral(&mut self, case: &Case<'_>) {
        // A Job's pods may run one after another.
        let pods = if case.workload.is_long_running() {
            case.replicas.max(1)
        } else {
            1
        };
        let all = case.pod.spec.volumes.iter().enumerate().filter_map(|(index, volume)| {
            let template = volume.ephemeral.as_ref()?.volume_claim_template.as_ref()?;
            Some(Wanted {
                what: format!("ephemeral volume \"{}\"", volume.name),
                at: case.path(&format!("volumes[{index}].ephemeral.volumeClaimTemplate.spec.resources.requests.storage")),
                class: class_of(case, template),
                size: template.size,
                count: pods,
                is_ephemeral: true,
            })
        });
        self.wanted.extend(all.take(MOST_TEMPLATES));
    }

    fn over(&self, case: &Case<'_>, quota: &Quota, key: &str, hard: Quantity) -> Option<Finding> {
        let sum = |claims: &dyn Fn(&Wanted) -> i64| {
            let each = self
                .wanted
                .iter()
                .map(|wanted| wanted.charge(key, claims(wanted)));
            each.fold(Quantity::ZERO, |sum, amount| sum + amount)
        };
        let new = Some(sum(&|wanted| wanted.count)).filter(|new| new.is_positive())?;
        let total = self.existing.iter().fold(new, |sum, (class, usage)| {
            sum + charge(key, class.as_ref(), *usage)
        });
        let largest = self
            .wanted
            .iter()
            .max_by_key(|wanted| wanted.charge(key, wanted.count))?;
        let (name, what) = (&quota.name, &largest.what);
        let finding = if total > hard {
            let finding = Finding::new(
                format!(
                    "its claims need {key} {total} ({what}: {} of {}); ResourceQuota \"{name}\" allows {hard} in all",
                    count(largest.count, "new claim"),
                    largest.size
                ),
                &largest.at,
                format!("ask for smaller or fewer claims, or raise the quota to {total}"),
            );
            Finding {
                proved: !matches!(case.workload.kind, Kind::DaemonSet | Kind::Custom),
                ..finding
            }
        } else {
            let pods = case.running.map_or(0, |(_, pods)| pods);
            let own = sum(&|wanted| if wanted.is_ephemeral { pods } else { 0 });
            let used = (quota.used.of(key) - own).max(Quantity::ZERO);
            if used + new <= hard {
                return None;
            }
            let left = (hard - used).max(Quantity::ZERO);
            let finding = Finding::new(
                format!(
                    "its new claims need {key} {new}, and ResourceQuota \"{name}\" has {left} of {hard} left"
                ),
                &largest.at,
                format!(
                    "delete claims that are not used, or raise the quota to {}",
                    used + new
                ),
            );
            finding.unproved()
        };
        Some(
            finding
                .about(format!("{name} {key}"))
                .measuring(TOTAL, total),
        )
    }
}

fn out_of_range(wanted: &Wanted, range: &LimitRange) -> Option<Finding> {
    let Wanted { what, at, size, .. } = wanted;
    let mut limits = range
        .limits
        .iter()
        .filter(|limit| limit.r#type == "PersistentVolumeClaim");
    let (rule, fix, gap) =
        limits.find_map(
            |limit| match (limit.min.get("storage"), limit.max.get("storage")) {
                (Some(min), _) if size < min => Some((
                    format!("demands at least {min}"),
                    format!("set it to {min} or more"),
                    *min - *size,
                )),
                (_, Some(max)) if size > max => Some((
                    format!("allows at most {max}"),
                    format!("set it to {max} or less"),
                    *size - *max,
                )),
                _ => None,
            },
        )?;
    let message = format!(
        "{what} asks for {size}; for a claim, LimitRange \"{}\" {rule}",
        range.name
    );
    Some(
        Finding::new(message, at, fix)
            .about(format!("{} {what}", range.name))
            .measuring("gap", gap),
    )
}
