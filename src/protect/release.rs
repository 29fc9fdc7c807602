//! When a pod is no longer doing work that is worth holding a node for.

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

/// The last parts of the names of images that serve until they are stopped.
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

/// A plain sidecar that is all that is left running.
pub struct Lingering<'a> {
    pub sidecar: &'a ContainerStatus,
    /// When the pod's work ended.
    pub since: Timestamp,
    /// The pod's annotation or the container's image shows that it is a sidecar. Its name does not:
    /// an `upload-sidecar` may well end by itself.
    pub is_proven: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Idleness {
    /// The value of `plimsoll.dev/released`, and the Event's reason.
    pub reason: &'static str,
    pub explanation: String,
    /// When it began, where the pod's status shows that. For a crash loop it does not.
    pub since: Option<Timestamp>,
    /// How long it is put up with.
    pub patience: Duration,
}

pub fn idleness(pod: &Pod, protection: &Protection, now: Timestamp) -> Option<Idleness> {
    let started = pod.started?.time();
    if let Some(most) = protection
        .max_duration
        .filter(|most| most.has_passed(started, now))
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
        worker
            .state
            .terminated
            .as_ref()
            .filter(|end| end.exit_code == 0 || !is_retried)?
            .finished_at
    };
    let finished = workers
        .iter()
        .map(end)
        .collect::<Option<Vec<Timestamp>>>()?
        .into_iter()
        .max()?;
    let is_proven = |sidecar: &ContainerStatus| {
        pod.annotations.has(names::SIDECARS) || has_sidecar_image(detail, sidecar)
    };
    // One that may still be at work counts before one that surely is not.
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
    let Lingering {
        sidecar,
        since,
        is_proven,
    } = lingering_sidecar(pod, detail)?;
    Some(Idleness {
        reason: "WorkFinished",
        explanation: format!(
            "its work is done, and only the sidecar \"{}\" is left",
            sidecar.name
        ),
        since: Some(since),
        patience: if is_proven {
            SIDECAR_GRACE.min(protection.release_stuck_after)
        } else {
            protection.release_stuck_after
        },
    })
}

/// The init container whose turn it is, or else the containers that are no sidecars.
fn at_work<'a>(pod: &Pod, status: &'a PodStatus) -> Vec<&'a ContainerStatus> {
    let is_initializing = status.container_statuses.iter().all(|c| {
        c.state
            .waiting
            .as_ref()
            .is_some_and(|w| w.reason == "PodInitializing")
    });
    match status
        .init_container_statuses
        .iter()
        .rev()
        .find(|c| has_had_its_turn(c))
    {
        Some(init)
            if is_initializing
                && init
                    .state
                    .terminated
                    .as_ref()
                    .is_none_or(|end| end.exit_code != 0) =>
        {
            vec![init]
        }
        _ => status
            .container_statuses
            .iter()
            .filter(|c| !is_sidecar(pod, c) || status.container_statuses.len() == 1)
            .collect(),
    }
}

fn stuck(
    pod: &Pod,
    Detail { status, .. }: &Detail,
    started: Timestamp,
    protection: &Protection,
    now: Timestamp,
) -> Option<Idleness> {
    let current = at_work(pod, status);
    // One container that crashes beside another that works is no reason to lose the work.
    if current.iter().any(|container| container.is_steady(now))
        && !current.iter().any(|container| never_ran(container))
    {
        return None;
    }
    let stuck = |explanation: String, since: Option<Timestamp>| {
        let explanation = format!(
            "{explanation}, for longer than protect.releaseStuckAfter ({})",
            protection.release_stuck_after
        );
        Idleness {
            reason: "Stuck",
            explanation,
            since,
            patience: protection.release_stuck_after,
        }
    };
    if let Some(container) = current.iter().find(|container| never_ran(container)) {
        let reason = container
            .state
            .waiting
            .as_ref()
            .map_or("", |waiting| &waiting.reason);
        let moments = status.containers().flat_map(|c| {
            [
                c.running_since(),
                c.last_end().and_then(|end| end.finished_at),
            ]
        });
        let since = moments.flatten().fold(started, Timestamp::max);
        return Some(stuck(
            format!("container \"{}\" cannot start ({reason})", container.name),
            Some(since),
        ));
    }
    let is_restarted = |container: &ContainerStatus| {
        container.restart_count > 0 || container.state.waiting.is_some()
    };
    let looping = current
        .iter()
        .find(|c| is_restarted(c) && c.last_end().is_some_and(|end| end.exit_code != 0))?;
    Some(stuck(
        format!("container \"{}\" keeps crashing", looping.name),
        None,
    ))
}

fn never_ran(container: &ContainerStatus) -> bool {
    container.state.waiting.is_some() && container.last_end().is_none()
}

fn has_had_its_turn(init: &ContainerStatus) -> bool {
    init.last_end().is_some()
        || init
            .state
            .waiting
            .as_ref()
            .is_none_or(|waiting| waiting.reason != "PodInitializing")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::k8s::pod::PodObject;

    const START: &str = "2026-01-01T00:00:00Z";

    fn reason(init: Value, containers: Value) -> Option<&'static str> {
        let status = json!({"phase": "Running", "startTime": START, "initContainerStatuses": init, "containerStatuses": containers});
        let object: PodObject =
            serde_json::from_value(json!({"spec": {"restartPolicy": "Never"}, "status": status}))
                .unwrap();
        idleness(
            &object.into(),
            &Protection::default(),
            "2026-01-01T01:00:00Z".parse().unwrap(),
        )
        .map(|idle| idle.reason)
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
        assert_eq!(
            reason(
                json!([]),
                json!([done("step-clone"), running("step-build")])
            ),
            None
        );
        assert_eq!(
            reason(json!([]), json!([done("main"), running("wait")])),
            None
        );
        assert_eq!(
            reason(json!([]), json!([done("main"), running("istio-proxy")])),
            Some("WorkFinished")
        );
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
        assert_eq!(
            reason(
                json!([running("fetch")]),
                json!([waiting("PodInitializing")])
            ),
            None
        );
        assert_eq!(
            reason(
                json!([waiting("ImagePullBackOff")]),
                json!([waiting("PodInitializing")])
            ),
            Some("Stuck")
        );
        assert_eq!(
            reason(
                json!([]),
                json!([waiting("ImagePullBackOff"), running("helper")])
            ),
            Some("Stuck")
        );
    }
}
