//! `quota` and `quota-remaining` for the pod sets of a gang, which count together.

use super::shortage::Shortage;
use super::{MAY_BE_FREED, MAY_BE_RAISED};
use crate::fit::finding::{Finding, TOTAL};
use crate::fit::inputs::gang::{GangCase, Members};
use crate::model::Str;
use crate::model::k8s::release::Release;
use crate::model::quantity::Quantity;
use crate::model::resources::quota::Quota;
use crate::model::text::count;
use crate::model::workload::PodSet;

/// How many sets a message lists.
const MOST_LISTED: usize = 4;

/// What some sets that run together take of one line of a quota.
struct Bill<'a> {
    quota: &'a Quota,
    key: &'a str,
    hard: Quantity,
    /// Each set with what one of its pods takes. The set that takes the most in all is first.
    parts: Vec<(&'a PodSet, Quantity)>,
    /// What the fewest pods that can run take. `wanted` is what all the pods take.
    needed: Quantity,
    wanted: Quantity,
}

/// `quota`: the gang needs more than a quota allows, or only a part of it can run at a time.
pub fn over_quota(case: &GangCase<'_>, found: &mut Vec<Finding>) {
    for_each_bill(case.gang, found, |bill| {
        if bill.needed > bill.hard {
            return Some(bill.over());
        }
        (bill.wanted > bill.hard && shortage(case, bill).is_none()).then(|| bill.in_part())
    });
}

/// `quota-remaining`: the gang fits a quota, but not in what other workloads leave of it.
pub fn crowded_out(case: &GangCase<'_>, found: &mut Vec<Finding>) {
    for_each_bill(case.gang, found, |bill| {
        let finding = shortage(case, bill).filter(|_| bill.needed <= bill.hard)?;
        Some(finding.doubted(case.is_update.then_some(MAY_BE_FREED)))
    });
}

fn for_each_bill(
    gang: &Members<'_>,
    found: &mut Vec<Finding>,
    find: impl Fn(&Bill<'_>) -> Option<Finding>,
) {
    for quota in gang.quotas.values() {
        let is_same_release = quota.release.is(&Release::of(&gang.workload.meta));
        let bills = quota
            .hard
            .iter()
            .filter_map(|(key, hard)| largest_bill(gang, quota, key, *hard));
        for bill in bills {
            let Some(mut finding) = find(&bill) else {
                continue;
            };
            finding.proved &= !gang.is_uncertain;
            found.push(
                finding
                    .doubted(is_same_release.then_some(MAY_BE_RAISED))
                    .about(format!("{} {}", quota.name, bill.key))
                    .measuring(TOTAL, bill.needed),
            );
        }
    }
}

/// The bill of the sets that run together, or of one set that runs alone, whichever is larger.
/// `None` if a single pod exceeds the line, since `quota` reports that for the pod's set.
fn largest_bill<'b>(
    gang: &'b Members<'_>,
    quota: &'b Quota,
    key: &'b str,
    hard: Quantity,
) -> Option<Bill<'b>> {
    let parts = gang
        .members
        .iter()
        .map(|member| (member.set, quota.usage(&member.pod, key)));
    if parts.clone().any(|(_, each)| each > hard) {
        return None;
    }
    let (alone, together): (Vec<_>, Vec<_>) = parts.partition(|(set, _)| set.role.is_alone);
    let enough = gang.workload.gang.map_or(0, |gang| gang.enough);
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

fn shortage(case: &GangCase<'_>, bill: &Bill<'_>) -> Option<Finding> {
    let own = case
        .running
        .iter()
        .flat_map(|old| &old.members)
        .fold(Quantity::ZERO, |sum, member| {
            sum + bill.quota.usage(&member.pod, bill.key) * member.set.count
        });
    let shortage = Shortage {
        quota: bill.quota,
        key: bill.key,
        hard: bill.hard,
        needed: bill.needed,
        used_by_others: (bill.quota.used.of(bill.key) - own).max(Quantity::ZERO),
        is_lasting: case.gang.workload.is_long_running(),
    };
    shortage
        .finding(bill.at(), case.inputs)
        .filter(|_| bill.needed.is_positive())
}

/// Sums the pods that each set needs, and then the cheapest other pods until there are `enough`.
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
