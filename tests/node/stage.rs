//! All tests share one cluster, and each has a namespace. A test that disturbs the node has the cluster alone.

use std::process::Command;
use std::sync::{Condvar, LazyLock, Mutex};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::{Edit, condition};
use testbed::slowly::eventually;
use testbed::{Api, Chart, RealNode, Run, Server};

use crate::signals::Signals;

const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

pub const SHORT_PATIENCE: &str = "10s";

pub struct Cluster {
    pub node: RealNode,
    signals: Signals,
    _servers: [Server; 2],
}

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let node = RealNode::start();
    let signals = Signals::watch(&node.plane.api);
    let within = |namespace: &str, protect: Value| json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}, "protect": protect});
    let overrides = [
        within("release", json!({"releaseStuckAfter": "3s"})),
        within("overdue", json!({"maxDuration": "5s"})),
        within("drain", json!({"blockDrain": true})),
        json!({"namespaceSelector": {"matchLabels": {"jobs": "fail"}}, "diagnose": {"failJobs": true}}),
        json!({"namespaceSelector": {"matchLabels": {"log": "kept"}}, "diagnose": {"logLines": 2}}),
        json!({"namespaceSelector": {"matchLabels": {"patience": "short"}}, "diagnose": {"patience": {"update": SHORT_PATIENCE}}}),
    ];
    let policy = json!({"nodes": {"retire": {"enabled": true}}, "overrides": overrides});
    let chart = Chart::install(
        &node.plane,
        BINARY,
        &json!({"policy": policy, "webhook": {"timeoutSeconds": 30}}),
    );
    let servers = [chart.webhook(&node.plane), chart.watcher(&node.plane)];
    node.plane
        .aim(Command::new(BINARY), "status --wait")
        .succeed();
    // The first request for this is costly, and Argo CD gives up on it on a busy machine.
    node.plane.kubectl("get --raw /openapi/v2").succeed();
    Cluster {
        node,
        signals,
        _servers: servers,
    }
});
/// With more stages than this at once, a busy machine takes minutes to start a pod or to store an Event.
const MOST_STAGES: i32 = 20;
/// How many stages share the node; -1 while one has it alone.
static USERS: (Mutex<i32>, Condvar) = (Mutex::new(0), Condvar::new());

/// One test's namespace. Its workloads are deleted when this is dropped.
pub struct Stage {
    pub api: &'static Api,
    pub namespace: &'static str,
    share: i32,
}

impl Stage {
    pub fn shared(namespace: &'static str) -> Self {
        Self::enter(namespace, 1)
    }

    /// A namespace whose updates have `SHORT_PATIENCE` instead of the default 90 s.
    pub fn impatient(namespace: &'static str) -> Self {
        let stage = Self::shared(namespace);
        stage.label("patience", "short");
        stage
    }

    /// Labels the namespace, which is how a test selects one of the policy's overrides.
    pub fn label(&self, key: &str, value: &str) {
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        self.api
            .patch(&path, &json!({"metadata": {"labels": {key: value}}}))
            .ok();
    }

    pub fn alone(namespace: &'static str) -> Self {
        Self::enter(namespace, -1)
    }

