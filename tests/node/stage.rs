//! One cluster for all, with a namespace for each test. A test that cordons the node has it alone.

use std::process::Command;
use std::sync::{Condvar, LazyLock, Mutex};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::{Edit, condition};
use testbed::{Api, Chart, RealNode, Run, Server, eventually};

const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

pub const SHORT_PATIENCE: &str = "10s";

pub struct Cluster {
    pub node: RealNode,
    pub chart: Chart,
    pub webhook: Mutex<Option<Server>>,
    pub watcher: Server,
}

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let node = RealNode::start();
    let within = |namespace: &str, protect: Value| json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}, "protect": protect});
    let overrides = [
        within("release", json!({"releaseStuckAfter": "3s"})),
        within("overdue", json!({"maxDuration": "5s"})),
        within("drain", json!({"blockDrain": true})),
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "doomed-log-lines"}}, "diagnose": {"logLines": 2}}),
        json!({"namespaceSelector": {"matchLabels": {"log": "kept"}}, "diagnose": {"logLines": 2}}),
        json!({"namespaceSelector": {"matchLabels": {"patience": "short"}}, "diagnose": {"patience": {"update": SHORT_PATIENCE}}}),
    ];
    let policy = json!({"nodes": {"retire": {"enabled": true}}, "overrides": overrides});
    let chart = Chart::install(
        &node.plane,
        BINARY,
        &json!({"policy": policy, "webhook": {"timeoutSeconds": 20}}),
    );
    let (webhook, watcher) = (
        Mutex::new(Some(chart.webhook(&node.plane))),
        chart.watcher(&node.plane),
    );
    node.plane
        .aim(Command::new(BINARY), "status --wait")
        .succeed();
    // The first request for this is costly, and Argo CD gives up on it on a busy machine.
    node.plane.kubectl("get --raw /openapi/v2").succeed();
    Cluster {
        node,
        chart,
        webhook,
        watcher,
    }
});
/// How many tests share the node now; -1 while one has it alone.
static USERS: (Mutex<i32>, Condvar) = (Mutex::new(0), Condvar::new());

pub struct Stage {
    pub api: &'static Api,
    pub namespace: &'static str,
    share: i32,
}

impl Stage {
    pub fn shared(namespace: &'static str) -> Self {
        Self::enter(namespace, 1)
    }

    /// Its updates have `SHORT_PATIENCE`, so that half a minute stands for several.
    pub fn impatient(namespace: &'static str) -> Self {
        let stage = Self::shared(namespace);
        stage
            .kubectl(&format!("label namespace {namespace} patience=short"))
            .succeed();
        stage
    }

    pub fn alone(namespace: &'static str) -> Self {
        Self::enter(namespace, -1)
    }

    fn enter(namespace: &'static str, share: i32) -> Self {
        let api = &CLUSTER.node.plane.api;
        *USERS
            .1
            .wait_while(USERS.0.lock().unwrap(), |users| {
                *users < 0 || (share < 0 && *users > 0)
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

    fn items(&self, group: &str, rest: &str) -> Vec<Value> {
        serde_json::from_value(self.get(group, rest)["items"].take()).unwrap()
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

    /// Waits for the namespace's one Diagnosis to say this.
    #[track_caller]
    pub fn await_diagnosis(&self, impact: &str, cause: &str, words: &[&str]) -> Value {
        let says = |status: &Value| {
            status["impact"] == impact
                && status["cause"] == cause
                && words
                    .iter()
                    .all(|word| status["message"].as_str().unwrap().contains(word))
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
        self.kubectl(&format!("rollout status {kind}/{name} --timeout 3m"))
            .succeed();
    }

    #[track_caller]
    pub fn await_stall(&self) {
        eventually("the deploy is ended", || self.was_stalled(), |was| *was);
    }

    /// The `Stalled` of the Deployment `app`.
    pub fn signal(&self) -> Value {
        condition(&self.get("apps/v1", "deployments/app"), "Stalled")
    }

    /// That the signal is off does not show this, since it also goes while a pull is under way.
    pub fn await_lapse(&self) {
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
        eventually("it has lapsed", look, |(age, signal)| {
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
            &format!("{arguments} -n {}", self.namespace),
        )
    }

    /// Writes a chart of just these objects, and gives its folder.
    pub fn chart(&self, objects: &[Value]) -> String {
        CLUSTER.node.plane.scratch.chart(self.namespace, objects)
    }

    /// What a pipeline runs, on such a chart.
    pub fn helm_upgrade(&self, objects: &[Value]) -> testbed::Outcome {
        let (plane, name) = (&CLUSTER.node.plane, self.namespace);
        // A shorter timeout only keeps a failure of the test from taking a quarter of an hour.
        let minutes = testbed::times(3, 15);
        plane
            .helm(&format!(
                "upgrade --install app {} -n {name} --wait --timeout {minutes}m",
                self.chart(objects)
            ))
            .run()
    }

    /// Whether the watcher has ever stalled a workload here.
    pub fn was_stalled(&self) -> bool {
        let here = format!("/namespaces/{}/", self.namespace);
        CLUSTER
            .watcher
            .process
            .log()
            .lines()
            .any(|line| line.contains("\"action\":\"stall\"") && line.contains(&here))
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl("get pods,diagnoses,events").run().text());
        }
        self.kubectl("delete cronjobs,jobs,deployments,statefulsets,daemonsets --all --wait=false")
            .run();
        *USERS.0.lock().unwrap() -= self.share;
        USERS.1.notify_all();
    }
}
