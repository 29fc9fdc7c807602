//! The finding that other workloads leave too little of a quota, for a pod set or a gang.

use crate::fit::finding::Finding;
use crate::fit::inputs::CheckInputs;
use crate::model::quantity::Quantity;
use crate::model::resources::quota::Quota;
use crate::model::text::count;

/// What a workload needs of one line of a quota, beside what others use.
pub struct Shortage<'a> {
    pub quota: &'a Quota,
    pub key: &'a str,
    pub hard: Quantity,
    pub needed: Quantity,
    pub used_by_others: Quantity,
    pub is_lasting: bool,
}

impl Shortage<'_> {
    pub fn finding(&self, at: String, inputs: &CheckInputs<'_>) -> Option<Finding> {
        let Self {
            quota,
            key,
            hard,
            needed,
            is_lasting,
            ..
        } = *self;
        let held = inputs
            .usage
            .as_ref()
            .and_then(|usage| usage.held(quota, key))
            .filter(|held| needed + held.total > hard);
        let used = held.map_or(self.used_by_others, |held| held.total);
        if needed + used <= hard {
            return None;
        }
        let left = (hard - used).max(Quantity::ZERO);
        let short = format!(
            "it needs {key} {needed}, and ResourceQuota \"{}\" has {left} of {hard} left",
            quota.name
        );
        let Some(held) = held else {
            let message = format!("{short}, so it must wait for other pods to end");
            let fix = format!("wait, or raise the quota to {}", needed + used);
            return Some(Finding {
                wants_usage: is_lasting && inputs.usage.is_none(),
                ..Finding::new(message, at, fix).unproved()
            });
        };
        let (amount, holder) = &held.largest;
        let others = match held.holders - 1 {
            0 => String::new(),
            more => format!(", and {} the rest", count(more, "other workload")),
        };
        let fix = format!(
            "ask for at most {left} in all, shrink {holder}, or raise the quota to {}",
            needed + used
        );
        Some(Finding {
            proved: is_lasting,
            ..Finding::new(format!("{short}: {holder} holds {amount}{others}"), at, fix)
        })
    }
}
