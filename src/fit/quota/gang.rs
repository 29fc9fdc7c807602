//! `quota` and `quota-remaining` for the pod sets of a gang, which count together.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{remaining, total};
use crate::fit::defaults;
use crate::fit::definition::Found;
use crate::fit::engine::run_checks;
use crate::fit::finding::{Finding, TOTAL};
use crate::fit::inputs::CheckInputs;
use crate::model::Str;
use crate::model::k8s::release::Release;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::{EffectivePod, Footprint};
use crate::model::resources::quota::Quota;
use crate::model::text::count;
use crate::model::workload::{PodSet, Workload};

/// How many sets a message lists.
const MOST_LISTED: usize = 4;

struct Member<'a> {
    set: &'a PodSet,
    pod: Footprint,
}

/// The sets that are about to run, or all if none is.
pub struct Members<'a> {
    workload: &'a Workload,
    members: Vec<Member<'a>>,
    quotas: BTreeMap<Str, Arc<Quota>>,
    /// Why none is about to run.
    pub inactive_reason: Option<&'static str>,
    /// Which LimitRange gives their defaults is undefined.
    is_uncertain: bool,
}

/// What some sets that run together take of one line of a quota.
struct Bill<'a> {
    quota: &'a Quota,
    key: &'a str,
    hard: Quantity,
    /// With what each pod takes, the set that takes the most first.
    parts: Vec<(&'a PodSet, Quantity)>,
    /// The least with which they can run.
    needed: Quantity,
    wanted: Quantity,
}

impl<'a> Members<'a> {
    pub fn of(workload: &'a Workload, inputs: &CheckInputs<'_>) -> Self {
        let namespace = &workload.meta.namespace;
        let sets = || workload.pod_sets.iter().filter(|set| set.count > 0);
        let is_awake = sets().any(|set| workload.inactive_reason(set).is_none());
        let mut gang = Self {
            workload,
            members: Vec::new(),
            quotas: BTreeMap::new(),
            inactive_reason: sets()
                .find_map(|set| workload.inactive_reason(set))
                .filter(|_| !is_awake),
            is_uncertain: false,
        };
        for set in sets().filter(|set| !is_awake || workload.inactive_reason(set).is_none()) {
            let defaults = defaults::of(inputs.stores, namespace, &set.template.spec);
            let pod = EffectivePod::new(&set.template.spec, &defaults);
            gang.is_uncertain |=
                pod.defaulted && run_checks::defaults_conflict(&defaults.limit_ranges);
            let quotas = run_checks::quotas(inputs, namespace, &pod).into_iter();
            gang.quotas
                .extend(quotas.map(|quota| (quota.name.clone(), quota)));
            gang.members.push(Member {
                set,
                pod: pod.footprint,
            });
        }
        gang
    }

    /// Whether an update keeps every template, and asks for no more pods.
    pub fn are_within(&self, old: &Members<'_>) -> bool {
        let is_within = |new: &PodSet, old: &PodSet| {
            (&new.name, new.role.is_alone) == (&old.name, old.role.is_alone)
                && new.count <= old.count
                && new.needed() <= old.needed()
                && new.template == old.template
        };
        let enough = |members: &Members<'_>| members.workload.gang.map(|gang| gang.enough);
        let mut members = self.members.iter();
        enough(self) <= enough(old)
            && members.all(|new| old.members.iter().any(|old| is_within(new.set, old.set)))
    }

    /// `running` is the same workload before an update, which `is_applied` unless it is only scaled.
    pub fn findings(
        &self,
        running: Option<&Members<'_>>,
        is_applied: bool,
        inputs: &CheckInputs<'_>,
    ) -> Vec<Found> {
        let mut found = Vec::new();
        for quota in self.quotas.values() {
            let is_its_own = quota.release.is(&Release::of(&self.workload.meta));
            for (key, hard) in quota.hard.iter() {
                let Some(bill) = self.largest_bill(quota, key, *hard) else {
                    continue;
                };
                let (check, finding) = if bill.needed > bill.hard {
                    (&total::CHECK, bill.over())
                } else if let Some(finding) = self.crowded_out(&bill, running, inputs) {
                    (
                        &remaining::CHECK,
                        finding.doubted(is_applied.then_some(remaining::MAY_BE_FREED)),
                    )
                } else if bill.wanted > bill.hard {
                    (&total::CHECK, bill.in_part())
                } else {
                    continue;
                };
                let finding = Finding {
                    proved: finding.proved && !self.is_uncertain,
                    ..finding.doubted(is_its_own.then_some(total::MAY_BE_RAISED))
                };
                let finding = finding
                    .about(format!("{} {key}", quota.name))
                    .measuring(TOTAL, bill.needed);
                found.push(Found { check, finding });
            }
        }
        found
    }

