//! A few control planes, of which each test has one to itself for a while and finds it as new.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, LazyLock, Mutex};

use serde_json::{Value, json};
use testbed::objects::{Edit, node};
use testbed::{Api, Chart, ControlPlane, Outcome, Reply, Run, Server, eventually, path_of};

pub const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

/// A policy under which a signal that goes has not merely lapsed.
pub const LASTING: &str = "diagnose: {stallFor: 1h}";

struct Shared {
    plane: ControlPlane,
    chart: Chart,
}

/// Tests mostly wait, so several run side by side.
const PLANES: usize = 3;
static SHARED: [LazyLock<Shared>; PLANES] = [const { LazyLock::new(start) }; PLANES];
static FREE: LazyLock<Mutex<Vec<usize>>> = LazyLock::new(|| Mutex::new((0..PLANES).collect()));
static FREED: Condvar = Condvar::new();
static CASES: AtomicUsize = AtomicUsize::new(0);

/// The use of one of `SHARED`.
struct Turn(usize);

impl Turn {
    fn take() -> Self {
        let free = FREED.wait_while(FREE.lock().unwrap(), |free| free.is_empty());
        Self(free.unwrap().pop().unwrap())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        FREE.lock()
            .unwrap_or_else(|failed| failed.into_inner())
            .push(self.0);
        FREED.notify_one();
    }
}

fn start() -> Shared {
    let plane = ControlPlane::start();
    let kinds = json!([
        {"group": "example.com", "resource": "apps", "templatePath": ".spec.template", "replicasPath": "spec.replicas"},
        {"group": "example.com", "resource": "pipelines", "runsToCompletion": true, "suspendPath": "spec.hold", "podSets": [
            {"name": "driver", "templatePath": "spec.driver"},
            {"forEach": "spec.stages", "namePath": "id", "templatePath": "pod", "replicasPath": "width"},
        ]},
    ]);
    // With `Fail`, a call that goes wrong cannot pass for an "allow".
    let values = json!({"webhook": {"failurePolicy": "Fail", "timeoutSeconds": 20}, "customKinds": kinds, "watcher": {"rights": {"retireNodes": true, "deleteNodes": true}}});
    Shared {
        chart: Chart::install(&plane, BINARY, &values),
        plane,
    }
}

pub struct Case {
    pub plane: &'static ControlPlane,
    pub chart: &'static Chart,
    pub api: &'static Api,
    pub namespace: String,
    pub webhook: Option<Server>,
    pub watcher: Option<Server>,
    /// Objects outside the namespace, to delete afterwards.
    made: Vec<String>,
    _turn: Turn,
}

