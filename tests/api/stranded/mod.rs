//! Workloads that run now, and whose next pod could not: the warning at the change, the impact `AtRisk` afterwards, and
//! the commands that tell beforehand.

mod afterwards;
mod at_the_change;
mod commands;

use serde_json::Value;
use testbed::objects::{Edit, deployment, node, object};

use crate::case::Case;

/// A ConfigMap with the keys `url` and `spare`.
fn settings(name: &str) -> Value {
    object("v1", "ConfigMap", name).with("data: {url: a, spare: b}")
}

/// Makes the workload read the key `url` of a ConfigMap.
fn reading(workload: Value, map: &str) -> Value {
    workload.container(&format!(
        "env: [{{name: URL, valueFrom: {{configMapKeyRef: {{name: {map}, key: url}}}}}}]"
    ))
}

fn checkout() -> Value {
    deployment("checkout").replicas(2).requests("memory: 40Mi")
}

fn pool_node(name: &str, pool: &str) -> Value {
    node(name, 8, "32Gi").with(&format!("metadata: {{labels: {{pool: {pool}}}}}"))
}

impl Case {
    /// Creates Deployments, and waits until all their pods are available.
    fn run(&mut self, deployments: impl IntoIterator<Item = Value>) {
        let stored = Vec::from_iter(deployments.into_iter().map(|it| self.put(it)));
        for deployment in stored {
            let replicas = deployment["spec"]["replicas"].as_u64().unwrap();
            self.start_pods(
                deployment["metadata"]["name"].as_str().unwrap(),
                replicas as usize,
            );
        }
    }
}
