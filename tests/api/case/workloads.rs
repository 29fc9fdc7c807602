//! Playing the kubelet, and waiting for the controllers and the watcher to catch up.

use serde_json::{Value, json};
use testbed::eventually;

use super::Case;

impl Case {
    /// Sets a pod's status to running and ready, as its kubelet would.
    pub fn start_pod(&self, pod: &Value) {
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let name = pod["metadata"]["name"].as_str().unwrap();
        self.api
            .patch(&self.path("", &format!("pods/{name}/status")), &ready)
            .ok();
    }

    /// Starts a Deployment's pods once they are bound, and waits until its status counts them as available.
    pub fn start_pods(&self, name: &str, count: usize) {
        let list = || {
            self.api
                .list(&self.path("", &format!("pods?labelSelector=app={name}")))
        };
        let are_bound = |pods: &Vec<Value>| {
            pods.len() == count && pods.iter().all(|pod| pod["spec"]["nodeName"].is_string())
        };
        for pod in eventually("the pods are bound", list, are_bound) {
            self.start_pod(&pod);
        }
        eventually(
            "they are counted",
            || self.deployment(name),
            |live| live["status"]["availableReplicas"].as_u64().unwrap_or(0) == count as u64,
        );
    }

    /// Waits until every DaemonSet's pods are created and bound, and the webhook has seen them.
    pub fn await_daemons(&mut self) {
        let is_counted = |set: &Value| {
            set["status"]["observedGeneration"] == set["metadata"]["generation"]
                && set["status"]["updatedNumberScheduled"]
                    == set["status"]["desiredNumberScheduled"]
        };
        let sets = || self.api.list(&self.path("apps/v1", "daemonsets"));
        eventually("their pods are made", sets, |all| {
            all.iter().all(is_counted)
        });
        let unplaced = || {
            self.api
                .list(&self.path("", "pods?fieldSelector=spec.nodeName="))
        };
        eventually("they are placed", unplaced, Vec::is_empty);
        self.restart_webhook();
    }

    pub fn deployment(&self, name: &str) -> Value {
        self.api
            .get(&self.path("apps/v1", &format!("deployments/{name}")))
            .ok()
    }

    pub fn diagnoses(&self) -> Vec<Value> {
        self.api
            .list(&self.path("plimsoll.dev/v1alpha1", "diagnoses"))
    }

    #[track_caller]
    pub fn await_pods(&self, count: usize) -> Vec<Value> {
        eventually(
            "the pods exist",
            || self.api.list(&self.path("", "pods")),
            |pods| pods.len() == count,
        )
    }

    /// Waits until the quota `team` shows this usage, the Deployments have all their pods, and the
    /// webhook has seen both.
    pub fn await_used(&mut self, key: &str, amount: &str) {
        eventually(
            "the quota is used",
            || self.api.get(&self.path("", "resourcequotas/team")).body,
            |quota| quota["status"]["used"][key] == amount,
        );
        let counted = |all: &Vec<Value>| {
            all.iter().all(|deployment| {
                deployment["status"]["replicas"] == deployment["spec"]["replicas"]
            })
        };
        eventually(
            "the Deployments have counted their pods",
            || self.api.list(&self.path("apps/v1", "deployments")),
            counted,
        );
        self.restart_webhook();
    }

    pub fn await_event(&self, namespace: &str, reason: &str, words: &str) -> Vec<Value> {
        let events = || {
            self.api.list(&format!(
                "/api/v1/namespaces/{namespace}/events?fieldSelector=reason={reason}"
            ))
        };
        eventually(reason, events, |all| {
            all.iter().any(|event| {
                event["message"]
                    .as_str()
                    .is_some_and(|text| text.contains(words))
            })
        })
    }

    #[track_caller]
    pub fn await_diagnosis(&self, workload: &str, impact: &str, cause: &str) -> Value {
        let find = || {
            self.diagnoses()
                .into_iter()
                .find(|found| found["spec"]["workload"]["name"] == workload)
        };
        eventually(
            &format!("{workload} is {impact} by {cause}"),
            || find().unwrap_or_default(),
            |found| found["status"]["impact"] == impact && found["status"]["cause"] == cause,
        )
    }
}
