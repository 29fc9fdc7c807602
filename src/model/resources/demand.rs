//! The pod that the API server would make of a template, and what it asks of a node and a quota.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::Str;
use crate::model::k8s::namespace_rules::{LimitRange, RuntimeClass};
use crate::model::k8s::pod_spec::{Container, PodSpec, Requirements};
use crate::model::map::Resources;
use crate::model::quantity::Quantity;

/// The cluster's objects from which admission fills in a pod's defaults.
#[derive(Clone, Default)]
pub struct Defaults {
    /// In the order in which their defaults are applied.
    pub limit_ranges: Vec<Arc<LimitRange>>,
    pub runtime_class: Option<Arc<RuntimeClass>>,
    pub priority_class: Str,
    /// Before Kubernetes 1.37, pod-level requests are defaulted before the LimitRanges apply.
    pub pod_level_comes_first: bool,
}

pub struct EffectivePod<'a> {
    pub spec: &'a PodSpec,
    /// Init containers first.
    pub containers: Vec<EffectiveContainer<'a>>,
    pub pod_level: Requirements,
    /// The whole pod, without overhead.
    pub total: Requirements,
    pub overhead: &'a Resources,
    pub footprint: Footprint,
    /// Whether a LimitRange supplied any value.
    pub defaulted: bool,
    pub defaults: &'a Defaults,
}

pub struct EffectiveContainer<'a> {
    pub written: &'a Container,
    pub is_init: bool,
    pub index: usize,
    pub resources: Requirements,
}

/// The properties of a pod that the scheduler and a quota count. Overhead is included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    pub requests: Resources,
    pub limits: Resources,
    pub best_effort: bool,
    pub has_deadline: bool,
    pub cross_namespace_affinity: bool,
    pub priority_class: Str,
}

impl Footprint {
    fn new(
        spec: &PodSpec,
        defaults: &Defaults,
        total: &Requirements,
        pod_level: &Requirements,
        overhead: &Resources,
    ) -> Self {
        let Requirements {
            mut requests,
            mut limits,
        } = total.clone();
        requests.add(overhead);
        for (name, extra) in overhead.positive() {
            if limits.of(name).is_positive() {
                limits.set(name, limits.of(name) + extra);
            }
        }
        let classed = if pod_level.is_empty() {
            total
        } else {
            pod_level
        };
        let is_set = |name: &str| {
            classed.requests.of(name).is_positive() || classed.limits.of(name).is_positive()
        };
        Self {
            requests,
            limits,
            best_effort: !is_set("cpu") && !is_set("memory"),
            has_deadline: spec.active_deadline_seconds.is_some(),
            cross_namespace_affinity: spec.has_cross_namespace_affinity(),
            priority_class: match spec.priority_class_name.as_str() {
                "" => defaults.priority_class.clone(),
                named => named.into(),
            },
        }
    }
}

/// A pod's requests or limits: the larger of its running containers' sum and the peak while each init container runs.
pub fn aggregate(
    containers: &[EffectiveContainer<'_>],
    side: fn(&Requirements) -> &Resources,
) -> Resources {
    // For each resource: the sum of the containers that keep running, and the peak of the init containers.
    let mut amounts: BTreeMap<&str, (Quantity, Quantity)> = BTreeMap::new();
    for container in containers {
        let runs_on = !container.is_init || container.written.is_sidecar();
        for (name, amount) in side(&container.resources).iter() {
            let (running, starting) = amounts.entry(name).or_default();
            if runs_on {
                *running = *running + *amount;
            } else {
                *starting = (*starting).max(*running + *amount);
            }
        }
    }
    // `max` returns its second argument on a tie, so the running containers' suffix is the one that is printed.
    let amounts = amounts.into_iter();
    amounts
        .map(|(name, (running, starting))| (name, starting.max(running)))
        .collect()
}

fn is_pod_level(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory") || resource.starts_with("hugepages-")
}

fn containers_of(spec: &PodSpec) -> Vec<EffectiveContainer<'_>> {
    let init = spec.init_containers.iter().enumerate();
    let app = spec.containers.iter().enumerate();
    init.map(|entry| (true, entry))
        .chain(app.map(|entry| (false, entry)))
        .map(|(is_init, (index, written))| EffectiveContainer {
            written,
            is_init,
            index,
            resources: written.resources.in_a_pod(),
        })
        .collect()
}

