//! The pod sets of a gang, which run together and so count together against a quota.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::CheckInputs;
use crate::fit::defaults;
use crate::model::Str;
use crate::model::resources::demand::{EffectivePod, Footprint};
use crate::model::resources::quota::Quota;
use crate::model::workload::{PodSet, Workload};

/// What a check that runs on a gang is given.
pub struct GangCase<'a> {
    pub gang: &'a Members<'a>,
    /// The same gang before an update.
    pub running: Option<&'a Members<'a>>,
    /// An apply changes a workload that exists. Scaling does not count.
    pub is_update: bool,
    pub inputs: &'a CheckInputs<'a>,
}

pub struct Member<'a> {
    pub set: &'a PodSet,
    pub pod: Footprint,
}

/// A gang's active pod sets, or all its sets if none is active.
pub struct Members<'a> {
    pub workload: &'a Workload,
    pub members: Vec<Member<'a>>,
    pub quotas: BTreeMap<Str, Arc<Quota>>,
    /// Set if no pod set is active.
    pub inactive_reason: Option<&'static str>,
    /// Several LimitRanges give different defaults, so the pods' size is not known.
    pub is_uncertain: bool,
}

impl<'a> Members<'a> {
    pub fn of(workload: &'a Workload, inputs: &CheckInputs<'_>) -> Self {
        let namespace = &workload.meta.namespace;
        let sets = || workload.pod_sets.iter().filter(|set| set.count > 0);
        let is_active = sets().any(|set| workload.inactive_reason(set).is_none());
        let mut gang = Self {
            workload,
            members: Vec::new(),
            quotas: BTreeMap::new(),
            inactive_reason: sets()
                .find_map(|set| workload.inactive_reason(set))
                .filter(|_| !is_active),
            is_uncertain: false,
        };
        for set in sets().filter(|set| !is_active || workload.inactive_reason(set).is_none()) {
            let defaults = defaults::of(inputs.stores, namespace, &set.template.spec);
            let pod = EffectivePod::new(&set.template.spec, &defaults);
            gang.is_uncertain |= pod.defaulted && defaults::conflict(&defaults.limit_ranges);
            let quotas = inputs.quotas_for(namespace, &pod).into_iter();
            gang.quotas
                .extend(quotas.map(|quota| (quota.name.clone(), quota)));
            gang.members.push(Member {
                set,
                pod: pod.footprint,
            });
        }
        gang
    }

    /// Whether an update from `old` keeps every template and asks for no more pods.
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
}
