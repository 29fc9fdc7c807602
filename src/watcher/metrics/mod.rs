//! The watcher's metrics. Most are totals. For alerts that name a workload, some `workloads` also get a series of their
//! own, if the chart's alert rules are on.

mod workloads;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::cache::Stores;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::cache::kinds::workloads::pods::Pods;
use crate::client::ApiFailure;
use crate::model::api::diagnosis::{Diagnosis, DiagnosisStatus};
use crate::model::api::report::{ENDED, WOULD_END};

type WatcherLabels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct WatcherMetrics {
    leader: Gauge,
    pub missing_rights: Gauge,
    diagnoses: Family<WatcherLabels, Gauge>,
    /// `None` unless `--workload-metrics` is given.
    workloads: Option<Family<WatcherLabels, Gauge>>,
    changes: Family<WatcherLabels, Counter>,
    actions: Family<WatcherLabels, Counter>,
    completed: Family<WatcherLabels, Counter>,
    writes: Family<WatcherLabels, Counter>,
    protected_pods: Gauge,
    pub risk_judgements: Counter,
}

fn labels(status: &DiagnosisStatus) -> WatcherLabels {
    vec![
        ("impact", status.impact.to_string()),
        ("cause", status.cause.to_string()),
    ]
}

fn workload_labels(
    Diagnosis {
        metadata,
        spec,
        status,
    }: &Diagnosis,
) -> WatcherLabels {
    // An owner reference can hold any text, and the encoder escapes none.
    let plain = |text: &str| {
        text.chars()
            .filter(|c| c.is_ascii_alphanumeric() || "-.:".contains(*c))
            .take(253)
            .collect()
    };
    let names = [
        ("workload_namespace", plain(&metadata.namespace)),
        ("workload_kind", plain(&spec.workload.kind)),
        ("workload", plain(&spec.workload.name)),
    ];
    status.iter().flat_map(labels).chain(names).collect()
}

impl WatcherMetrics {
    pub fn new(registry: &mut Registry, names_workloads: bool) -> Self {
        let metrics = Self {
            workloads: names_workloads.then(Family::default),
            ..Self::default()
        };
        if let Some(workloads) = metrics.workloads.clone() {
            let help = "Workloads that are Degraded or AtRisk, and the failures in a day of those that are Intermittent";
            registry.register("workload_problem", help, workloads);
        }
        registry.register(
            "leader",
            "1 on the replica that is leading",
            metrics.leader.clone(),
        );
        registry.register(
            "missing_rights",
            "Rights that the policy needs and the watcher lacks",
            metrics.missing_rights.clone(),
        );
        registry.register(
            "diagnoses",
            "Diagnosis objects, by impact, cause and workload namespace",
            metrics.diagnoses.clone(),
        );
        registry.register(
            "diagnosis_changes",
            "Changes of diagnosis, by the new impact and cause",
            metrics.changes.clone(),
        );
        registry.register(
            "actions",
            "What the watcher has done to workloads, pods and nodes",
            metrics.actions.clone(),
        );
        registry.register(
            "ended_deploys_completed",
            "Deploys that were ended, or would have been, and then completed with the same template",
            metrics.completed.clone(),
        );
        registry.register(
            "writes",
            "Writes to the API server, by reconciler and result",
            metrics.writes.clone(),
        );
        registry.register(
            "protected_pods",
            "Unfinished pods that are protected",
            metrics.protected_pods.clone(),
        );
        registry.register(
            "risk_judgements",
            "Times that a running workload was judged for whether its next pod could run",
            metrics.risk_judgements.clone(),
        );
        // These are rare, and Prometheus misses the first increase of a series that did not start at zero.
        for verdict in [ENDED, WOULD_END] {
            metrics.completed_of(verdict);
        }
        metrics
    }

    pub fn count_change(&self, status: &DiagnosisStatus) {
        self.changes.get_or_create(&labels(status)).inc();
    }

    pub fn count_action(&self, action: &str) {
        let labels = vec![("action", action.into())];
        self.actions.get_or_create(&labels).inc();
    }

    fn completed_of(&self, verdict: &str) -> Counter {
        self.completed
            .get_or_create_owned(&vec![("verdict", verdict.into())])
    }

    pub fn count_completed(&self, verdict: &str) {
        self.completed_of(verdict).inc();
    }

    pub fn count_write(&self, reconciler: &str, error: Option<&kube::Error>) {
        let result = match error {
            None => "ok",
            Some(error) if error.is_routine() => "retry",
            Some(_) => "error",
        };
        let labels = vec![("reconciler", reconciler.into()), ("result", result.into())];
        self.writes.get_or_create(&labels).inc();
    }

    /// Only the leader reports the state of the cluster, so that a sum over replicas is right.
    pub fn refresh(&self, stores: &Stores, is_leader: bool, now: Timestamp) {
        self.leader.set(is_leader.into());
        self.diagnoses.clear();
        let diagnoses = stores.get::<Diagnoses>().filter(|_| is_leader);
        if let Some(family) = &self.workloads {
            family.clear();
            for series in workloads::choose(&diagnoses, now) {
                family
                    .get_or_create(&workload_labels(series.diagnosis))
                    .set(series.value as i64);
            }
        }
        for diagnosis in diagnoses {
            if let Some(mut labels) = diagnosis.status.as_ref().map(labels) {
                let namespace = diagnosis.metadata.namespace.to_string();
                labels.push(("workload_namespace", namespace));
                self.diagnoses.get_or_create(&labels).inc();
            }
        }
        let protected = stores
            .get::<Pods>()
            .filter(|pod| is_leader && pod.is_active() && pod.is_protected());
        self.protected_pods.set(protected.len() as i64);
    }
}
