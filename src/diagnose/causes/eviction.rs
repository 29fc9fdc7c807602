//! Pods that are evicted for exceeding their storage limit before any has been ready. Each is replaced at once, so
//! no single pod shows how often it has happened.

use crate::diagnose::current::Revision;
use crate::diagnose::group::Context;
use crate::diagnose::pod_problem::PodProblem;
use crate::diagnose::revision::Evictions;
use crate::diagnose::symptom::Symptom;
use crate::model::api::cause::Cause;
use crate::model::k8s::pod::Pod;
use crate::model::text::{contains_any, one_line};

/// How the kubelet words an eviction for the limit of a pod, of a container and of a volume.
const OWN_LIMIT: [&str; 3] = [
    "ephemeral local storage usage exceeds the total limit",
    "exceeded its local ephemeral storage limit",
    "Usage of EmptyDir volume",
];

fn reason(pod: &Pod, context: &Context<'_>) -> Option<String> {
    let events = (context.events)(&pod.uid);
    let of_events = events.iter().filter(|event| event.reason == "Evicted");
    let of_status = pod.detail.iter().map(|detail| &detail.status.message);
    let mut messages = of_status.chain(of_events.map(|event| &event.message));
    let message = messages.find(|text| contains_any(text, &OWN_LIMIT))?;
    Some(one_line(message.trim_end_matches(['.', ' ']), 300))
}

/// Adds the evictions that the revision's pods show.
pub fn count_evictions(evictions: &mut Evictions, revision: &Revision<'_>, context: &Context<'_>) {
    for pod in revision.pods.iter().filter(|pod| pod.is_finished()) {
        if let Some(message) = reason(pod, context) {
            evictions.add(&pod.uid, &message);
        }
    }
}

pub fn of_evictions(evictions: &Evictions) -> Option<PodProblem> {
    let mut message =
        "its pods are evicted for exceeding their storage limit before they are ready".to_owned();
    if !evictions.message.is_empty() {
        message += &format!(": {}", evictions.message);
    }
    let fix = "raise limits.ephemeral-storage or the volume's sizeLimit, or write less";
    (evictions.count > 0)
        .then(|| PodProblem::new(Cause::Disrupted, message, fix).showing(Symptom::Evictions))
}
