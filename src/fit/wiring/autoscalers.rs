//! A HorizontalPodAutoscaler names a workload that does not exist, or a utilization of a request that a container lacks.

use serde_json::Value;

use super::{Backend, WiredObject, Wiring};
use crate::cache::Stores;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::fit::defaults;
use crate::fit::finding::Finding;
use crate::model::k8s::meta::group_of;
use crate::model::resources::demand::EffectivePod;
use crate::model::text::misspelt;
use crate::model::workload::Kind;
use crate::model::workload::uses::items;

const TARGET: &str = "spec.scaleTargetRef";

/// A metric that is a share of a request.
struct Utilization<'a> {
    resource: &'a str,
    /// `None` stands for all the containers.
    container: Option<&'a str>,
    at: String,
}

fn utilizations(spec: &Value) -> Vec<Utilization<'_>> {
    let metrics = items(spec, "metrics", "spec");
    // That is the default of autoscaling/v2, and the only metric of v1.
    if metrics.is_empty() {
        return vec![Utilization {
            resource: "cpu",
            container: None,
            at: "spec".into(),
        }];
    }
    let all = metrics.into_iter().filter_map(|(metric, at)| {
        let source = metric.get("resource").or(metric.get("containerResource"))?;
        source["target"].get("averageUtilization")?;
        Some(Utilization {
            resource: source["name"].as_str()?,
            container: source["container"].as_str(),
            at,
        })
    });
    all.collect()
}

pub(super) fn find(wiring: &Wiring, autoscaler: &WiredObject, stores: &Stores) -> Vec<Finding> {
    let text = |field: &str| {
        autoscaler.spec["scaleTargetRef"][field]
            .as_str()
            .unwrap_or_default()
    };
    let (Some(kind), name) = (
        Kind::named(group_of(text("apiVersion")), text("kind")),
        text("name"),
    ) else {
        return Vec::new();
    };
    let mut all = wiring.backends.iter();
    let Some(target) = all.find(|it| it.workload.kind == kind && it.workload.meta.name == name)
    else {
        return Vec::from_iter(has_no_target(wiring, kind, name));
    };
    // A LimitRange that cannot be read may supply the request.
    if target.is_a_sketch() || stores.get::<LimitRanges>().health().has_failed() {
        return Vec::new();
    }
    let metrics = utilizations(&autoscaler.spec).into_iter();
    let findings = metrics.filter_map(|metric| lacks_request(target, metric, stores));
    findings.collect()
}

fn has_no_target(wiring: &Wiring, kind: Kind, name: &str) -> Option<Finding> {
    let workloads = || wiring.backends.iter().map(|backend| &backend.workload);
    let of_kind = workloads().filter(|it| it.kind == kind);
    let namesake = workloads().find(|it| it.meta.name == name && it.is_long_running());
    let fix = match (
        misspelt(name, of_kind.map(|it| it.meta.name.as_str())),
        namesake,
    ) {
        (Some(meant), _) => format!("did you mean \"{meant}\"?"),
        (None, Some(other)) => format!("did you mean {}?", other.label()),
        (None, None) if wiring.rules_out(&[kind.name()]) => "create it, or correct the name".into(),
        (None, None) => return None,
    };
    let message = format!("it scales {} \"{name}\", which does not exist", kind.name());
    Some(Finding::new(message, TARGET, fix))
}

fn lacks_request(target: &Backend, metric: Utilization<'_>, stores: &Stores) -> Option<Finding> {
    let (spec, resource) = (&target.template.spec, metric.resource);
    let defaults = defaults::of(stores, &target.workload.meta.namespace, spec);
    let pod = EffectivePod::new(spec, &defaults);
    if metric.container.is_none() && pod.pod_level.requests.has(resource) {
        return None;
    }
    let lacking = pod.containers.iter().find(|it| {
        (!it.is_init || it.written.is_sidecar())
            && metric.container.is_none_or(|name| it.written.name == name)
            && !it.resources.requests.has(resource)
    })?;
    let (who, workload) = (lacking.label(), target.workload.label());
    Some(Finding::new(
        format!(
            "it cannot compute the utilization of {resource}, because {who} of {workload} requests none"
        ),
        metric.at,
        format!("set that container's requests.{resource}, or target an averageValue"),
    ))
}
