//! Decides when a protected pod has stopped doing useful work, and so should be released.

use jiff::Timestamp;

use crate::model::duration::Duration;
use crate::model::k8s::container::ContainerStatus;
use crate::model::k8s::image;
use crate::model::k8s::pod::{Detail, Pod, PodStatus};
use crate::model::names;
use crate::policy::Protection;

/// Some sidecars have work left when the last container ends, such as handing over its results.
pub const SIDECAR_GRACE: Duration = Duration::seconds(30);
const SIDECARS: [&str; 9] = [
    "proxy",
    "envoy",
    "daprd",
    "vault-agent",
    "consul-dataplane",
    "fluent-bit",
    "fluentd",
    "otc-container",
    "aws-otel-collector",
];

/// The endings of the repository names of images that run until they are stopped.
const SIDECAR_IMAGES: [&str; 10] = [
    "/proxyv2",
    "linkerd/proxy",
    "envoyproxy/envoy",
    "/cloud-sql-proxy",
    "/gce-proxy",
    "/alloydb-auth-proxy",
    "/daprd",
    "/consul-dataplane",
    "/fluent-bit",
    "/aws-otel-collector",
];

/// A sidecar in `spec.containers` that keeps a pod running after its work is done.
pub struct Lingering<'a> {
    pub sidecar: &'a ContainerStatus,
    /// When the pod's work ended.
    pub since: Timestamp,
    /// The pod's annotation or the container's image proves that it never exits. Its name is no proof, since an
    /// `upload-sidecar` may exit by itself.
    pub is_proven: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Idleness {
    /// The value of `plimsoll.dev/released`, and the Event's reason.
    pub reason: &'static str,
    pub explanation: String,
    /// When the pod became idle, if its status shows that. It does not for a crash loop.
    pub since: Option<Timestamp>,
    /// How long the pod may be idle before it is released.
    pub patience: Duration,
}

/// Whether the pod has blocked drains for `protect.maxDuration`. Anyone can label a pod as protected, so this limit
/// applies to every pod. It counts from the pod's start or from `retiring_since`, whichever is earlier, so that a pod
/// which sets `nodeName` to a retiring node gains no time.
pub fn has_expired(
    pod: &Pod,
    protection: &Protection,
    retiring_since: Option<Timestamp>,
    now: Timestamp,
) -> bool {
    let started = pod.started.unwrap_or(pod.created).time();
    let since = retiring_since.map_or(started, |it| it.min(started));
    protection
        .max_duration
        .is_some_and(|most| most.has_passed(since, now))
}

pub fn idleness(pod: &Pod, protection: &Protection, now: Timestamp) -> Option<Idleness> {
    let started = pod.started?.time();
    if let Some(most) = protection.max_duration
        && most.has_passed(started, now)
    {
        let explanation = format!("it has run for longer than protect.maxDuration ({most})");
        return Some(Idleness {
            reason: "MaxDuration",
            explanation,
            since: Some(started),
            patience: most,
        });
    }
    let detail = pod.detail.as_deref()?;
    lingering(pod, detail, protection).or_else(|| stuck(pod, detail, started, protection, now))
}

fn is_sidecar(pod: &Pod, ContainerStatus { name, .. }: &ContainerStatus) -> bool {
    match pod.annotations.text(names::SIDECARS) {
        Some(named) => named.split(',').any(|sidecar| sidecar.trim() == name),
        None => {
            name.contains("sidecar")
                || name.ends_with("-proxy")
                || SIDECARS.contains(&name.as_str())
        }
    }
}

fn has_sidecar_image(detail: &Detail, status: &ContainerStatus) -> bool {
    let mut containers = detail.spec.containers.iter();
    containers
        .find(|it| it.name == status.name)
        .is_some_and(|container| {
            let repository = image::repository(&container.image);
            SIDECAR_IMAGES.iter().any(|end| repository.ends_with(end))
        })
}

pub fn lingering_sidecar<'a>(pod: &Pod, detail: &'a Detail) -> Option<Lingering<'a>> {
    let (sidecars, workers): (Vec<_>, Vec<_>) = detail
        .status
        .container_statuses
        .iter()
        .partition(|container| is_sidecar(pod, container));
    let is_retried = detail.spec.restart_policy != "Never";
    let end = |worker: &&ContainerStatus| {
        let end = worker.state.terminated.as_ref()?;
        end.finished_at
            .filter(|_| end.exit_code == 0 || !is_retried)
    };
    let ends: Vec<Timestamp> = workers.iter().map(end).collect::<Option<_>>()?;
    let finished = ends.into_iter().max()?;
    let is_proven = |sidecar: &ContainerStatus| {
        pod.annotations.has(names::SIDECARS) || has_sidecar_image(detail, sidecar)
    };
    // An unproven sidecar is preferred, because it may still be working.
    let sidecar = sidecars
        .into_iter()
        .filter(|sidecar| pod.runs_to_completion && sidecar.state.terminated.is_none())
        .min_by_key(|sidecar| is_proven(sidecar))?;
    Some(Lingering {
        sidecar,
        since: finished,
        is_proven: is_proven(sidecar),
    })
}

fn lingering(pod: &Pod, detail: &Detail, protection: &Protection) -> Option<Idleness> {
    let left = lingering_sidecar(pod, detail)?;
    let name = &left.sidecar.name;
    Some(Idleness {
        reason: "WorkFinished",
        explanation: format!("its work is done, and only the sidecar \"{name}\" is left"),
        since: Some(left.since),
        patience: if left.is_proven {
            SIDECAR_GRACE.min(protection.release_stuck_after)
        } else {
            protection.release_stuck_after
        },
    })
}