#[derive(Clone, Copy, Debug)]
pub enum Expect<'a> {
    Allow,
    /// The check, and words that its message must have.
    Warn(&'a str, &'a [&'a str]),
    Deny(&'a str, &'a [&'a str]),
}

#[track_caller]
pub fn verify(reply: &Reply, expected: Expect<'_>) {
    let has = |text: &str, check: &str, words: &[&str]| {
        text.contains(&format!("[{check}]")) && words.iter().all(|word| text.contains(word))
    };
    let is_right = match expected {
        Expect::Allow => reply.is_ok() && reply.warnings.is_empty(),
        Expect::Warn(check, words) => {
            reply.is_ok()
                && reply
                    .warnings
                    .iter()
                    .any(|warning| has(warning, check, words))
        }
        Expect::Deny(check, words) => {
            reply.code == 400
                && reply.body["reason"] == "Unsatisfiable"
                && has(reply.message(), check, words)
        }
    };
    assert!(
        is_right,
        "expected {expected:?}, got {} {:?} {:?}",
        reply.code,
        reply.message(),
        reply.warnings
    );
    assert!(
        reply.warnings.iter().all(|warning| warning.len() <= 256),
        "{:?}",
        reply.warnings
    );
    assert!(!reply.message().contains("exceeded quota"));
}

impl Case {
    /// Three nodes of 8 cpu and 32Gi.
    pub fn new() -> Self {
        Self::with_nodes(["worker-1", "worker-2", "worker-3"].map(|name| node(name, 8, "32Gi")))
    }

    pub fn with_nodes(nodes: impl IntoIterator<Item = Value>) -> Self {
        let turn = Turn::take();
        let Shared { plane, chart } = &*SHARED[turn.0];
        let namespace = format!("case-{}", CASES.fetch_add(1, Ordering::Relaxed));
        plane.api.namespace(&namespace);
        let mut case = Self {
            plane,
            chart,
            api: &plane.api,
            namespace,
            webhook: None,
            watcher: None,
            made: Vec::new(),
            _turn: turn,
        };
        case.given(nodes);
        case
    }

    /// A new replica lists everything afresh, so this is how a test knows that all so far is seen.
    pub fn restart(&mut self) {
        self.webhook = None;
        self.webhook = Some(self.chart.webhook(self.plane));
        self.await_calls();
    }

    /// The API server takes a moment to learn of a first `caBundle`.
    fn await_calls(&self) {
        let probe = self.place(
            testbed::objects::deployment("probe")
                .with("metadata: {annotations: {plimsoll.dev/probe: 'true'}}"),
        );
        eventually(
            "the webhook is called",
            || self.api.dry_run(&probe),
            |reply| reply.code == 400,
        );
    }

    pub fn place(&self, object: Value) -> Value {
        let kind = object["kind"].as_str().unwrap();
        let is_global = [
            "FlowSchema",
            "PriorityLevelConfiguration",
            "Node",
            "NodePool",
            "NodeClaim",
            "Namespace",
            "PersistentVolume",
            "ResourceSlice",
        ]
        .contains(&kind)
            || kind.ends_with("Class")
            || kind.starts_with("Cluster");
        if is_global || !object["metadata"]["namespace"].is_null() {
            object
        } else {
            object.within(&self.namespace)
        }
    }

    /// Makes an object without Plimsoll being asked.
    #[track_caller]
    pub fn put(&mut self, object: Value) -> Value {
        let object = self.place(object);
        let path = path_of(&object);
        if object["metadata"]["namespace"] != self.namespace.as_str() {
            self.made.push(path.clone());
        }
        // An apply would drop a new Node's status.
        let is_new_node = object["kind"] == "Node" && !self.api.get(&path).is_ok();
        let stored = if is_new_node {
            self.api.create(&object)
        } else {
            self.api.unjudged().apply(&object)
        }
        .ok();
        if object["kind"] == "ResourceQuota" {
            eventually(
                "the quota is in force",
                || self.api.get(&path).body,
                |quota| {
                    quota["status"]["hard"] == stored["spec"]["hard"]
                        && !quota["status"]["used"].is_null()
                },
            );
        }
        stored
    }

    pub fn given(&mut self, objects: impl IntoIterator<Item = Value>) {
        for object in objects.into_iter() {
            self.put(object);
        }
        self.restart();
    }

    pub fn label_namespace(&self, labels: &str) {
        let patch = json!({}).with(&format!("metadata: {{labels: {{{labels}}}}}"));
        self.api
            .patch(&format!("/api/v1/namespaces/{}", self.namespace), &patch)
            .ok();
    }

    /// Writes of a pod what its kubelet would, once it runs.
    pub fn start_pod(&self, pod: &Value) {
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let name = pod["metadata"]["name"].as_str().unwrap();
        self.api
            .patch(&self.path("", &format!("pods/{name}/status")), &ready)
            .ok();
    }

    /// Waits for a workload's pods to be bound, starts them, and waits for it to count them.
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
            |live| live["status"]["availableReplicas"] == count,
        );
    }

    /// Waits until each pod of each DaemonSet has its node, and is counted.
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
        self.restart();
    }

    pub fn deployment(&self, name: &str) -> Value {
        self.api
            .get(&self.path("apps/v1", &format!("deployments/{name}")))
            .ok()
    }

    pub fn define(&mut self, api_version: &str, kind: &str, namespaced: bool) {
        self.api.define(api_version, kind, namespaced);
    }

    pub fn policy(&mut self, text: &str) {
        self.api.set_policy(text).ok();
        self.restart();
    }

    pub fn watch(&mut self) {
        self.watcher = Some(self.chart.watcher(self.plane));
    }

    /// On SIGTERM it gives up the Lease, which the next test would otherwise wait for.
    pub fn stop_watcher(&mut self) {
        if let Some(mut watcher) = self.watcher.take() {
            watcher.process.signal("TERM");
            eventually(
                "the watcher ends",
                || watcher.process.exit(),
                Option::is_some,
            );
        }
    }

    pub fn path(&self, group: &str, rest: &str) -> String {
        format!(
            "/{}/namespaces/{}/{rest}",
            if group.is_empty() {
                "api/v1".into()
            } else {
                format!("apis/{group}")
            },
            self.namespace
        )
    }

    pub fn await_pods(&self, count: usize) -> Vec<Value> {
        eventually(
            "the pods exist",
            || self.api.list(&self.path("", "pods")),
            |pods| pods.len() == count,
        )
    }

    /// Waits until the quota's status and the controllers' have counted what was made.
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
        self.restart();
    }

    pub fn await_event(&self, namespace: &str, reason: &str, words: &str) -> Vec<Value> {
        let events = || {
            self.api.list(&format!(
                "/api/v1/namespaces/{namespace}/events?fieldSelector=reason={reason}"
            ))
        };
        eventually(reason, events, |all| {
            all.iter()
                .any(|event| event["message"].as_str().unwrap().contains(words))
        })
    }

    pub fn plimsoll(&self, arguments: &str) -> Command {
        self.plane.aim(
            Command::new(BINARY),
            &format!("{arguments} -n {}", self.namespace),
        )
    }

    pub fn kubectl(&self, arguments: &str, input: &Value) -> Outcome {
        self.plane
            .kubectl(&format!("{arguments} -n {}", self.namespace))
            .feed(input.to_string())
    }

    /// Asks the webhook in a dry run, and `plimsoll check` too, which must agree.
    #[track_caller]
    pub fn expect(&self, object: &Value, expected: Expect<'_>) {
        let object = self.place(object.clone());
        let reply = self.api.dry_run(&object);
        verify(&reply, expected);

        let outcome = self.plimsoll("check -f - -o json").feed(object.to_string());
        let check_of = |line: &str| {
            line.trim_start()
                .strip_prefix('[')
                .and_then(|rest| Some(rest.split_once(']')?.0.to_owned()))
        };
        let denied = reply
            .message()
            .lines()
            .filter_map(check_of)
            .map(|check| (true, check));
        let from_webhook: Vec<_> = denied
            .chain(
                reply
                    .warnings
                    .iter()
                    .filter_map(|warning| check_of(warning))
                    .map(|check| (false, check)),
            )
            .collect();
        let summary = |finding: &Value| {
            (
                finding["verdict"] == "denied",
                finding["check"].as_str().unwrap().to_owned(),
            )
        };
        let mut from_check: Vec<_> = outcome.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(summary)
            .collect();
        from_check.sort_by_key(|(is_denied, _)| !is_denied);
        assert_eq!(
            (outcome.code, from_check),
            (i32::from(!reply.is_ok()), from_webhook),
            "{}",
            outcome.text()
        );
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for server in self.webhook.iter().chain(&self.watcher) {
                eprintln!("--- log\n{}", server.process.tail());
            }
        }
        self.stop_watcher();
        self.webhook = None;
        let controllers = [
            ("batch/v1", "cronjobs"),
            ("batch/v1", "jobs"),
            ("apps/v1", "deployments"),
            ("apps/v1", "statefulsets"),
            ("apps/v1", "daemonsets"),
        ];
        for (group, resource) in controllers.into_iter().chain([
            ("apps/v1", "replicasets"),
            ("", "replicationcontrollers"),
            ("", "pods"),
            ("", "events"),
            ("plimsoll.dev/v1alpha1", "diagnoses"),
        ]) {
            self.api.delete(&self.path(group, resource));
        }
        for path in self.made.iter().rev() {
            self.api.delete(path);
        }
        self.api
            .delete("/api/v1/namespaces/plimsoll/configmaps/plimsoll-shapes");
        self.api.set_policy("").ok();
    }
}
