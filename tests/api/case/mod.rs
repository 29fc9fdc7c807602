//! The fixture that most tests start from.

mod commands;
mod history;
pub mod placement;
mod planes;
mod review;
mod rights;
mod verdicts;
mod workloads;

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node};
use testbed::{Api, Chart, ControlPlane, Server, eventually, path_of};

pub use self::commands::assert_times_out;
pub use self::history::{History, signals_on};
use self::planes::{Installation, Loan};
pub use self::review::review;
pub use self::rights::{WATCHER_CLUSTER_ROLE, WATCHER_ROLE, WEBHOOK_ROLE};
pub use self::verdicts::{Expect, at_once, repeat_if_slow, verify};

pub const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

/// A policy under which signals do not expire during a test. If one goes, Plimsoll chose to remove it.
pub const LONG_SIGNALS: &str = "diagnose: {stallFor: 1h}";

static CASES: AtomicUsize = AtomicUsize::new(0);

/// A control plane that no other test is using, with a fresh namespace and a running webhook.
/// Dropping it deletes the test's objects and resets the policy, so that the next test can reuse the plane.
pub struct Case {
    pub plane: &'static ControlPlane,
    pub chart: &'static Chart,
    pub api: &'static Api,
    pub namespace: String,
    pub webhook: Option<Server>,
    pub watcher: Option<Server>,
    history: Option<History>,
    /// The paths of the objects that `put` created outside the namespace.
    created_elsewhere: Vec<String>,
    /// The paths of the roles that `edit_rules` changed, with their original rules.
    edited_roles: Vec<(&'static str, Value)>,
    _loan: Loan,
}

impl Case {
    /// A cluster of three nodes, each with 8 cpu and 32Gi.
    pub fn new() -> Self {
        Self::with([])
    }

    /// The cluster of `new`, with these objects in it.
    pub fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let nodes = ["worker-1", "worker-2", "worker-3"].map(|name| node(name, 8, "32Gi"));
        Self::with_nodes(nodes.into_iter().chain(objects))
    }

    /// A cluster of just these nodes.
    pub fn with_nodes(nodes: impl IntoIterator<Item = Value>) -> Self {
        let loan = Loan::take();
        let Installation { plane, chart } = loan.installation();
        let namespace = format!("case-{}", CASES.fetch_add(1, Ordering::Relaxed));
        plane.api.namespace(&namespace);
        let mut case = Self {
            plane,
            chart,
            api: &plane.api,
            namespace,
            webhook: None,
            watcher: None,
            history: None,
            created_elsewhere: Vec::new(),
            edited_roles: Vec::new(),
            _loan: loan,
        };
        case.given(nodes);
        case
    }

    /// Replaces the webhook with a fresh process, which lists everything when it starts. A test calls this
    /// to be sure that the webhook has seen every change so far.
    pub fn restart_webhook(&mut self) {
        self.webhook = None;
        self.webhook = Some(self.chart.webhook(self.plane));
        await_calls(self.api);
    }

    /// Puts an object in the test's namespace, unless it names a namespace or its kind is cluster-scoped.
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

    /// Creates or updates an object without the webhook judging it, and returns it as stored.
    #[track_caller]
    pub fn put(&mut self, object: Value) -> Value {
        let object = self.place(object);
        let path = path_of(&object);
        if object["metadata"]["namespace"] != self.namespace.as_str() {
            self.created_elsewhere.push(path.clone());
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

    /// Puts the objects, and makes sure that the webhook has seen them.
    pub fn given(&mut self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.put(object);
        }
        self.restart_webhook();
    }

    pub fn label_namespace(&self, labels: &str) {
        let patch = json!({}).with(&format!("metadata: {{labels: {{{labels}}}}}"));
        self.api
            .patch(&format!("/api/v1/namespaces/{}", self.namespace), &patch)
            .ok();
    }

    pub fn define(&mut self, api_version: &str, kind: &str, namespaced: bool) {
        self.api.define(api_version, kind, namespaced);
    }

    /// Sets the policy, and makes sure that the webhook has seen it.
    pub fn policy(&mut self, text: &str) {
        self.api.set_policy(text).ok();
        self.restart_webhook();
    }

    /// Starts a watcher, and records the namespace's Deployments from here on.
    pub fn start_watcher(&mut self) {
        if self.history.is_none() {
            let deployments = self.path("apps/v1", "deployments");
            self.history = Some(History::record(self.api, &deployments));
        }
        self.watcher = Some(self.chart.watcher(self.plane));
    }

    pub fn watcher(&self) -> &Server {
        self.watcher.as_ref().expect("a watcher is running")
    }

    /// The namespace's Deployments since the first watcher was started.
    pub fn history(&self) -> &History {
        self.history.as_ref().expect("a watcher was started")
    }

    /// Stops the watcher with SIGTERM, on which it removes its signals and gives up the Lease.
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

    /// An API path in the namespace, such as `path("apps/v1", "deployments/api")`. The core group is `""`.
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
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for server in self.webhook.iter().chain(&self.watcher) {
                eprintln!("--- log\n{}", server.process.tail());
            }
        }
        self.history = None;
        self.webhook = None;
        self.watcher = None;
        self.restore_rules();
        // Controllers are deleted before their pods, which they would otherwise replace. Anything left
        // here would cost CPU in every later test: an HPA, for example, is synced once a second.
        for (group, resource) in [
            ("autoscaling/v2", "horizontalpodautoscalers"),
            ("batch/v1", "cronjobs"),
            ("batch/v1", "jobs"),
            ("apps/v1", "deployments"),
            ("apps/v1", "statefulsets"),
            ("apps/v1", "daemonsets"),
            ("apps/v1", "replicasets"),
            ("", "replicationcontrollers"),
            ("", "pods"),
            ("", "services"),
            ("", "persistentvolumeclaims"),
            ("", "resourcequotas"),
            ("", "limitranges"),
            ("", "events"),
            ("plimsoll.dev/v1alpha1", "diagnoses"),
            ("plimsoll.dev/v1alpha1", "reports"),
        ] {
            self.api.delete(&self.path(group, resource));
        }
        for path in self.created_elsewhere.iter().rev() {
            self.api.delete(path);
        }
        // The next test's watcher would otherwise wait 15 s for the killed watcher's Lease to expire.
        self.api
            .delete("/apis/coordination.k8s.io/v1/namespaces/plimsoll/leases");
        self.api
            .delete("/api/v1/namespaces/plimsoll/configmaps/plimsoll-shapes");
        let reset = self.api.set_policy("");
        assert!(reset.is_ok() || std::thread::panicking(), "{reset:?}");
    }
}

/// Waits until the API server calls the webhook, which it cannot do before it has seen the `caBundle`.
pub fn await_calls(api: &Api) {
    let probe = deployment("probe")
        .within("default")
        .with("metadata: {annotations: {plimsoll.dev/probe: 'true'}}");
    eventually(
        "the webhook is called",
        || api.dry_run(&probe),
        |reply| reply.code == 400,
    );
}