/// The containers that should be working: the current init container, or else all but the sidecars.
fn at_work<'a>(pod: &Pod, status: &'a PodStatus) -> Vec<&'a ContainerStatus> {
    let containers = &status.container_statuses;
    let mut inits = status.init_container_statuses.iter();
    if containers.iter().all(awaits_init)
        && let Some(init) = inits.rfind(|it| it.last_end().is_some() || !awaits_init(it))
        && (init.state.terminated.as_ref()).is_none_or(|end| end.exit_code != 0)
    {
        return vec![init];
    }
    let is_worker = |it: &&ContainerStatus| !is_sidecar(pod, it) || containers.len() == 1;
    containers.iter().filter(is_worker).collect()
}

fn stuck(
    pod: &Pod,
    Detail { status, .. }: &Detail,
    started: Timestamp,
    protection: &Protection,
    now: Timestamp,
) -> Option<Idleness> {
    let current = at_work(pod, status);
    // A crashing container does not make the pod stuck while another container is working.
    if current.iter().any(|container| container.is_steady(now))
        && !current.iter().any(|container| never_ran(container))
    {
        return None;
    }
    let patience = protection.release_stuck_after;
    let stuck = |container: &ContainerStatus, how: &str, since| Idleness {
        reason: "Stuck",
        explanation: format!(
            "container \"{}\" {how}, for longer than protect.releaseStuckAfter ({patience})",
            container.name
        ),
        since,
        patience,
    };
    if let Some(container) = current.iter().find(|container| never_ran(container)) {
        let how = format!("cannot start ({})", waiting_reason(container));
        let moments = status.containers().flat_map(|c| {
            [
                c.running_since(),
                c.last_end().and_then(|end| end.finished_at),
            ]
        });
        let since = moments.flatten().fold(started, Timestamp::max);
        return Some(stuck(container, &how, Some(since)));
    }
    let is_restarted = |container: &ContainerStatus| {
        container.restart_count > 0 || container.state.waiting.is_some()
    };
    let looping = current
        .iter()
        .find(|c| is_restarted(c) && c.last_end().is_some_and(|end| end.exit_code != 0))?;
    Some(stuck(looping, "keeps crashing", None))
}

fn never_ran(container: &ContainerStatus) -> bool {
    container.state.waiting.is_some() && container.last_end().is_none()
}

fn waiting_reason(container: &ContainerStatus) -> &str {
    container.state.waiting.as_ref().map_or("", |it| &it.reason)
}

fn awaits_init(container: &ContainerStatus) -> bool {
    waiting_reason(container) == "PodInitializing"
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::k8s::pod::PodObject;

    const START: &str = "2026-01-01T00:00:00Z";

    fn reason(init: &[Value], containers: &[Value]) -> Option<&'static str> {
        let status = json!({"phase": "Running", "startTime": START, "initContainerStatuses": init, "containerStatuses": containers});
        let object: PodObject =
            serde_json::from_value(json!({"spec": {"restartPolicy": "Never"}, "status": status}))
                .unwrap();
        let an_hour_later = "2026-01-01T01:00:00Z".parse().unwrap();
        idleness(&object.into(), &Protection::default(), an_hour_later).map(|idle| idle.reason)
    }

    fn running(name: &str) -> Value {
        json!({"name": name, "state": {"running": {"startedAt": START}}})
    }

    fn done(name: &str) -> Value {
        json!({"name": name, "state": {"terminated": {"exitCode": 0, "finishedAt": START}}})
    }

    fn waiting(reason: &str) -> Value {
        json!({"name": "app", "state": {"waiting": {"reason": reason}}})
    }

    #[test]
    fn a_later_step_or_an_upload_is_still_work() {
        let after = |first, second| reason(&[], &[done(first), running(second)]);
        assert_eq!(after("step-clone", "step-build"), None);
        assert_eq!(after("main", "wait"), None);
        assert_eq!(after("main", "istio-proxy"), Some("WorkFinished"));
    }

    #[test]
    fn only_an_image_or_the_annotation_proves_a_sidecar() {
        let is_proven = |image: &str, annotations: Value| {
            let spec = json!({"restartPolicy": "Never", "containers": [{"name": "main"}, {"name": "sql-proxy", "image": image}]});
            let status = json!({"containerStatuses": [done("main"), running("sql-proxy")]});
            let object =
                json!({"metadata": {"annotations": annotations}, "spec": spec, "status": status});
            let pod: Pod = serde_json::from_value::<PodObject>(object).unwrap().into();
            lingering_sidecar(&pod, pod.detail.as_ref().unwrap())
                .unwrap()
                .is_proven
        };
        assert!(!is_proven("shop/upload:1", json!({})));
        assert!(is_proven(
            "gcr.io/cloud-sql-connectors/cloud-sql-proxy:2",
            json!({})
        ));
        assert!(is_proven(
            "shop/upload:1",
            json!({"plimsoll.dev/sidecars": "sql-proxy"})
        ));
    }

    #[test]
    fn a_long_init_container_is_work_and_one_that_cannot_pull_is_not() {
        let with_init = |init| reason(&[init], &[waiting("PodInitializing")]);
        assert_eq!(with_init(running("fetch")), None);
        assert_eq!(with_init(waiting("ImagePullBackOff")), Some("Stuck"));
        let containers = [waiting("ImagePullBackOff"), running("helper")];
        assert_eq!(reason(&[], &containers), Some("Stuck"));
    }
}