    /// Of the sets that run together, or of one that runs alone. `None` if one pod is too much, which `quota` says.
    fn largest_bill<'b>(
        &'b self,
        quota: &'b Quota,
        key: &'b str,
        hard: Quantity,
    ) -> Option<Bill<'b>> {
        let parts = self
            .members
            .iter()
            .map(|member| (member.set, quota.usage(&member.pod, key)));
        if parts.clone().any(|(_, each)| each > hard) {
            return None;
        }
        let (alone, together): (Vec<_>, Vec<_>) = parts.partition(|(set, _)| set.role.is_alone);
        let enough = self.workload.gang.map_or(0, |gang| gang.enough);
        let groups = alone
            .into_iter()
            .map(|part| (vec![part], 0))
            .chain([(together, enough)]);
        let bills = groups.map(|(mut parts, enough)| {
            let needed = least(&mut parts, enough.into());
            parts.retain(|(_, each)| each.is_positive());
            parts.sort_by_key(|(set, each)| std::cmp::Reverse(*each * set.count));
            let wanted = parts
                .iter()
                .fold(Quantity::ZERO, |sum, (set, each)| sum + *each * set.count);
            Bill {
                quota,
                key,
                hard,
                parts,
                needed,
                wanted,
            }
        });
        bills
            .filter(|bill| !bill.parts.is_empty())
            .max_by_key(|bill| (bill.needed, bill.wanted))
    }

    fn crowded_out(
        &self,
        bill: &Bill<'_>,
        running: Option<&Members<'_>>,
        inputs: &CheckInputs<'_>,
    ) -> Option<Finding> {
        let own = running
            .iter()
            .flat_map(|old| &old.members)
            .fold(Quantity::ZERO, |sum, member| {
                sum + bill.quota.usage(&member.pod, bill.key) * member.set.count
            });
        let shortage = remaining::Shortage {
            quota: bill.quota,
            key: bill.key,
            hard: bill.hard,
            needed: bill.needed,
            used_by_others: (bill.quota.used.of(bill.key) - own).max(Quantity::ZERO),
            is_lasting: self.workload.is_long_running(),
        };
        shortage
            .finding(bill.at(), inputs)
            .filter(|_| bill.needed.is_positive())
    }
}

/// What each set needs, and the cheapest of the other pods until there are enough.
fn least(parts: &mut [(&PodSet, Quantity)], enough: i64) -> Quantity {
    parts.sort_by_key(|(_, each)| *each);
    let mut lacking = enough - parts.iter().map(|(set, _)| set.needed()).sum::<i64>();
    let mut sum = Quantity::ZERO;
    for (set, each) in parts {
        let more = lacking.clamp(0, set.count - set.needed());
        lacking -= more;
        sum = sum + *each * (set.needed() + more);
    }
    sum
}

impl Bill<'_> {
    fn at(&self) -> String {
        let counted = self
            .parts
            .iter()
            .find(|(set, _)| !set.count_path.is_empty());
        let first = self.parts.first().map(|(set, _)| &set.spec_path);
        let path = counted.map(|(set, _)| &set.count_path).or(first);
        path.map(Str::to_string).unwrap_or_default()
    }

    /// `5 pods need cpu 9 (workers: 4 x 2, head: 1 x 1); ResourceQuota "team" allows 8 in all`.
    fn sentence(&self) -> String {
        let part = |(set, each): &(&PodSet, Quantity)| match set.name.as_str() {
            "" => format!("{each} each"),
            name => format!("{name}: {} x {each}", set.count),
        };
        let mut parts: Vec<String> = self.parts.iter().take(MOST_LISTED).map(part).collect();
        if let Some(more @ 1..) = self.parts.len().checked_sub(MOST_LISTED) {
            parts.push(format!("and {}", count(more, "more set")));
        }
        format!(
            "{} need {} {} ({}); ResourceQuota \"{}\" allows {} in all",
            count(
                self.parts.iter().map(|(set, _)| set.count).sum::<i64>(),
                "pod"
            ),
            self.key,
            self.wanted,
            parts.join(", "),
            self.quota.name,
            self.hard
        )
    }

    fn over(&self) -> Finding {
        let mut message = self.sentence();
        if self.needed < self.wanted {
            message += &format!(", and the fewest that can run need {}", self.needed);
        }
        let fix = format!(
            "run fewer pods, ask for less in each, or raise the quota to {}",
            self.wanted
        );
        Finding::new(message, self.at(), fix)
    }

    fn in_part(&self) -> Finding {
        let message = format!("{}, so only some run at a time", self.sentence());
        let fix = format!("run fewer pods, or raise the quota to {}", self.wanted);
        Finding::new(message, self.at(), fix).unproved()
    }
}