    fn enter(namespace: &'static str, share: i32) -> Self {
        let api = &CLUSTER.node.plane.api;
        *USERS
            .1
            .wait_while(USERS.0.lock().unwrap(), |users| {
                !(0..MOST_STAGES).contains(users) || (share < 0 && *users > 0)
            })
            .unwrap() += share;
        api.namespace(namespace);
        Self {
            api,
            namespace,
            share,
        }
    }

    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.api.apply(&object.within(self.namespace)).ok()
    }

    pub fn get(&self, group: &str, rest: &str) -> Value {
        let root = if group.is_empty() {
            "api/v1".into()
        } else {
            format!("apis/{group}")
        };
        self.api
            .get(&format!("/{root}/namespaces/{}/{rest}", self.namespace))
            .body
    }

    /// Empty if the request fails, so that a caller that polls tries again.
    pub fn items(&self, group: &str, rest: &str) -> Vec<Value> {
        serde_json::from_value(self.get(group, rest)["items"].take()).unwrap_or_default()
    }

    pub fn pods(&self, app: &str) -> Vec<Value> {
        self.items("", &format!("pods?labelSelector=app={app}"))
    }

    pub fn await_ready(&self, app: &str, count: usize) -> Vec<Value> {
        let is_ready = |pod: &Value| {
            condition(pod, "Ready")["status"] == "True"
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        eventually(
            "the pods are ready",
            || self.pods(app),
            |pods| pods.len() == count && pods.iter().all(is_ready),
        )
    }

    pub fn diagnoses(&self) -> Vec<Value> {
        self.items("plimsoll.dev/v1alpha1", "diagnoses")
    }

    /// Plimsoll's Events.
    pub fn events(&self) -> Vec<Value> {
        self.items("", "events?fieldSelector=source=plimsoll")
    }

    /// Waits until the namespace has exactly one Diagnosis, with this impact and cause, and these words in its message.
    #[track_caller]
    pub fn await_diagnosis(&self, impact: &str, cause: &str, words: &[&str]) -> Value {
        let says = |status: &Value| {
            status["impact"] == impact
                && status["cause"] == cause
                && words.iter().all(|word| {
                    status["message"]
                        .as_str()
                        .unwrap_or_default()
                        .contains(word)
                })
        };
        eventually(
            &format!("{impact}, {cause}, {words:?}"),
            || self.diagnoses(),
            |all| matches!(&all[..], [only] if says(&only["status"])),
        )
        .remove(0)
    }

    /// Waits for a workload's Diagnosis to have this outlook, and these words anywhere in its status.
    #[track_caller]
    pub fn await_outlook(&self, name: &str, outlook: &str, words: &[&str]) -> Value {
        let status = || {
            let mut all = self.diagnoses().into_iter();
            all.find(|found| found["spec"]["workload"]["name"] == name)
                .unwrap_or_default()["status"]
                .take()
        };
        let says = |status: &Value| {
            let text = status.to_string().replace("\\\"", "\"");
            status["outlook"] == outlook && words.iter().all(|word| text.contains(word))
        };
        eventually(&format!("{outlook}, {words:?}"), status, says)
    }

    /// Deploys a revision that works, and waits until it does.
    pub fn deploy(&self, workload: Value) {
        let (kind, name) = (
            workload["kind"].as_str().unwrap(),
            workload["metadata"]["name"].as_str().unwrap(),
        );
        self.apply(workload.clone());
        self.kubectl(&format!("rollout status {kind}/{name} --timeout 7m"))
            .succeed();
    }

    /// Waits until a signal with all these words has been set here, even if it has since been removed.
    #[track_caller]
    pub fn await_signal(&self, words: &[&str]) {
        let has_words = |signal: &String| words.iter().all(|word| signal.contains(word));
        eventually(
            &format!("a signal with {words:?} is set"),
            || CLUSTER.signals.seen_in(self.namespace),
            |signals| signals.iter().any(has_words),
        );
    }

    /// Panics if a signal has ever been set on a workload here.
    #[track_caller]
    pub fn assert_never_signalled(&self) {
        let signals = CLUSTER.signals.all_in(self.namespace);
        assert!(signals.is_empty(), "{signals:?}");
    }

    /// Lets some seconds pass, and then panics if a signal has ever been set here.
    #[track_caller]
    pub fn assert_no_signal_for(&self, seconds: u64) {
        std::thread::sleep(std::time::Duration::from_secs(seconds));
        self.assert_never_signalled();
    }

    /// The `Stalled` condition that the Deployment `app` has at this moment.
    pub fn signal(&self) -> Value {
        condition(&self.get("apps/v1", "deployments/app"), "Stalled")
    }

    /// Waits until the signal has expired. Its absence does not show that, because it is also removed during a pull.
    pub fn await_signal_expiry(&self) {
        let given = || {
            let diagnosis = self.diagnoses().pop().unwrap_or_default();
            diagnosis["status"]["stalls"][0]["at"]
                .as_str()?
                .parse::<Timestamp>()
                .ok()
        };
        let given = eventually("the signal is recorded", given, Option::is_some).unwrap();
        let look = || {
            (
                Timestamp::now().duration_since(given).as_secs(),
                self.signal(),
            )
        };
        eventually("it has expired", look, |(age, signal)| {
            *age >= 15 && signal.is_null()
        });
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        CLUSTER
            .node
            .plane
            .kubectl(&format!("-n {} {arguments}", self.namespace))
    }

    pub fn plimsoll(&self, arguments: &str) -> Command {
        CLUSTER.node.plane.aim(
            Command::new(BINARY),
            &format!("{arguments} -n {} --request-timeout 2m", self.namespace),
        )
    }

    /// Writes a chart of just these objects, and gives its folder.
    pub fn chart(&self, objects: &[Value]) -> String {
        CLUSTER.node.plane.scratch.chart(self.namespace, objects)
    }

    /// Runs `helm upgrade --install --wait` on a chart of these objects.
    pub fn helm_upgrade(&self, objects: &[Value]) -> testbed::Outcome {
        let (plane, name) = (&CLUSTER.node.plane, self.namespace);
        // A shorter timeout only keeps a failure of the test from taking a quarter of an hour.
        let minutes = testbed::times(7, 15);
        plane
            .helm(&format!(
                "upgrade --install app {} -n {name} --wait --timeout {minutes}m",
                self.chart(objects)
            ))
            .run()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl("get pods,diagnoses,events").run().text());
        }
        for (group, resource) in [
            ("batch", "cronjobs"),
            ("batch", "jobs"),
            ("apps", "deployments"),
            ("apps", "statefulsets"),
            ("apps", "daemonsets"),
        ] {
            self.api.delete(&format!(
                "/apis/{group}/v1/namespaces/{}/{resource}",
                self.namespace
            ));
        }
        *USERS.0.lock().unwrap() -= self.share;
        USERS.1.notify_all();
    }
}