/// The pod-level resources. If there are limits, a missing request defaults to the containers' sum, or else the limit.
fn pod_level_of(spec: &PodSpec, containers: &[EffectiveContainer<'_>]) -> Requirements {
    let mut pod_level = spec.resources.clone();
    if !pod_level.limits.is_empty() {
        let mut summed = aggregate(containers, |r| &r.requests);
        summed.retain(|name, _| matches!(name, "cpu" | "memory"));
        pod_level.requests.fill_from(&summed);
        pod_level.requests.fill_from(&spec.resources.limits);
    }
    pod_level
}

impl<'a> EffectivePod<'a> {
    pub fn new(spec: &'a PodSpec, defaults: &'a Defaults) -> Self {
        let mut containers = containers_of(spec);
        let early = defaults
            .pod_level_comes_first
            .then(|| pod_level_of(spec, &containers));
        let mut defaulted = false;
        let ranges = defaults.limit_ranges.iter();
        for limit in ranges.filter_map(|range| range.for_containers()) {
            for EffectiveContainer { resources, .. } in &mut containers {
                defaulted |= resources.limits.fill_from(&limit.default);
                defaulted |= resources.requests.fill_from(&limit.default_request);
            }
        }

        let pod_level = early.unwrap_or_else(|| pod_level_of(spec, &containers));
        let whole = |side: fn(&Requirements) -> &Resources| {
            let mut total = side(&pod_level).clone();
            total.retain(|name, _| is_pod_level(name));
            total.fill_from(&aggregate(&containers, side));
            total
        };
        let total = Requirements {
            requests: whole(|r| &r.requests),
            limits: whole(|r| &r.limits),
        };
        let overhead = match &defaults.runtime_class {
            Some(class) if spec.overhead.is_empty() => &class.overhead.pod_fixed,
            _ => &spec.overhead,
        };

        Self {
            footprint: Footprint::new(spec, defaults, &total, &pod_level, overhead),
            spec,
            containers,
            pod_level,
            total,
            overhead,
            defaulted,
            defaults,
        }
    }

    /// The name of the first LimitRange that has a default request or limit for the resource.
    pub fn default_source(&self, side: Side, resource: &str) -> Option<&'a str> {
        let supplies = |range: &&Arc<LimitRange>| {
            range.for_containers().is_some_and(|limit| match side {
                Side::Requests => limit.default_request.has(resource),
                Side::Limits => limit.default.has(resource),
            })
        };
        let range = self.defaults.limit_ranges.iter().find(supplies)?;
        Some(&range.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Requests,
    Limits,
}

impl Side {
    pub fn of(self, requirements: &Requirements) -> &Resources {
        match self {
            Self::Requests => &requirements.requests,
            Self::Limits => &requirements.limits,
        }
    }

    pub fn field(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Limits => "limits",
        }
    }

    pub fn noun(self) -> &'static str {
        self.field().trim_end_matches('s')
    }
}

impl EffectiveContainer<'_> {
    pub fn label(&self) -> String {
        let role = if self.is_init {
            "init container"
        } else {
            "container"
        };
        match self.written.name.as_str() {
            "" => format!("{role} {}", self.index),
            name => format!("{role} \"{name}\""),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cpu(spec: Value) -> String {
        let spec: PodSpec = serde_json::from_value(spec).unwrap();
        EffectivePod::new(&spec, &Defaults::default())
            .footprint
            .requests
            .of("cpu")
            .to_string()
    }

    fn asks(cpu: u32) -> Value {
        json!({"resources": {"requests": {"cpu": cpu}}})
    }

    #[test]
    fn an_init_container_runs_beside_only_the_sidecars_before_it() {
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 2}}});
        assert_eq!(
            cpu(json!({"initContainers": [sidecar, asks(5)], "containers": [asks(1)]})),
            "7"
        );
        assert_eq!(
            cpu(json!({"initContainers": [asks(5), sidecar], "containers": [asks(1)]})),
            "5"
        );
        assert_eq!(
            cpu(json!({"initContainers": [asks(5), sidecar], "containers": [asks(3), asks(1)]})),
            "6"
        );
    }

    #[test]
    fn a_pod_level_limit_stands_in_only_when_no_container_asks() {
        let limit = json!({"limits": {"cpu": 9}});
        assert_eq!(
            cpu(json!({"resources": limit, "containers": [{}], "overhead": {"cpu": 1}})),
            "10"
        );
        assert_eq!(
            cpu(json!({"resources": limit, "containers": [asks(2)]})),
            "2"
        );
    }
}
