//! Pods can differ from their template, because webhooks and autoscalers change them. This file
//! finds the signs that they will, and learns the changes from a sample pod.

use std::collections::{HashMap, HashSet};

use super::{Case, namespace_labels};
use crate::cache::kinds::autoscaling::vertical::VerticalAutoscalers;
use crate::cache::kinds::cluster::pod_mutators::{MutatingPolicies, MutatingWebhooks, Reach};
use crate::cache::{Stores, WatchedKind, watched};
use crate::model::Str;
use crate::model::k8s::pod::{Phase, PodObject};
use crate::model::k8s::pod_spec::{Container, PodSpec};
use crate::model::map::Resources;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::Side;
use crate::model::workload::{Kind, Template, Workload, limits};

pub const NEEDS: [WatchedKind; 3] = [
    watched::<MutatingWebhooks>(),
    watched::<MutatingPolicies>(),
    watched::<VerticalAutoscalers>(),
];

const OPENSHIFT_OVERRIDE: &str =
    "clusterresourceoverrides.admission.autoscaling.openshift.io/enabled";

/// Whether the container is a placeholder that Istio replaces, including its resources.
pub fn is_filled_in(container: &Container) -> bool {
    container.image == "auto"
}

/// A doubt for a finding about a missing value, if another webhook or policy may change the pods.
pub fn may_supply(case: &Case<'_>) -> Option<&'static str> {
    case.is_mutated
        .get_or_init(|| is_mutated(case))
        .then_some("a webhook may set it")
}

fn is_mutated(case: &Case<'_>) -> bool {
    let stores = case.inputs.stores;
    let namespace = namespace_labels(stores, &case.workload.meta.namespace);
    // An operator gives the pods labels that their template lacks.
    let is_relabelled = case.workload.kind == Kind::Custom;
    let reaches = |reach: &Reach| {
        reach.namespace_selector.matches(&namespace)
            && (is_relabelled
                || reach
                    .object_selector
                    .matches(&case.set.template.metadata.labels))
    };
    let (webhooks, policies) = (
        stores.get::<MutatingWebhooks>(),
        stores.get::<MutatingPolicies>(),
    );
    let mut all = webhooks.all().into_iter().chain(policies.all());
    webhooks.health().has_failed()
        || policies.health().has_failed()
        || all.any(|mutator| mutator.iter().any(reaches))
}

/// A doubt, if something may give a workload's pods other amounts than its template has.
pub fn resizer(stores: &Stores, workload: &Workload) -> Option<&'static str> {
    let namespace = &workload.meta.namespace;
    let mut targets = stores
        .get::<VerticalAutoscalers>()
        .in_namespace(namespace)
        .into_iter();
    if targets
        .any(|target| (&target.kind, &target.name) == (&workload.kind_name, &workload.meta.name))
    {
        return Some("a VPA may change its requests");
    }
    if stores
        .gap_in(watched::<VerticalAutoscalers>(), namespace)
        .is_some()
    {
        return Some("a VPA that cannot be read may change its requests");
    }
    let is_overridden = namespace_labels(stores, namespace).is_true(OPENSHIFT_OVERRIDE);
    is_overridden.then_some("OpenShift may lower its requests")
}

/// Whether a workload may have pods that were made from the template that it has now.
pub fn may_have_sample_pod(workload: &Workload) -> bool {
    let status = &workload.status;
    let is_rolled_out = workload.is_observed() && status.updated_replicas > 0;
    // A gang's pods do not say which of its templates they came from.
    workload.kind.is_long_running()
        && workload.gang.is_none()
        && (status.observed_generation == 0 || is_rolled_out)
}

/// The newest of a workload's own pods.
pub fn sample_pod<'a>(workload: &Workload, pods: &'a [PodObject]) -> Option<&'a PodObject> {
    let own = pods.iter().filter(|pod| {
        pod.metadata
            .owner()
            .is_some_and(|owner| workload.owns_pods_of(owner))
            && !pod.metadata.is_deleting()
            && pod.status.phase != Phase::Failed
            && limits::check_pods([&pod.spec].into_iter()).is_ok()
    });
    own.max_by_key(|pod| pod.metadata.creation_timestamp)
}

/// Applies to `template` the changes that turned `made_from` into `sample_pod`.
pub fn learn(template: &Template, made_from: &PodSpec, sample_pod: &PodObject) -> Template {
    let (mut learned, real) = (template.clone(), &sample_pod.spec);
    // A LimitRange's defaults are not learned, since today's LimitRange supplies its own.
    let annotations = &sample_pod.metadata.annotations;
    let note = annotations
        .text("kubernetes.io/limit-ranger")
        .unwrap_or_default();
    let defaulted = &note.split([' ', ',']).collect();
    let spec = &mut learned.spec;
    let written: HashMap<&Str, &Container> = made_from
        .all_containers()
        .map(|old| (&old.name, old))
        .collect();
    for (own, real) in [
        (&mut spec.init_containers, &real.init_containers),
        (&mut spec.containers, &real.containers),
    ] {
        let places: HashMap<Str, usize> = own.iter().map(|own| own.name.clone()).zip(0..).collect();
        for real in real {
            match (written.get(&real.name), places.get(&real.name)) {
                (Some(written), Some(at)) => learn_amounts(&mut own[*at], written, real, defaulted),
                (None, None) => own.push(real.clone()),
                _ => {}
            }
        }
    }
    let tolerated: HashSet<_> = made_from.tolerations.iter().collect();
    let added = real
        .tolerations
        .iter()
        .filter(|each| !tolerated.contains(each));
    spec.tolerations.extend(added.cloned());
    if made_from.priority_class_name.is_empty() && spec.priority_class_name.is_empty() {
        spec.priority_class_name
            .clone_from(&real.priority_class_name);
    }
    if real.scheduler_name != made_from.scheduler_name {
        spec.scheduler_name.clone_from(&real.scheduler_name);
    }
    learned
}

fn learn_amounts(
    own: &mut Container,
    written: &Container,
    real: &Container,
    defaulted: &HashSet<&str>,
) {
    let expected = written.resources.in_a_pod();
    let sides = [
        (Side::Requests, &mut own.resources.requests),
        (Side::Limits, &mut own.resources.limits),
    ];
    for (side, amounts) in sides {
        let is_changed = |(resource, got): &(&str, &Quantity)| {
            let asked = side.of(&expected).get(resource);
            // If the update asks for less than the pods get today, the update is believed.
            let is_lowered = amounts
                .get(resource)
                .is_some_and(|new| new < got && Some(new) != asked);
            asked != Some(got) && (asked.is_some() || !defaulted.contains(resource)) && !is_lowered
        };
        let changed = side.of(&real.resources).iter().filter(is_changed);
        let mut learned: Resources = changed.map(|(resource, got)| (resource, *got)).collect();
        learned.fill_from(amounts);
        *amounts = learned;
    }
}
