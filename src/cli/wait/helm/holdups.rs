//! Says what Helm may be waiting for when no workload is holding it up: a load balancer, or a claim.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use kube::Client;

use crate::cli::output;
use crate::cli::running::source::RunningSource;
use crate::cli::wiring::WiringReader;
use crate::fit::wiring::{WiredKind, WiredObject};
use crate::model::k8s::release::HELM_RELEASE;

/// Helm gets this long to finish by itself, and the objects are read at most this often.
const PAUSE: Duration = Duration::from_secs(10);

pub struct Holdups {
    idle_since: Instant,
    printed: HashSet<String>,
}

fn holdup(object: &WiredObject) -> Option<String> {
    let WiredObject {
        kind,
        meta,
        spec,
        status,
    } = object;
    let has_address =
        !status["loadBalancer"]["ingress"][0].is_null() || !spec["externalIPs"][0].is_null();
    let name = &meta.name;
    if *kind == WiredKind::Claim && status["phase"] != "Bound" {
        Some(format!(
            "PersistentVolumeClaim \"{name}\" is not bound. If no pod mounts it, it may never be; see kubectl describe pvc {name}"
        ))
    } else {
        (spec["type"] == "LoadBalancer" && !has_address).then(|| {
            format!("Service \"{name}\" has no address from a load balancer. If the cluster has none, use another type; see kubectl describe service {name}")
        })
    }
}

impl Holdups {
    pub fn new() -> Self {
        Self {
            idle_since: Instant::now(),
            printed: HashSet::new(),
        }
    }

    /// `waiting` is the name of the release, while Helm is at work on it and every workload that it has changed is ready.
    pub async fn note(&mut self, client: &Client, namespace: &str, waiting: Option<&str>) {
        if waiting.is_some() && self.idle_since.elapsed() < PAUSE {
            return;
        }
        self.idle_since = Instant::now();
        if waiting.is_none() {
            return;
        }
        let mut reader = WiringReader::new(RunningSource::Live(client));
        let objects = reader
            .objects(namespace, &[WiredKind::Service, WiredKind::Claim])
            .await
            .objects;
        let own = objects
            .iter()
            .filter(|it| it.meta.annotations.text(HELM_RELEASE) == waiting);
        for what in own.filter_map(holdup) {
            if self.printed.insert(what.clone()) {
                output::note(&format!("Helm is still waiting, and {what}"));
            }
        }
    }
}
