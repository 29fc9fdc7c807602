//! The defaults that the API server gives a pod at admission.

use std::collections::HashMap;
use std::sync::Arc;

use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::cache::kinds::cluster::runtime_classes::RuntimeClasses;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::{Stores, WatchedKind, watched};
use crate::model::k8s::namespace_rules::LimitRange;
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::resources::demand::{Defaults, EffectivePod, Footprint};

pub const NEEDS: [WatchedKind; 3] = [
    watched::<LimitRanges>(),
    watched::<RuntimeClasses>(),
    watched::<PriorityClasses>(),
];

pub fn of(stores: &Stores, namespace: &str, spec: &PodSpec) -> Defaults {
    let classes = stores
        .get::<PriorityClasses>()
        .filter(|class| class.global_default);
    let class = classes.iter().min_by_key(|class| class.value);
    Defaults {
        limit_ranges: stores.get::<LimitRanges>().in_namespace(namespace),
        runtime_class: stores
            .get::<RuntimeClasses>()
            .get("", &spec.runtime_class_name),
        priority_class: class
            .map(|class| class.metadata.name.clone())
            .unwrap_or_default(),
        pod_level_comes_first: stores.server.read().minor.is_some_and(|minor| minor < 37),
    }
}

pub fn footprint(stores: &Stores, namespace: &str, spec: &PodSpec) -> Footprint {
    EffectivePod::new(spec, &of(stores, namespace, spec)).footprint
}

/// Whether two LimitRanges give different defaults for the same resource.
pub fn conflict(ranges: &[Arc<LimitRange>]) -> bool {
    let mut firsts = HashMap::new();
    let limits = ranges.iter().filter_map(|range| range.for_containers());
    let mut defaults = limits.flat_map(|limit| {
        let sides = [&limit.default, &limit.default_request]
            .into_iter()
            .enumerate();
        sides.flat_map(|(side, amounts)| amounts.iter().map(move |entry| (side, entry)))
    });
    ranges.len() > 1
        && defaults
            .any(|(side, (name, amount))| *firsts.entry((side, name)).or_insert(amount) != amount)
}
