//! Follows a real cluster, and cuts timelines out of what it has seen.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Step, Timeline};
use crate::Api;
use crate::objects::condition;

const WATCHED: [&str; 13] = [
    "/api/v1/nodes",
    "/api/v1/pods",
    "/api/v1/events",
    "/api/v1/services",
    "/api/v1/serviceaccounts",
    "/api/v1/resourcequotas",
    "/api/v1/persistentvolumeclaims",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/statefulsets",
    "/apis/apps/v1/daemonsets",
    "/apis/apps/v1/controllerrevisions",
    "/apis/batch/v1/jobs",
];

/// Every deploy has these Events, and they would double the size of a timeline.
const ROUTINE: [&str; 7] = [
    "Scheduled",
    "Pulled",
    "Created",
    "Started",
    "ScalingReplicaSet",
    "SuccessfulCreate",
    "SuccessfulDelete",
];

/// Each step with its time and its namespace, which is empty for a node.
type Seen = Arc<Mutex<Vec<(Timestamp, String, Step)>>>;

#[derive(Clone, Default)]
pub struct Recorder {
    seen: Seen,
    threads: Arc<Mutex<Vec<JoinHandle<()>>>>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Removes the fields that describe the recording machine, and the fields whose changes mean nothing.
fn tidy(value: &mut Value) {
    const DROPPED: [&str; 10] = [
        "resourceVersion",
        "containerID",
        "imageID",
        "images",
        "nodeInfo",
        "lastHeartbeatTime",
        "lastProbeTime",
        "f:metadata",
        "f:status",
        "f:template",
    ];
    match value {
        Value::Array(items) => {
            items.retain(|item| !text(&item["name"]).starts_with("kube-api-access-"));
            for item in items {
                tidy(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|key, _| !DROPPED.contains(&key.as_str()));
            for field in fields.values_mut() {
                tidy(field);
            }
        }
        _ => {}
    }
}

impl Recorder {
    /// Starts threads that record until the process ends.
    pub fn start(api: &Api) -> Self {
        let (recorder, mut threads) = (Self::default(), Vec::new());
        for path in WATCHED {
            let (recorder, api) = (recorder.clone(), api.clone());
            threads.push(thread::spawn(move || {
                api.watch(path, |event| recorder.note_change(event))
            }));
        }
        let (reader, api) = (recorder.clone(), api.clone());
        threads.push(thread::spawn(move || reader.read_logs(&api)));
        *recorder.threads.lock().unwrap() = threads;
        recorder
    }

    fn note(&self, namespace: &str, step: Step) {
        let mut seen = self.seen.lock().unwrap();
        seen.push((Timestamp::now(), namespace.into(), step));
    }

    fn note_change(&self, mut event: Value) {
        let mut object = event["object"].take();
        if object["kind"] == "Event" && ROUTINE.contains(&text(&object["reason"])) {
            return;
        }
        tidy(&mut object);
        // Of the field managers, it matters only who sets a workload's replicas.
        let is_scalable = matches!(text(&object["kind"]), "Deployment" | "StatefulSet");
        if let Some(managers) = object["metadata"].as_object_mut() {
            managers.retain(|key, _| is_scalable || key != "managedFields");
        }
        if let Some(Value::Array(managers)) = object.pointer_mut("/metadata/managedFields") {
            managers.retain(|manager| manager["subresource"] != "status");
        }
        let namespace = text(&object["metadata"]["namespace"]).to_owned();
        self.note(&namespace, Step::Put(object.clone()));
        if event["type"] == "DELETED" {
            self.note(&namespace, Step::Delete(object));
        }
    }

    /// Reads the log of each container of each pod that is not ready, again and again.
    fn read_logs(&self, api: &Api) {
        let mut known: HashMap<String, Value> = HashMap::new();
        loop {
            let pods = api.get("/api/v1/pods").body["items"].take();
            let pods = pods.as_array().into_iter().flatten();
            for pod in pods.filter(|pod| condition(pod, "Ready")["status"] != "True") {
                let meta = &pod["metadata"];
                let (namespace, name) = (text(&meta["namespace"]), text(&meta["name"]));
                let statuses = ["initContainerStatuses", "containerStatuses"]
                    .into_iter()
                    .filter_map(|list| pod["status"][list].as_array())
                    .flatten();
                for status in statuses {
                    let container = text(&status["name"]);
                    let run = format!("{name}/{container}/{}", status["restartCount"]);
                    let key = format!("{}/{run}", meta["uid"]);
                    let is_running = !status["state"]["running"].is_null();
                    if !is_running && known.get(&key).is_some_and(|last| last[0] == false) {
                        continue;
                    }
                    let log = api.get(&format!(
                        "/api/v1/namespaces/{namespace}/pods/{name}/log?container={container}&tailLines=50"
                    ));
                    if !log.is_ok() || text(&log.body).starts_with("unable to retrieve") {
                        continue;
                    }
                    let last = known.insert(key, json!([is_running, log.body]));
                    if last.is_none_or(|last| last[1] != log.body) {
                        let text = text(&log.body).into();
                        self.note(namespace, Step::Log { run, text });
                    }
                }
            }
            thread::sleep(Duration::from_secs(3));
        }
    }

    pub fn mark(&self, namespace: &str, name: &str) {
        self.note(namespace, Step::Mark(name.into()));
    }

    /// All that has happened to the nodes, and in the namespaces whose names start with `prefix`.
    pub fn timeline(&self, prefix: &str) -> Timeline {
        let has_stopped = self
            .threads
            .lock()
            .unwrap()
            .iter()
            .any(JoinHandle::is_finished);
        assert!(
            !has_stopped,
            "a watch has stopped, so the timeline would have gaps"
        );
        let seen = self.seen.lock().unwrap();
        let own = seen
            .iter()
            .filter(|(_, namespace, _)| namespace.is_empty() || namespace.starts_with(prefix));
        Timeline {
            steps: own.map(|(at, _, step)| (*at, step.clone())).collect(),
        }
    }
}
