//! What the checks would find if a running workload's template were applied today.

use std::sync::Arc;

use super::inputs::RiskInputs;
use super::quota;
use super::report::{CREATE_AGAIN, Risk};
use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::fit::checks::{
    daemon_overhead, devices, limit_range, node_size, placement, references, replica_fit, storage,
    units,
};
use crate::fit::defaults;
use crate::fit::definition::{Check, Found, Trait};
use crate::fit::engine::bounds;
use crate::fit::engine::ruling::Judge;
use crate::fit::engine::run_checks::{self, JudgedSet};
use crate::fit::finding::Finding;
use crate::fit::inputs::{CheckInputs, pod_changes};
use crate::fit::nodes::candidates::Candidates;
use crate::fit::quota::total;
use crate::model::api::cause::Cause;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::pod::PodObject;
use crate::model::k8s::selector::Toleration;
use crate::model::resources::demand::EffectivePod;
use crate::model::workload::{Kind, Template, Workload};

const LOOSEN: &str = "loosen the LimitRange, or change the pod template";
const ADD_NODE: &str = "add a node that suits it, or change what the pod template asks for";

/// The checks that a running workload can come to fail, each with the cause that its next pod would have. Some get
/// another fix, since a check's own may suspect a typo, and this template has worked.
const STRANDING: [(&Check, Cause, Option<&str>); 10] = [
    (
        &references::CHECK,
        Cause::CreateRejected,
        Some(CREATE_AGAIN),
    ),
    (&limit_range::CHECK, Cause::CreateRejected, Some(LOOSEN)),
    (&total::CHECK, Cause::QuotaExceeded, None),
    (&storage::CHECK, Cause::VolumeUnavailable, None),
    (&placement::CHECK, Cause::Unschedulable, Some(ADD_NODE)),
    (&node_size::CHECK, Cause::Unschedulable, Some(ADD_NODE)),
    (&devices::CHECK, Cause::Unschedulable, Some(ADD_NODE)),
    (
        &daemon_overhead::CHECK,
        Cause::Unschedulable,
        Some(ADD_NODE),
    ),
    (&replica_fit::CHECK, Cause::Unschedulable, None),
    (&units::CHECK, Cause::StartFailed, None),
];

pub fn find(
    running: &Workload,
    inputs: &RiskInputs<'_>,
    sample_pod: Option<&PodObject>,
) -> Vec<Risk> {
    let RiskInputs { checks, policy, .. } = inputs;
    if bounds::excess(running, None, checks.stores).is_some() {
        return Vec::new();
    }
    let workload = &as_admitted(running, checks, sample_pod);
    let set = &workload.pod_sets[0];
    if running.inactive_reason(set).is_some() {
        return Vec::new();
    }
    let defaults = defaults::of(checks.stores, &workload.meta.namespace, workload.pod());
    let pod = EffectivePod::new(workload.pod(), &defaults);
    let capacity = checks.capacity.as_deref();
    let nodes = capacity.map(|capacity| Candidates::new(capacity, &pod, workload.kind, policy));
    let is_daemon = workload.kind == Kind::DaemonSet;
    if is_daemon
        && nodes
            .as_ref()
            .is_some_and(|nodes| nodes.eligible_count() == 0)
    {
        return Vec::new();
    }
    // Kubernetes does not define which of two conflicting defaults a pod gets.
    let has_known_size = !(pod.defaulted && defaults::conflict(&defaults.limit_ranges));

    let mut risks = Vec::new();
    if has_known_size {
        risks = quota::find(workload, &pod, checks);
    }
    for found in run(workload, inputs) {
        // A DaemonSet that misses some of its nodes is not denied, but those pods can never run.
        let misses_nodes = is_daemon && has_known_size && !found.finding.proved;
        risks.extend(as_risk(found, misses_nodes));
    }
    if nodes.is_some_and(|nodes| nodes.capacity.shapes.is_empty() && nodes.pools.is_empty()) {
        let finding = Finding::new("no node is left".into(), set.spec_path.as_str(), ADD_NODE);
        risks.retain(|risk| risk.cause != Cause::Unschedulable);
        risks.push(Risk::new(Cause::Unschedulable, &placement::CHECK, finding));
    }
    let judge = Judge::new(running.into(), checks, policy);
    risks.retain(|risk| {
        !judge.is_switched_off(risk.found.check) && !judge.lacks_data_for(&risk.found)
    });
    risks
}

/// The workload with the template that its pods have after admission, as far as that is known.
fn as_admitted(
    running: &Workload,
    inputs: &CheckInputs<'_>,
    sample_pod: Option<&PodObject>,
) -> Workload {
    let written = &*running.pod_sets[0].template;
    let template = match sample_pod {
        Some(pod) => {
            let mut learned = pod_changes::learn(written, &written.spec, pod);
            // A pod that was given the default PriorityClass does not need that class to exist.
            let class = &mut learned.spec.priority_class_name;
            if inputs
                .stores
                .get::<PriorityClasses>()
                .get("", class)
                .is_none()
            {
                class.clone_from(&written.spec.priority_class_name);
            }
            learned
        }
        None => tolerating_its_devices(written),
    };
    // Without the labels of its release, no check expects that release to change a quota in a moment.
    let meta = Meta {
        name: running.meta.name.clone(),
        namespace: running.meta.namespace.clone(),
        ..Meta::default()
    };
    let mut workload = Workload {
        meta,
        ..running.clone()
    };
    workload.pod_sets[0].template = Arc::new(template);
    workload
}

/// Managed clusters run the admission plugin ExtendedResourceToleration, which adds these tolerations.
fn tolerating_its_devices(written: &Template) -> Template {
    let limits = written
        .spec
        .all_containers()
        .flat_map(|it| it.resources.limits.iter());
    let devices = limits.filter(|(resource, _)| resource.contains('/'));
    let mut template = written.clone();
    template
        .spec
        .tolerations
        .extend(devices.map(|(resource, _)| Toleration {
            key: resource.into(),
            operator: "Exists".into(),
            ..Toleration::default()
        }));
    template
}

fn run(workload: &Workload, inputs: &RiskInputs<'_>) -> Vec<Found> {
    let subject = JudgedSet {
        workload,
        set: &workload.pod_sets[0],
        running: None,
        previous: None,
        is_update: false,
        rolls_out: &|| false,
    };
    let audit = CheckInputs {
        is_audit: true,
        usage: None,
        ..inputs.checks.clone()
    };
    run_checks::on_pod_set(&subject, &audit, inputs.policy)
}

fn as_risk(Found { check, mut finding }: Found, misses_nodes: bool) -> Option<Risk> {
    let (_, cause, fix) = STRANDING.into_iter().find(|(known, ..)| *known == check)?;
    let misses_nodes = misses_nodes && cause == Cause::Unschedulable;
    // The ceiling is Plimsoll's rule, which controllers are not held to. A quota's amounts are in `quota`.
    let is_left_out = finding.ceiling
        || finding.is_circumstantial
        || (*check == total::CHECK && finding.is_about_all_pods());
    if is_left_out || !(finding.proved || misses_nodes) {
        return None;
    }
    if let Some(fix) = fix {
        finding.fix = fix.into();
    }
    let risk = Risk::new(cause, check, finding);
    Some(Risk {
        spares_some_pods: risk.spares_some_pods || misses_nodes,
        depends_on_requests: !check.has(Trait::IgnoresRequests)
            && ![&references::CHECK, &placement::CHECK].contains(&check),
        ..risk
    })
}
