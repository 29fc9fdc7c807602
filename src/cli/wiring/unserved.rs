//! The Services that reach no pod although their workloads are ready. Such a deploy succeeds in every tool.

use std::fmt;

use kube::Client;
use serde::Serialize;

use super::WiringReader;
use crate::cli::running::source::RunningSource;
use crate::fit;
use crate::fit::wiring::{WiredKind, WiredObject, services};
use crate::model::workload::Workload;
use crate::model::{Str, names};
use crate::state::ClusterCache;

#[derive(Serialize)]
pub struct UnservedService {
    namespace: Str,
    name: Str,
    message: String,
    fix: String,
}

impl fmt::Display for UnservedService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            namespace,
            name,
            message,
            fix,
        } = self;
        write!(
            f,
            "Service \"{name}\" in {namespace}: {message}. Fix: {fix}"
        )
    }
}

/// Which Services to look at: those that are named, and those that belong with a workload that is asked about.
pub struct ServiceSearch<'a> {
    pub client: &'a Client,
    pub cluster: &'a ClusterCache,
    pub names: &'a [&'a str],
    pub is_asked: &'a dyn Fn(&Workload) -> bool,
}

impl ServiceSearch<'_> {
    /// `""` stands for all namespaces.
    pub async fn unserved(&self, namespace: &str) -> Vec<UnservedService> {
        let (policy, inputs) = (self.cluster.policy_for_commands(), self.cluster.inputs());
        let (mut reader, mut unserved) = (
            WiringReader::new(RunningSource::Live(self.client)),
            Vec::new(),
        );
        for (namespace, mut wiring) in reader.by_namespace(namespace, &[WiredKind::Service]).await {
            let is_wanted = |service: &&WiredObject| {
                let own = wiring
                    .backends
                    .iter()
                    .filter(|it| services::belongs_with(service, it));
                let mut own = own.map(|backend| &backend.workload);
                own.clone()
                    .all(|it| !it.is_long_running() || it.is_complete())
                    && (self.names.contains(&service.meta.name.as_str())
                        || own.any(|it| (self.is_asked)(it)))
            };
            let wanted = Vec::from_iter(wiring.services().filter(is_wanted).cloned());
            if wanted.is_empty() || names::is_off_limits(&namespace, &self.cluster.own_namespace) {
                continue;
            }
            reader
                .confirm(&namespace, &mut [&mut wiring], inputs.stores)
                .await;
            for service in &wanted {
                let verdict = fit::warn_of(
                    service.into(),
                    wiring.find(service, inputs.stores),
                    &inputs,
                    &policy,
                );
                unserved.extend(verdict.rulings.into_iter().map(|ruling| UnservedService {
                    namespace: namespace.clone(),
                    name: service.meta.name.clone(),
                    message: ruling.found.finding.message,
                    fix: ruling.found.finding.fix,
                }));
            }
        }
        unserved
    }
}
