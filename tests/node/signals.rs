//! Watches the status conditions of all workloads, so that no test can miss a signal that is soon removed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use testbed::Api;
use testbed::slowly::eventually;

const RESOURCES: [(&str, &str); 4] = [
    ("apps", "deployments"),
    ("apps", "statefulsets"),
    ("apps", "daemonsets"),
    ("batch", "jobs"),
];

#[derive(Default)]
struct Seen {
    /// The newest resource version that the watch of each resource has delivered.
    versions: HashMap<&'static str, u64>,
    /// The conditions that Plimsoll has set, by namespace, each as `TYPE REASON: MESSAGE`.
    signals: HashMap<String, Vec<String>>,
}

pub struct Signals {
    api: Api,
    seen: Arc<Mutex<Seen>>,
}

/// With one etcd, resource versions are numbers that only grow.
fn version(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version.unwrap().parse().unwrap()
}

impl Seen {
    fn note(&mut self, resource: &'static str, workload: &Value) {
        let newest = self.versions.entry(resource).or_default();
        *newest = version(workload).max(*newest);
        let conditions = workload["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        for condition in conditions {
            let [kind, reason, message] = ["type", "reason", "message"]
                .map(|field| condition[field].as_str().unwrap_or_default());
            if message.starts_with("Plimsoll: ") {
                let namespace = workload["metadata"]["namespace"].as_str().unwrap();
                let signals = self.signals.entry(namespace.into()).or_default();
                signals.push(format!("{kind} {reason}: {message}"));
            }
        }
    }
}

impl Signals {
    pub fn watch(api: &Api) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        for (group, resource) in RESOURCES {
            let (api, seen) = (api.clone(), seen.clone());
            std::thread::spawn(move || {
                api.watch(&format!("/apis/{group}/v1/{resource}"), |event| {
                    seen.lock().unwrap().note(resource, &event["object"]);
                });
            });
        }
        Self {
            api: api.clone(),
            seen,
        }
    }

    /// The signals that the watches have delivered so far.
    pub fn seen_in(&self, namespace: &str) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        seen.signals.get(namespace).cloned().unwrap_or_default()
    }

    /// All signals set until now. This waits for the watches to catch up, and panics if one has died.
    pub fn all_in(&self, namespace: &str) -> Vec<String> {
        for (group, resource) in RESOURCES {
            let workloads = self.api.list(&format!(
                "/apis/{group}/v1/namespaces/{namespace}/{resource}"
            ));
            let newest = workloads.iter().map(version).max();
            let delivered = || self.seen.lock().unwrap().versions.get(resource).copied();
            eventually("the watch has caught up", delivered, |it| *it >= newest);
        }
        self.seen_in(namespace)
    }
}
