//! An object of each known kind, and CRDs that accept them.

use serde_json::{Value, json};
use testbed::objects::{Edit, object};

use crate::case::Case;

pub struct Sample {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// `LEAD` is the template of one pod of 1 cpu, and `WORKER` that of `COUNT` pods.
    spec: &'static str,
    /// The path of `WORKER`.
    pub path: &'static str,
    /// YAML that makes the workload inactive when it is merged into the object.
    pub suspension: &'static str,
}

const SUSPEND: &str = "spec: {suspend: true}";
const RUN_POLICY: &str = "spec: {runPolicy: {suspend: true}}";
const NO_REPLICAS: &str = "spec: {replicas: 0}";
pub const QUEUED: &str = "metadata: {labels: {kueue.x-k8s.io/queue-name: main}}";

const fn replicated(api_version: &'static str, kind: &'static str) -> Sample {
    Sample {
        api_version,
        kind,
        spec: "{replicas: COUNT, template: WORKER}",
        path: "spec.template",
        suspension: NO_REPLICAS,
    }
}

pub const ALL: [Sample; 14] = [
    replicated("argoproj.io/v1alpha1", "Rollout"),
    replicated("apps.kruise.io/v1alpha1", "CloneSet"),
    replicated("apps.openshift.io/v1", "DeploymentConfig"),
    Sample {
        api_version: "serving.knative.dev/v1",
        kind: "Service",
        spec: "{template: WORKER}",
        path: "spec.template",
        suspension: QUEUED,
    },
    Sample {
        api_version: "jobset.x-k8s.io/v1alpha2",
        kind: "JobSet",
        spec: "{replicatedJobs: [{name: lead, template: {spec: {template: LEAD}}}, {name: work, template: {spec: {parallelism: COUNT, completions: COUNT, template: WORKER}}}]}",
        path: "spec.replicatedJobs[1].template.spec.template",
        suspension: SUSPEND,
    },
    Sample {
        api_version: "leaderworkerset.x-k8s.io/v1",
        kind: "LeaderWorkerSet",
        spec: "{replicas: 1, leaderWorkerTemplate: {size: SIZE, leaderTemplate: LEAD, workerTemplate: WORKER}}",
        path: "spec.leaderWorkerTemplate.workerTemplate",
        suspension: NO_REPLICAS,
    },
    Sample {
        api_version: "ray.io/v1",
        kind: "RayCluster",
        spec: "RAY",
        path: "spec.workerGroupSpecs[0].template",
        suspension: SUSPEND,
    },
    Sample {
        api_version: "ray.io/v1",
        kind: "RayJob",
        spec: "{rayClusterSpec: RAY}",
        path: "spec.rayClusterSpec.workerGroupSpecs[0].template",
        suspension: SUSPEND,
    },
    Sample {
        api_version: "ray.io/v1",
        kind: "RayService",
        spec: "{rayClusterConfig: RAY}",
        path: "spec.rayClusterConfig.workerGroupSpecs[0].template",
        suspension: SUSPEND,
    },
    Sample {
        api_version: "kubeflow.org/v1",
        kind: "PyTorchJob",
        spec: "{pytorchReplicaSpecs: {Master: {template: LEAD}, Worker: {replicas: COUNT, template: WORKER}}}",
        path: "spec.pytorchReplicaSpecs.Worker.template",
        suspension: RUN_POLICY,
    },
    Sample {
        api_version: "kubeflow.org/v1",
        kind: "TFJob",
        spec: "{tfReplicaSpecs: {PS: {template: LEAD}, Worker: {replicas: COUNT, template: WORKER}}}",
        path: "spec.tfReplicaSpecs.Worker.template",
        suspension: RUN_POLICY,
    },
    Sample {
        api_version: "kubeflow.org/v2beta1",
        kind: "MPIJob",
        spec: "{mpiReplicaSpecs: {Launcher: {template: LEAD}, Worker: {replicas: COUNT, template: WORKER}}}",
        path: "spec.mpiReplicaSpecs.Worker.template",
        suspension: RUN_POLICY,
    },
    Sample {
        api_version: "batch.volcano.sh/v1alpha1",
        kind: "Job",
        spec: "{schedulerName: volcano, tasks: [{name: lead, replicas: 1, template: LEAD}, {name: work, replicas: COUNT, template: WORKER}]}",
        path: "spec.tasks[1].template",
        suspension: QUEUED,
    },
    Sample {
        api_version: "keda.sh/v1alpha1",
        kind: "ScaledJob",
        spec: "{jobTargetRef: {parallelism: COUNT, template: WORKER}}",
        path: "spec.jobTargetRef.template",
        suspension: "metadata: {annotations: {autoscaling.keda.sh/paused: 'true'}}",
    },
];

pub fn template(cpu: u32) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": "x", "resources": {"requests": {"cpu": cpu}}}]}})
}

impl Sample {
    /// Installs the kind's CRD, and returns its sample.
    pub fn of(case: &mut Case, kind: &str) -> &'static Self {
        let sample = ALL.iter().find(|sample| sample.kind == kind).unwrap();
        case.define(sample.api_version, kind, true);
        sample
    }

    pub fn has_a_lead(&self) -> bool {
        self.spec.contains("LEAD") || self.spec.contains("RAY")
    }

    /// An object with this many workers, each of which requests this much cpu.
    pub fn with(&self, workers: u32, cpu: u32) -> Value {
        let ray = "{headGroupSpec: {template: LEAD}, workerGroupSpecs: [{groupName: work, replicas: COUNT, template: WORKER}]}";
        let spec = self
            .spec
            .replace("RAY", ray)
            .replace("COUNT", &workers.to_string())
            .replace("SIZE", &(workers + 1).to_string())
            .replace("LEAD", &template(1).to_string())
            .replace("WORKER", &template(cpu).to_string());
        object(self.api_version, self.kind, "train").with(&format!("spec: {spec}"))
    }
}
